//! The provider's signature on an object's claim to an external resource.
//!
//! Whoever may edit an object can write its annotations and its status, but cannot sign them.

use std::fmt;

use chrono::SubsecRound;
use hmac::{Hmac, Mac};
use sha2::Sha256;

use super::{ExternalName, millis, parse_time};
use crate::Time;

/// Half of the digest is kept, which is as little as RFC 2104 recommends.
type Signature = u128;

/// What the provider established when it made a seal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SealKind {
    /// The object created the resource, or passed the checks to import it.
    Managed,
    /// The name was free, and the object was about to create a resource under it.
    Reserved,
}

/// A signed statement about one object and one external name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Seal {
    /// What the seal states.
    pub kind: SealKind,
    /// Whether the resource was imported through a provider config of the object's own namespace.
    pub is_own_import: bool,
    /// When it was made.
    pub since: Time,
    /// The digest of the tenant's own proxy or certificate authority, if the server was reached through one.
    pub route: Option<String>,
    /// The external name.
    pub name: ExternalName,
    signature: Signature,
}

/// The object and the server that a seal is for. The UID is left out, so that a seal outlasts a restore.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs, reason = "Kubernetes' own fields")]
pub struct SealSubject<'a> {
    pub kind: &'a str,
    pub namespace: Option<&'a str>,
    pub name: &'a str,
    /// The server that holds the external resource.
    pub server: &'a str,
}

/// The key that a provider signs with. `Debug` hides it.
#[derive(Clone)]
pub struct SealKey {
    mac: Hmac<Sha256>,
    created_at: Time,
    is_stand_in: bool,
}

/// A seal's first word, with its kind and whether it [is for an import](Seal::is_own_import).
const WORDS: [(&str, SealKind, bool); 3] = [
    ("managed", SealKind::Managed, false),
    ("imported", SealKind::Managed, true),
    ("reserved", SealKind::Reserved, false),
];

impl Seal {
    /// Reads a seal, without checking its signature.
    pub fn parse(text: &str) -> Option<Self> {
        let mut parts = text.splitn(5, ' ');
        let word = parts.next()?;
        let (_, kind, is_own_import) = WORDS.into_iter().find(|(known, ..)| *known == word)?;
        Some(Self {
            kind,
            is_own_import,
            since: parse_time(parts.next()?)?,
            route: Some(parts.next()?).filter(|route| *route != "-").map(Into::into),
            signature: Signature::from_str_radix(parts.next()?, 16).ok()?,
            name: parts.next()?.into(),
        })
    }

    fn word(&self) -> &'static str {
        let [(managed, ..), (imported, ..), (reserved, ..)] = WORDS;
        match self.kind {
            SealKind::Managed if self.is_own_import => imported,
            SealKind::Managed => managed,
            SealKind::Reserved => reserved,
        }
    }
}

impl fmt::Display for Seal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { since, route, name, signature, .. } = self;
        write!(f, "{} {} {} {signature:032x} {name}", self.word(), millis(*since), route.as_deref().unwrap_or("-"))
    }
}

impl SealKey {
    /// The length of a key in bytes.
    pub const LENGTH: usize = 64;

    /// The key with these random bytes, which was first stored at `created_at`.
    pub fn new(bytes: [u8; Self::LENGTH], created_at: Time) -> Self {
        Self { mac: Hmac::new(&bytes.into()), created_at, is_stand_in: false }
    }

    /// A key that believes every signature and every record. It is only for predictions by someone who may not read the
    /// real key: never act on what it says.
    pub fn stand_in() -> Self {
        Self { is_stand_in: true, ..Self::new([0; Self::LENGTH], Time::MAX_UTC) }
    }

    /// Whether it is a [stand-in](Self::stand_in).
    pub fn is_stand_in(&self) -> bool {
        self.is_stand_in
    }

    /// Whether the key was created after `time`.
    pub fn is_newer_than(&self, time: Time) -> bool {
        time < self.created_at
    }

    /// Makes a seal.
    pub fn seal(&self, holder: SealSubject<'_>, kind: SealKind, name: &str, route: Option<&str>, since: Time) -> Seal {
        let (since, route) = (since.trunc_subsecs(3), route.map(Into::into));
        self.sign(holder, Seal { kind, is_own_import: false, since, route, name: name.into(), signature: 0 })
    }

