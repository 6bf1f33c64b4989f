//! A token, and the Secret that Kubernetes reads it from.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow};
use base64::{Engine, prelude::BASE64_STANDARD};
use bootstrap_api_types::{Parameters, Usage};
use chrono::{DateTime, SecondsFormat};
use k8s_openapi::api::core::v1::Secret;
use longeron::{Diff, Time};
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

/// A label: the UID of the object that made the Secret.
pub(crate) const OWNER: &str = "longeron.dev/bootstrap-token-uid";
/// A label: a digest of that object's name, which is too long for one. It outlasts a restore, unlike the UID.
pub(crate) const NAME: &str = "longeron.dev/bootstrap-token-name";
/// An annotation. A Secret that is restored is younger than its token.
const ISSUED_AT: &str = "longeron.dev/bootstrap-token-issued-at";
const NAME_PREFIX: &str = "bootstrap-token-";
const ALPHABET: &[u8; 36] = b"abcdefghijklmnopqrstuvwxyz0123456789";
const ID_LENGTH: usize = 6;
const SECRET_LENGTH: usize = 16;
/// How many rotations a backup may be behind: about a year's worth with the default TTL.
const MAX_ROTATIONS: usize = 50_000;

/// The labels that say whose a token is.
pub(crate) struct Owner {
    pub(crate) uid: String,
    pub(crate) name: String,
}

