//! The format of a bootstrap token (`<id>.<secret>`), and of the Secret that Kubernetes reads it from.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow};
use bootstrap_api_types::{Parameters, Usage};
use chrono::{DateTime, SecondsFormat};
use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::api::ObjectMeta;
use longeron::{Diff, Time};
use secrecy::{ExposeSecret, SecretString};
use serde::Serialize;
use sha2::{Digest, Sha256};

/// The key of the whole token in the connection Secret.
pub(crate) const TOKEN_KEY: &str = "token";
/// The UID of the `BootstrapToken` that created the Secret.
pub(crate) const UID_LABEL: &str = "longeron.dev/bootstrap-token-uid";
/// A digest of that object's name, which can be too long for a label. A restore changes the UID but not the name.
pub(crate) const NAME_LABEL: &str = "longeron.dev/bootstrap-token-name";
/// When the token was issued. `creationTimestamp` cannot tell, because a deleted Secret is created again.
const ISSUED_AT_ANNOTATION: &str = "longeron.dev/bootstrap-token-issued-at";
const NAME_PREFIX: &str = "bootstrap-token-";
const ALPHABET: &[u8; 36] = b"abcdefghijklmnopqrstuvwxyz0123456789";
const ID_LENGTH: usize = 6;
const SECRET_LENGTH: usize = 16;
/// How many rotations a backup may be behind: about a year's worth with the default TTL.
const MAX_ROTATIONS: usize = 50_000;

/// The values of [`UID_LABEL`] and [`NAME_LABEL`] for one `BootstrapToken`.
pub(crate) struct Owner {
    pub(crate) uid: String,
    pub(crate) name_digest: String,
}