    /// Signs what `seal` states.
    pub fn sign(&self, holder: SealSubject<'_>, mut seal: Seal) -> Seal {
        let digest = self.digest(holder, &seal).finalize().into_bytes();
        seal.signature = Signature::from_be_bytes(std::array::from_fn(|index| digest[index]));
        seal
    }

    /// Whether this key made `seal` for `holder`.
    pub fn has_signed(&self, holder: SealSubject<'_>, seal: &Seal) -> bool {
        self.is_stand_in || self.digest(holder, seal).verify_truncated_left(&seal.signature.to_be_bytes()).is_ok()
    }

    /// The signature on `words` for `holder`, in hex. No seal has the same one.
    pub(crate) fn tag(&self, holder: SealSubject<'_>, words: &[&str]) -> String {
        let digest = self.digest_of(i64::MIN, holder, words).finalize().into_bytes();
        format!("{:032x}", Signature::from_be_bytes(std::array::from_fn(|index| digest[index])))
    }

    /// Whether `tag` is what [`tag`](Self::tag) gives.
    pub(crate) fn has_tagged(&self, holder: SealSubject<'_>, words: &[&str], tag: &str) -> bool {
        let verify = |tag: Signature| self.digest_of(i64::MIN, holder, words).verify_truncated_left(&tag.to_be_bytes());
        self.is_stand_in || Signature::from_str_radix(tag, 16).is_ok_and(|tag| verify(tag).is_ok())
    }

    fn digest(&self, holder: SealSubject<'_>, seal: &Seal) -> Hmac<Sha256> {
        let route = seal.route.as_deref().unwrap_or_default();
        self.digest_of(seal.since.timestamp_micros(), holder, &[seal.word(), route, &seal.name])
    }

    fn digest_of(&self, micros: i64, holder: SealSubject<'_>, words: &[&str]) -> Hmac<Sha256> {
        let (mut mac, SealSubject { kind, namespace, name, server }) = (self.mac.clone(), holder);
        mac.update(&micros.to_be_bytes());
        for field in [kind, namespace.unwrap_or_default(), name, server].iter().chain(words) {
            mac.update(&(field.len() as u64).to_be_bytes());
            mac.update(field.as_bytes());
        }
        mac
    }
}

impl fmt::Debug for SealKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SealKey").field("created_at", &self.created_at).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_seal_is_valid_only_unchanged_and_for_its_subject() {
        let key = SealKey::new([1; SealKey::LENGTH], Time::UNIX_EPOCH);
        let holder = SealSubject { kind: "jars", namespace: Some("a"), name: "b", server: "s" };
        let seal = key.seal(holder, SealKind::Managed, "a name", Some("proxy"), Time::UNIX_EPOCH);
        assert_eq!(Seal::parse(&seal.to_string()).as_ref(), Some(&seal));
        assert!(key.has_signed(holder, &seal));

        assert!(!SealKey::new([2; SealKey::LENGTH], Time::UNIX_EPOCH).has_signed(holder, &seal));
        for other in [
            SealSubject { kind: "pots", ..holder },
            SealSubject { namespace: None, name: "ab", ..holder },
            SealSubject { name: "c", ..holder },
            SealSubject { server: "t", ..holder },
        ] {
            assert!(!key.has_signed(other, &seal), "{other:?}");
        }
        for (part, forged) in
            [("managed", "reserved"), ("managed", "imported"), ("1970", "1971"), ("proxy", "-"), ("a name", "another")]
        {
            let forged = Seal::parse(&seal.to_string().replace(part, forged)).unwrap();
            assert!(!key.has_signed(holder, &forged), "{forged}");
        }
    }

    #[test]
    fn fuzz_no_edit_of_a_seal_makes_another_valid_statement() {
        let key = SealKey::new([1; SealKey::LENGTH], Time::UNIX_EPOCH);
        let holder = SealSubject { kind: "jars", namespace: Some("a"), name: "b", server: "s" };
        let seal = key.seal(holder, SealKind::Managed, "7", Some("proxy"), Time::UNIX_EPOCH);
        fuzz::text(&[&seal.to_string()], |text| {
            let valid = Seal::parse(text).filter(|it| key.has_signed(holder, it));
            assert!(valid.is_none_or(|it| it.to_string() == seal.to_string()));
        });
    }
}
