//! Makes passwords, and compares them with what the server stores.

use aws_lc_rs::{digest, hmac, pbkdf2, rand};
use base64::{
    Engine,
    prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD},
};

/// Far more rounds than any server asks for. A role can set its own verifier, and must not keep the provider busy.
const MAX_ROUNDS: u32 = 100_000;

pub fn generate() -> anyhow::Result<String> {
    let mut bytes = [0; 24];
    rand::fill(&mut bytes)?;
    Ok(BASE64_URL_SAFE_NO_PAD.encode(bytes))
}

/// The clause that sets `password`. It has only a verifier, so the password itself never reaches the server's log.
pub fn clause(password: &str) -> String {
    format!("PASSWORD '{}'", postgres_protocol::password::scram_sha_256(password.as_bytes()))
}

/// Whether `verifier` is a SCRAM-SHA-256 verifier of `password`, as RFC 5802 defines that.
pub fn matches(verifier: &str, password: &str) -> bool {
    let check = || {
        let [rounds, salt, stored_key, _] =
            verifier.strip_prefix("SCRAM-SHA-256$")?.split(['$', ':']).collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let rounds = rounds.parse().ok().filter(|rounds: &std::num::NonZeroU32| rounds.get() <= MAX_ROUNDS)?;
        // PostgreSQL, too, takes a password as it is if it cannot be normalised.
        let (password, mut salted) = (stringprep::saslprep(password).unwrap_or(password.into()), [0; 32]);
        let salt = BASE64_STANDARD.decode(salt).ok()?;
        pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA256, rounds, &salt, password.as_bytes(), &mut salted);
        let client_key = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &salted), b"Client Key");
        Some(BASE64_STANDARD.encode(digest::digest(&digest::SHA256, client_key.as_ref())) == stored_key)
    };
    check() == Some(true)
}
