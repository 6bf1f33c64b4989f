//! The chain of tokens from a credential to the Actions service.

use std::sync::LazyLock;

use aws_lc_rs::{
    rsa::{KeyPair, KeySize},
    signature::{KeyPair as _, RSA_PKCS1_2048_8192_SHA256, UnparsedPublicKey},
};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use chrono::Utc;
use serde_json::{Value, json};

use crate::{
    APP_CLIENT_ID, APP_ID, INSTALLATION_ID,
    wire::{Handled, Reply, Request, refuse},
    world::{Grant, World, secret},
};

/// One for the whole process, since making it is slow.
pub(crate) static APP_KEY: LazyLock<Option<KeyPair>> = LazyLock::new(|| KeyPair::generate(KeySize::Rsa2048).ok());

pub(crate) fn handle(world: &mut World, segments: &[&str], request: &Request) -> Handled {
    if request.header("user-agent").is_none() {
        return Err(refuse(403, "Please make sure your request has a User-Agent header"));
    }
    let (token, grant, url) = match segments {
        ["app", "installations", id, "access_tokens"] => {
            verify(request.token("Bearer")).map_err(|why| refuse(401, why))?;
            if id.parse() != Ok(INSTALLATION_ID) {
                return Err(refuse(404, "Not Found"));
            }
            (secret("ghs_"), Grant::Installation, None)
        }
        [scope @ .., "actions", "runners", "registration-token"] => {
            match (world.tokens.get(request.token("Bearer")), scope) {
                (Some(Grant::Installation), ["enterprises", _]) => {
                    return Err(refuse(403, "Resource not accessible by integration"));
                }
                (Some(Grant::Personal | Grant::Installation), ["orgs" | "enterprises", _] | ["repos", _, _]) => {}
                (Some(Grant::Personal | Grant::Installation), _) => return Err(refuse(404, "Not Found")),
                _ => return Err(refuse(401, "Bad credentials")),
            }
            (secret("reg_"), Grant::Registration { scope: scope.join("/").to_lowercase() }, None)
        }
        ["actions", "runner-registration"] => {
            let Some(Grant::Registration { scope }) = world.tokens.get(request.token("RemoteAuth")) else {
                return Err(refuse(401, "Bad credentials"));
            };
            let (body, base) = (request.json()?, &world.settings.public_url);
            let path = scope.trim_start_matches("orgs/").trim_start_matches("repos/");
            if body["runner_event"] != "register"
                || body["url"].as_str().map(str::to_lowercase) != Some(format!("{base}/{path}"))
            {
                return Err(refuse(404, "Not Found"));
            }
            let until = Utc::now() + world.settings.admin_token_lasts;
            let claims = BASE64_URL_SAFE_NO_PAD.encode(json!({"exp": until.timestamp()}).to_string());
            (
                secret(&format!("eyJ0eXAiOiJKV1QifQ.{claims}.")),
                Grant::Admin { scope: scope.clone(), until },
                Some(format!("{base}/service/")),
            )
        }
        _ => return Err(refuse(404, "Not Found")),
    };
    world.tokens.insert(token.clone(), grant);
    Ok(Reply(if url.is_some() { 200 } else { 201 }, json!({"token": token, "url": url})))
}

fn verify(jwt: &str) -> Result<(), &'static str> {
    const UNREADABLE: &str = "A JSON web token could not be decoded";
    let decode = |part: &str| BASE64_URL_SAFE_NO_PAD.decode(part).map_err(|_| UNREADABLE);
    let (signed, signature) = jwt.rsplit_once('.').ok_or(UNREADABLE)?;
    let (header, claims) = signed.split_once('.').ok_or(UNREADABLE)?;
    let [header, claims] =
        [decode(header)?, decode(claims)?].map(|it| serde_json::from_slice(&it).unwrap_or(Value::Null));
    let key = UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, APP_KEY.as_ref().ok_or(UNREADABLE)?.public_key());
    let is_ours = [json!(APP_ID), json!(APP_ID.to_string()), json!(APP_CLIENT_ID)].contains(&claims["iss"]);
    if header["alg"] != "RS256" || !is_ours || key.verify(signed.as_bytes(), &decode(signature)?).is_err() {
        return Err(UNREADABLE);
    }
    let now = Utc::now().timestamp();
    match (claims["iat"].as_i64(), claims["exp"].as_i64()) {
        (Some(issued), Some(expires)) if issued <= now && now < expires && expires <= now + 600 => Ok(()),
        _ => Err("The token must have been issued in the past, and expire within ten minutes"),
    }
}

#[cfg(test)]
mod tests {
    use aws_lc_rs::{rand::SystemRandom, signature::RSA_PKCS1_SHA256};

    use super::*;

    fn jwt(issuer: u64, issued: i64, expires: i64) -> String {
        let now = Utc::now().timestamp();
        let parts = [json!({"alg": "RS256"}), json!({"iss": issuer, "iat": now + issued, "exp": now + expires})];
        let (signed, mut signature) =
            (parts.map(|it| BASE64_URL_SAFE_NO_PAD.encode(it.to_string())).join("."), [0; 256]);
        APP_KEY
            .as_ref()
            .unwrap()
            .sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), signed.as_bytes(), &mut signature)
            .unwrap();
        format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature))
    }

    #[test]
    fn an_app_s_token_needs_its_signature_its_issuer_and_a_short_life() {
        let (good, other) = (jwt(APP_ID, -60, 480), jwt(APP_ID, -60, 400));
        assert_eq!(verify(&good), Ok(()));
        let forged = format!("{}.{}", good.rsplit_once('.').unwrap().0, other.rsplit_once('.').unwrap().1);
        for bad in [forged, jwt(1, -60, 480), jwt(APP_ID, 60, 480), jwt(APP_ID, -60, -1), jwt(APP_ID, -60, 700)] {
            assert!(verify(&bad).is_err());
        }
    }
}
