use sha2::{Digest, Sha256};

use super::{ExternalName, Meta, millis};
use crate::Time;

const NAME: &str = "longeron.dev/external-name";
const DIGEST: &str = "longeron.dev/token-digest";
const ISSUED_AT: &str = "longeron.dev/token-issued-at";
const EXPIRES_AT: &str = "longeron.dev/token-expires-at";
const ATTEMPT: &str = "longeron.dev/create-attempt";
const ROTATION: &str = "longeron.dev/rotate-handled";

/// What a connection Secret's annotations say about its token. One write stores both, so they never disagree.
#[derive(Clone, Debug, PartialEq)]
pub struct TokenInfo {
    /// The external resource that the token belongs to.
    pub name: ExternalName,
    /// The token's [`digest`], which shows when someone else has replaced it.
    pub digest: String,
    /// When it was issued.
    pub issued_at: Time,
    /// When it stops working.
    pub expires_at: Option<Time>,
    /// When the create that returned the token began.
    pub attempt: Option<Time>,
    /// The rotation request that the token was issued for.
    pub rotation: Option<String>,
}

impl TokenInfo {
    /// Reads a Secret's annotations. `None` if a required one is missing.
    pub fn read(meta: &Meta) -> Option<Self> {
        Some(Self {
            name: meta.annotation(NAME)?.into(),
            digest: meta.annotation(DIGEST)?.into(),
            issued_at: meta.time(ISSUED_AT)?,
            expires_at: meta.time(EXPIRES_AT),
            attempt: meta.time(ATTEMPT),
            rotation: meta.annotation(ROTATION).map(Into::into),
        })
    }

    /// The annotations to set, and with `None` to remove.
    pub fn annotations(&self) -> [(&'static str, Option<String>); 6] {
        [
            (NAME, Some(self.name.to_string())),
            (DIGEST, Some(self.digest.clone())),
            (ISSUED_AT, Some(millis(self.issued_at))),
            (EXPIRES_AT, self.expires_at.map(millis)),
            (ATTEMPT, self.attempt.map(super::seconds)),
            (ROTATION, self.rotation.clone()),
        ]
    }
}

/// The first 64 bits of SHA-256, in hex: enough to tell two values apart.
pub fn digest(value: &[u8]) -> String {
    let whole = Sha256::digest(value);
    format!("{:016x}", u64::from_be_bytes(std::array::from_fn(|index| whole[index])))
}