impl Owner {
    pub(crate) fn new(uid: &str, name: &str) -> Self {
        Self { uid: uid.into(), name_digest: format!("{:.32x}", Sha256::digest(name)) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Expiry {
    At(Time),
    /// The Secret has no `expiration`, so the token never expires.
    Missing,
    /// The `expiration` is not a time, so the API server rejects the token.
    Unparsable,
}

/// A token's Secret as read from the target cluster. It has no `Debug`, because it contains the token.
pub(crate) struct TokenSecret {
    pub(crate) id: String,
    pub(crate) uid: Option<String>,
    pub(crate) resource_version: Option<String>,
    pub(crate) owner_uid: Option<String>,
    pub(crate) has_name_label: bool,
    pub(crate) issued_at: Option<Time>,
    data: BTreeMap<String, String>,
}

impl TokenSecret {
    /// Returns `None` if the Secret is not named like a token, or is being deleted and so no longer authenticates.
    pub(crate) fn parse(Secret { metadata, data, .. }: Secret) -> Option<Self> {
        let id = metadata.name?.strip_prefix(NAME_PREFIX)?.into();
        let issued_at = metadata.annotations.and_then(|all| parse_time(all.get(ISSUED_AT_ANNOTATION)?));
        let data = data.into_iter().flatten().map(|(key, value)| (key, String::from_utf8_lossy(&value.0).into()));
        let mut labels = metadata.labels.unwrap_or_default();
        let (owner_uid, has_name_label) = (labels.remove(UID_LABEL), labels.contains_key(NAME_LABEL));
        let (uid, resource_version) = (metadata.uid, metadata.resource_version);
        let stored = Self { id, uid, resource_version, owner_uid, has_name_label, issued_at, data: data.collect() };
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

    /// The part of the token after the dot, or `None` if it is malformed.
    pub(crate) fn secret(&self) -> Option<SecretString> {
        Some(self.text("token-secret")).filter(|it| is_alphanumeric(it, SECRET_LENGTH)).map(Into::into)
    }

    /// How the Secret differs from the spec, apart from its expiry.
    pub(crate) fn drift(&self, spec: &Parameters) -> Diff {
        let diff = Diff::new().compare("token-secret is well formed", Some(&true), &self.secret().is_some());
        let desired = spec_data(&self.id, spec);
        desired.iter().fold(diff, |diff, (key, value)| diff.compare(key, Some(&**value), self.text(key)))
    }
}

/// The Secret's keys that the spec determines. An empty value means that the key must be absent.
fn spec_data(id: &str, spec: &Parameters) -> [(&'static str, String); 5] {
    let allows = |usage| if spec.usages.contains(&usage) { "true" } else { "" }.into();
    [
        ("token-id", id.into()),
        ("usage-bootstrap-authentication", allows(Usage::Authentication)),
        ("usage-bootstrap-signing", allows(Usage::Signing)),
        ("auth-extra-groups", spec.extra_groups.join(",")),
        ("description", spec.description.clone().unwrap_or_default()),
    ]
}

/// Everything that the provider writes to a token's Secret.
pub(crate) struct DesiredToken<'a> {
    pub(crate) id: &'a str,
    pub(crate) owner: &'a Owner,
    pub(crate) spec: &'a Parameters,
    pub(crate) secret: SecretString,
    pub(crate) issued_at: Time,
    pub(crate) expires_at: Time,
}

impl DesiredToken<'_> {
    pub(crate) fn to_patch(&self) -> SecretPatch {
        let mut patch = SecretPatch::expiry(self.expires_at);
        let data =
            spec_data(self.id, self.spec).into_iter().chain([("token-secret", self.secret.expose_secret().into())]);
        patch.data.extend(data.map(|(key, value)| (key, (!value.is_empty()).then(|| ByteString(value.into())))));
        let labels = [(UID_LABEL, &self.owner.uid), (NAME_LABEL, &self.owner.name_digest)];
        patch.metadata.labels = Some(labels.map(|(key, value)| (key.into(), value.clone())).into());
        patch.metadata.annotations = Some([(ISSUED_AT_ANNOTATION.into(), rfc3339(self.issued_at))].into());
        patch
    }

    pub(crate) fn to_secret(&self) -> Secret {
        let SecretPatch { mut metadata, data } = self.to_patch();
        metadata.name = Some(secret_name(self.id));
        let data = Some(data.into_iter().filter_map(|(key, value)| Some((key.into(), value?))).collect());
        Secret { metadata, data, type_: Some("bootstrap.kubernetes.io/token".into()), ..Secret::default() }
    }
}

/// A JSON merge patch for a Secret. Unlike [`Secret`], it can remove a key, by setting it to `None`.
#[derive(Serialize)]
pub(crate) struct SecretPatch {
    pub(crate) metadata: ObjectMeta,
    data: BTreeMap<&'static str, Option<ByteString>>,
}

impl SecretPatch {
    pub(crate) fn expiry(at: Time) -> Self {
        Self { metadata: ObjectMeta::default(), data: [("expiration", Some(ByteString(rfc3339(at).into())))].into() }
    }
}

pub(crate) fn secret_name(id: &str) -> String {
    format!("{NAME_PREFIX}{id}")
}

pub(crate) fn is_id(text: &str) -> bool {
    is_alphanumeric(text, ID_LENGTH)
}

fn is_alphanumeric(text: &str, length: usize) -> bool {
    text.len() == length && text.bytes().all(|byte| ALPHABET.contains(&byte))
}

/// The ID that follows `previous`, or the first ID if `previous` is empty. IDs are public and need not be random.
/// Deriving them makes a retried rotation create the same Secret.
pub(crate) fn next_id(owner: &str, previous: &str) -> String {
    letters(Sha256::digest(format!("{owner} {previous}")).into_iter().take(ID_LENGTH))
}

/// The first of `candidates` that `owner` reaches by rotating from `id`.
pub(crate) fn first_successor(owner: &str, id: &str, candidates: &[&str]) -> Option<String> {
    let ids = std::iter::successors(Some(next_id(owner, id)), |id| Some(next_id(owner, id)));
    ids.take(if candidates.is_empty() { 0 } else { MAX_ROTATIONS }).find(|id| candidates.contains(&id.as_str()))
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

/// Returns the secret part of `<id>.<secret>`, or `None` if the token is malformed or has another ID.
pub(crate) fn parse_secret(token: &[u8], id: &str) -> Option<SecretString> {
    let (own, secret) = str::from_utf8(token).ok()?.split_once('.')?;
    (own == id && is_alphanumeric(secret, SECRET_LENGTH)).then(|| secret.into())
}

pub(crate) fn rfc3339(time: Time) -> String {
    time.to_rfc3339_opts(SecondsFormat::Secs, true)
}

/// Parses RFC 3339 as the API server does. Chrono alone would also accept a space or lower case for `T` and `Z`.
fn parse_time(text: &str) -> Option<Time> {
    DateTime::parse_from_rfc3339(text).ok().filter(|_| !text.contains([' ', 't', 'z'])).map(|time| time.to_utc())
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json, to_value};

    use super::*;

    fn desired<'a>(owner: &'a Owner, spec: &'a Parameters) -> DesiredToken<'a> {
        let (issued_at, expires_at) = (Time::UNIX_EPOCH, Time::from_timestamp(900, 0).unwrap());
        DesiredToken { id: "abcdef", owner, spec, secret: "0123456789abcdef".into(), issued_at, expires_at }
    }

    #[test]
    fn a_patch_removes_the_keys_that_a_new_secret_leaves_out() {
        let owner = Owner::new("uid", "abc");
        let spec = from_value(json!({"usages": ["authentication"], "extraGroups": []})).unwrap();
        let mut expected = json!({
            "metadata": {
                "labels": {
                    "longeron.dev/bootstrap-token-uid": "uid",
                    "longeron.dev/bootstrap-token-name": "ba7816bf8f01cfea414140de5dae2223",
                },
                "annotations": {"longeron.dev/bootstrap-token-issued-at": "1970-01-01T00:00:00Z"},
            },
            "data": {
                "token-id": "YWJjZGVm",
                "token-secret": "MDEyMzQ1Njc4OWFiY2RlZg==",
                "expiration": "MTk3MC0wMS0wMVQwMDoxNTowMFo=",
                "usage-bootstrap-authentication": "dHJ1ZQ==",
            },
        });
        let secret = to_value(desired(&owner, &spec).to_secret()).unwrap();
        assert_eq!((&secret["data"], &secret["type"]), (&expected["data"], &json!("bootstrap.kubernetes.io/token")));
        for key in ["usage-bootstrap-signing", "auth-extra-groups", "description"] {
            expected["data"][key] = json!(null);
        }
        assert_eq!(to_value(desired(&owner, &spec).to_patch()).unwrap(), expected);
    }

    #[test]
    fn an_edited_secret_shows_as_drift_or_in_its_expiry() {
        let (owner, spec) = (Owner::new("uid", "a"), from_value(json!({})).unwrap());
        let unchanged = Expiry::At(desired(&owner, &spec).expires_at);
        for (key, value, has_drifted, expiry) in [
            ("unknown-key", "kept", false, unchanged),
            ("token-secret", "short", true, unchanged),
            ("auth-extra-groups", "system:masters", true, unchanged),
            ("expiration", "1970-01-01T01:15:00+01:00", false, unchanged),
            ("expiration", "", false, Expiry::Missing),
            ("expiration", "tomorrow", false, Expiry::Unparsable),
            ("expiration", "1970-01-01 00:15:00Z", false, Expiry::Unparsable),
        ] {
            let mut secret = desired(&owner, &spec).to_secret();
            secret.data.as_mut().unwrap().insert(key.into(), ByteString(value.into()));
            let token = TokenSecret::parse(secret).unwrap();
            assert_eq!((!token.drift(&spec).is_empty(), token.expiry()), (has_drifted, expiry), "{key}={value}");
        }
    }
}
