//! Says why a connection failed. No I/O.

use std::{error::Error, io, iter};

use chrono::DateTime;
use rustls::{AlertDescription, CertificateError, pki_types::UnixTime};

const TRUST_IT: &str = "set caBundle to the certificate of the CA that signed it, or to the server's own certificate";
const REISSUE: &str = "have the server's certificate issued again";

/// Why a request got no reply.
///
/// It holds neither the request's URL nor the present time, so the same fault gives the same status message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnosis {
    /// What went wrong. It may quote names from the server's certificate.
    pub cause: String,
    /// What to do about it.
    pub fix: String,
}

impl Diagnosis {
    /// Explains a failed request. `url_field` is the field that holds the server's address, such as `baseURL`.
    pub fn of(error: &reqwest::Error, url_field: &str) -> Self {
        Self::of_tls(error, url_field).unwrap_or_else(|| {
            let cause = chain(error).skip(1).last().map_or_else(|| "no reason given".into(), ToString::to_string);
            // The type of this error is private to hyper-util.
            match cause.contains("proxy authorization required") {
                true => Self::new(cause, "check the login that proxy.credentialsSecretRef names"),
                false => Self::new(cause, format!("check {url_field}, the network and any proxy")),
            }
        })
    }

    /// Explains the error of any client that uses rustls. `None` unless TLS is what failed.
    pub fn of_tls(error: &(dyn Error + 'static), url_field: &str) -> Option<Self> {
        use rustls::Error::*;
        Some(match chain(error).find_map(|it| it.downcast_ref::<rustls::Error>())? {
            InvalidCertificate(error) => {
                let Self { cause, fix } = Self::of_certificate(error, url_field);
                Self::new(format!("invalid peer certificate: {cause}"), fix)
            }
            InvalidMessage(_) => Self::new(
                "the answer is not TLS",
                format!("check the scheme and the port of {url_field}, and of any proxy"),
            ),
            AlertReceived(AlertDescription::CertificateRequired) => {
                Self::new("the server requires a client certificate", "use an address that does not ask for one")
            }
            error @ (PeerIncompatible(_)
            | AlertReceived(AlertDescription::HandshakeFailure | AlertDescription::ProtocolVersion)) => Self::new(
                format!("the TLS handshake failed: {error}"),
                "the server must offer TLS 1.3, or 1.2 with ECDHE and AEAD ciphers, and need no client certificate",
            ),
            error => Self::new(error.to_string(), format!("check {url_field}, and the server's TLS settings")),
        })
    }

    fn of_certificate(error: &CertificateError, url_field: &str) -> Self {
        use CertificateError::*;
        let no_names = || {
            let fix = format!("{REISSUE} with the host of {url_field} as a subject alternative name");
            Self::new("it has no subject alternative name (SAN), and a common name does not count", fix)
        };
        match (error, webpki_error(error)) {
            (UnknownIssuer, _) => Self::new("its issuer is unknown, or the server sends an incomplete chain", TRUST_IT),
            (BadSignature, _) => Self::new(
                "a signature does not match, as when a CA has a new key or an RSA key has under 2048 bits",
                "check that caBundle is current, and the size of the keys",
            ),
            (NotValidForNameContext { presented, .. }, _) if presented.is_empty() => no_names(),
            (_, Some(webpki::Error::UnsupportedCertVersion)) => no_names(),
            (NotValidForNameContext { expected, presented }, _) => Self::new(
                format!("it is not for the name {}, but for {}", expected.to_str(), names(presented)),
                format!("use one of its names in {url_field}, or {REISSUE}"),
            ),
            (ExpiredContext { not_after, .. }, _) => Self::new(
                format!("it or its chain expired at {}", date(*not_after)),
                "renew the server's certificate, or check the clock",
            ),
            (NotValidYetContext { not_before, .. }, _) => {
                Self::new(format!("it or its chain is not valid before {}", date(*not_before)), "check the clock")
            }
            (InvalidPurpose | InvalidPurposeContext { .. }, _) => {
                Self::new("its extended key usage lacks serverAuth", format!("{REISSUE} for use by a server"))
            }
            (
                UnsupportedSignatureAlgorithmContext { .. } | UnsupportedSignatureAlgorithmForPublicKeyContext { .. },
                _,
            ) => Self::new(
                "it is signed with an unsupported algorithm, such as SHA-1",
                format!("{REISSUE} with SHA-256"),
            ),
            (_, Some(webpki::Error::CaUsedAsEndEntity)) => Self::new(
                "it is marked as a CA (CA:TRUE)",
                format!("add the server's own certificate to caBundle, or {REISSUE} with CA:FALSE"),
            ),
            (_, Some(error)) => Self::new(error.to_string(), REISSUE),
            (error, None) => Self::new(error.to_string(), REISSUE),
        }
    }

    fn new(cause: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { cause: cause.into(), fix: fix.into() }
    }
}

/// The reason for which rustls has no variant of its own.
pub(crate) fn webpki_error(error: &CertificateError) -> Option<&webpki::Error> {
    let CertificateError::Other(other) = error else { return None };
    other.0.downcast_ref()
}

/// The error and its causes. `io::Error::source` would skip the error that it wraps.
fn chain<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    iter::successors(Some(error), |&error| match error.downcast_ref::<io::Error>() {
        Some(error) => error.get_ref().map(|inner| inner as _),
        None => error.source(),
    })
}

/// The first few names, which webpki writes like `DnsName("a.test")`. The server chooses them, so they are cleaned.
fn names(presented: &[String]) -> String {
    const SHOWN: usize = 3;
    let name = |text: &String| -> String {
        let inner = text.split_once('(').map_or(text.as_str(), |(_, inner)| inner);
        inner.chars().filter(|c| c.is_ascii_alphanumeric() || "*-._:".contains(*c)).take(64).collect()
    };
    let shown: Vec<_> = presented.iter().take(SHOWN).map(name).collect();
    shown.join(", ") + if presented.len() > SHOWN { " and others" } else { "" }
}

fn date(time: UnixTime) -> String {
    let date = i64::try_from(time.as_secs()).ok().and_then(|seconds| DateTime::from_timestamp(seconds, 0));
    date.map_or_else(|| format!("Unix time {}", time.as_secs()), |date| date.to_string())
}
