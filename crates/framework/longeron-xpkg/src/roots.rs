//! The CA bundle that goes in the image.

use anyhow::{Result, anyhow, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

/// Mozilla's roots, at the version in `Cargo.lock`. The build machine's trust store does not affect the image.
pub(crate) fn mozilla() -> String {
    encode(webpki_root_certs::TLS_SERVER_ROOT_CERTS)
}

/// The certificates in a PEM file and nothing else, so that a key beside them is never published.
pub(crate) fn from_pem(pem: &[u8]) -> Result<String> {
    let certificates: Vec<_> = CertificateDer::pem_slice_iter(pem)
        .collect::<Result<_, _>>()
        .map_err(|_| anyhow!("it has a damaged PEM block: export the certificates again"))?;
    ensure!(!certificates.is_empty(), "it holds no certificate: give a PEM file with BEGIN CERTIFICATE blocks");
    Ok(encode(&certificates))
}

fn encode(certificates: &[CertificateDer<'_>]) -> String {
    let mut pem = String::new();
    for certificate in certificates {
        pem.push_str("-----BEGIN CERTIFICATE-----\n");
        for line in certificate.chunks(48) {
            BASE64_STANDARD.encode_string(line, &mut pem);
            pem.push('\n');
        }
        pem.push_str("-----END CERTIFICATE-----\n");
    }
    pem
}