impl Owner {
    pub(crate) fn new(uid: &str, name: &str) -> Self {
        Self { uid: uid.into(), name: format!("{:.32x}", Sha256::digest(name)) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Expiry {
    At(Time),
    /// It works for ever.
    Missing,
    /// It does not work.
    Unparsable,
}

/// A token's Secret. It has no `Debug`, since it holds the token.
pub(crate) struct Stored {
    pub(crate) id: String,
    pub(crate) uid: Option<String>,
    pub(crate) version: Option<String>,
    /// The UID in its label.
    pub(crate) owner: Option<String>,
    /// Whether a label names that object too.
    pub(crate) is_named: bool,
    pub(crate) issued_at: Option<Time>,
    data: BTreeMap<String, String>,
}

impl Stored {
    /// `None` if it is no token's, or is being deleted and so no longer works.
    pub(crate) fn read(Secret { metadata, data, .. }: Secret) -> Option<Self> {
        let id = metadata.name?.strip_prefix(NAME_PREFIX)?.into();
        let issued_at = metadata.annotations.and_then(|all| parse_time(all.get(ISSUED_AT)?));
        let data = data.into_iter().flatten().map(|(key, value)| (key, String::from_utf8_lossy(&value.0).into()));
        let mut labels = metadata.labels.unwrap_or_default();
        let (owner, is_named) = (labels.remove(OWNER), labels.contains_key(NAME));
        let (uid, version) = (metadata.uid, metadata.resource_version);
        let stored = Self { id, uid, version, owner, is_named, issued_at, data: data.collect() };
        metadata.deletion_timestamp.is_none().then_some(stored)
    }

    fn text(&self, key: &str) -> &str {
        self.data.get(key).map_or("", String::as_str)
    }

    pub(crate) fn expiry(&self) -> Expiry {
        match self.text("expiration") {
            "" => Expiry::Missing,
            text => parse_time(text).map_or(Expiry::Unparsable, Expiry::At),
        }
    }

    /// The part after the dot, unless it has been damaged.
    pub(crate) fn secret(&self) -> Option<SecretString> {
        Some(self.text("token-secret")).filter(|it| is_word(it, SECRET_LENGTH)).map(Into::into)
    }

    /// How it differs from the spec, apart from its expiry.
    pub(crate) fn drift(&self, spec: &Parameters) -> Diff {
        let diff = Diff::new().compare("token-secret is well formed", Some(&true), &self.secret().is_some());
        settings(&self.id, spec)
            .iter()
            .fold(diff, |diff, (key, wanted)| diff.compare(key, Some(&**wanted), self.text(key)))
    }
}

/// The keys that follow from the spec. An empty one is left out.
fn settings(id: &str, spec: &Parameters) -> [(&'static str, String); 5] {
    let allows = |usage| if spec.usages.contains(&usage) { "true" } else { "" }.into();
    [
        ("token-id", id.into()),
        ("usage-bootstrap-authentication", allows(Usage::Authentication)),
        ("usage-bootstrap-signing", allows(Usage::Signing)),
        ("auth-extra-groups", spec.extra_groups.join(",")),
        ("description", spec.description.clone().unwrap_or_default()),
    ]
}

/// A token as it should be.
pub(crate) struct Wanted<'a> {
    pub(crate) id: &'a str,
    pub(crate) owner: &'a Owner,
    pub(crate) secret: SecretString,
    pub(crate) issued_at: Time,
    pub(crate) expires_at: Time,
}

impl Wanted<'_> {
    /// A merge patch that sets all that we manage.
    pub(crate) fn patch(&self, spec: &Parameters) -> Value {
        let own = [("token-secret", self.secret.expose_secret().into()), ("expiration", show(self.expires_at))];
        let data = settings(self.id, spec).into_iter().chain(own);
        let data =
            data.map(|(key, value)| (key.into(), json!((!value.is_empty()).then(|| BASE64_STANDARD.encode(value)))));
        let labels = json!({OWNER: self.owner.uid, NAME: self.owner.name});
        let metadata = json!({"labels": labels, "annotations": {ISSUED_AT: show(self.issued_at)}});
        json!({"metadata": metadata, "data": data.collect::<Map<_, _>>()})
    }

    pub(crate) fn new_secret(&self, spec: &Parameters) -> Result<Secret> {
        let mut secret = self.patch(spec);
        secret["data"].as_object_mut().into_iter().for_each(|data| data.retain(|_, value| !value.is_null()));
        secret["type"] = json!("bootstrap.kubernetes.io/token");
        secret["metadata"]["name"] = json!(secret_name(self.id));
        // Serde's own message might quote the token.
        serde_json::from_value(secret).map_err(|_| anyhow!("cannot encode the Secret, which is a bug"))
    }
}

/// A merge patch that sets the expiry alone.
pub(crate) fn expiry_patch(at: Time) -> Value {
    json!({"data": {"expiration": BASE64_STANDARD.encode(show(at))}})
}

pub(crate) fn secret_name(id: &str) -> String {
    format!("{NAME_PREFIX}{id}")
}

pub(crate) fn is_id(text: &str) -> bool {
    is_word(text, ID_LENGTH)
}

fn is_word(text: &str, length: usize) -> bool {
    text.len() == length && text.bytes().all(|byte| ALPHABET.contains(&byte))
}

/// The ID that follows `previous`, or the first if that is empty.
///
/// IDs are public, so they need not be random. Derived, they let a repeated rotation arrive at the same Secret.
pub(crate) fn next_id(owner: &str, previous: &str) -> String {
    letters(Sha256::digest(format!("{owner} {previous}")).into_iter().take(ID_LENGTH))
}

/// The first of these tokens that `owner` reaches by rotating from `id`.
pub(crate) fn first_successor(owner: &str, id: &str, tokens: &[&Stored]) -> Option<String> {
    let rotations = if tokens.is_empty() { 0 } else { MAX_ROTATIONS };
    let ids = std::iter::successors(Some(next_id(owner, id)), |id| Some(next_id(owner, id)));
    ids.take(rotations).find(|id| tokens.iter().any(|it| it.id == *id))
}

pub(crate) fn random_secret() -> Result<SecretString> {
    let mut secret = String::new();
    while secret.len() < SECRET_LENGTH {
        let mut bytes = [0; SECRET_LENGTH];
        aws_lc_rs::rand::fill(&mut bytes).map_err(|_| anyhow!("the system gave no random numbers"))?;
        // 252 is a multiple of the alphabet's length, so no letter is likelier than another.
        secret += &letters(bytes.into_iter().filter(|byte| *byte < 252).take(SECRET_LENGTH - secret.len()));
    }
    Ok(secret.into())
}

fn letters(bytes: impl Iterator<Item = u8>) -> String {
    bytes.map(|byte| char::from(ALPHABET[usize::from(byte) % ALPHABET.len()])).collect()
}

/// The secret part of a whole token, if it has this ID.
pub(crate) fn secret_of(token: &[u8], id: &str) -> Option<SecretString> {
    let (own, secret) = str::from_utf8(token).ok()?.split_once('.')?;
    (own == id && is_word(secret, SECRET_LENGTH)).then(|| secret.into())
}

pub(crate) fn show(time: Time) -> String {
    time.to_rfc3339_opts(SecondsFormat::Secs, true)
}

/// Chrono takes a space or lower case for `T` and `Z`, and the API server does not.
fn parse_time(text: &str) -> Option<Time> {
    DateTime::parse_from_rfc3339(text).ok().filter(|_| !text.contains([' ', 't', 'z'])).map(|time| time.to_utc())
}
