//! Verifies a server's certificate.
//!
//! Like Go, and unlike rustls's own verifier, it accepts a certificate that is itself in the bundle.

use std::{
    sync::{Arc, LazyLock},
    time::Duration,
};

use anyhow::{Context, Result};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{self, WebPkiSupportedAlgorithms},
    pki_types::{CertificateDer, ServerName, UnixTime},
    server::ParsedCertificate,
};
use x509_parser::{certificate::X509Certificate, parse_x509_certificate, time::ASN1Time, x509::X509Version};

use crate::{Roots, diagnosis::webpki_error};

/// The system's roots. They are read at the first handshake, and every client shares them.
static SYSTEM: LazyLock<RootCertStore> = LazyLock::new(|| {
    let (system, mut authorities) = (rustls_native_certs::load_native_certs(), RootCertStore::empty());
    for error in &system.errors {
        tracing::warn!(%error, "cannot read some of the system's root certificates");
    }
    authorities.add_parsable_certificates(system.certs);
    authorities
});

/// The TLS settings of a client that trusts `roots` and the system's roots, of which there may be none.
pub(crate) fn client_config(roots: &Roots) -> Result<ClientConfig> {
    let mut authorities = RootCertStore::empty();
    for certificate in roots.certificates().iter().filter(|it| parse(it).is_ok_and(|it| may_sign(&it))) {
        authorities.add(certificate.clone()).context("cannot trust a certificate of the bundle")?;
    }
    let provider = Arc::new(crypto::aws_lc_rs::default_provider());
    let (bundle, algorithms) = (roots.certificates().to_vec(), provider.signature_verification_algorithms);
    let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let verifier = Arc::new(Verifier { authorities, bundle, algorithms });
    let mut config = builder.dangerous().with_custom_certificate_verifier(verifier).with_no_client_auth();
    config.alpn_protocols = vec![b"http/1.1".into()];
    Ok(config)
}

#[derive(Debug)]
struct Verifier {
    /// The bundle's CAs.
    authorities: RootCertStore,
    /// A server that presents one of these needs no chain.
    bundle: Vec<CertificateDer<'static>>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let parsed = ParsedCertificate::try_from(certificate)?;
        // The name comes first, so that a bundle is not advised for a certificate that would still be refused.
        verify_server_name(&parsed, name)?;
        if self.bundle.contains(certificate) {
            verify_dates_and_purpose(&parse(certificate)?, now)?;
        } else {
            let signed_by = |authorities: &RootCertStore| {
                verify_server_cert_signed_by_trust_anchor(&parsed, authorities, intermediates, now, self.algorithms.all)
            };
            signed_by(&self.authorities)
                .or_else(|own| {
                    // The store that knows the issuer has the more telling error.
                    let is_unknown = own == CertificateError::UnknownIssuer.into();
                    signed_by(&SYSTEM).map_err(|system| if is_unknown { system } else { own })
                })
                .map_err(|error| {
                    if is_self_signed_ca(&error, certificate) { CertificateError::UnknownIssuer.into() } else { error }
                })?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

fn parse<'a>(der: &'a CertificateDer<'_>) -> Result<X509Certificate<'a>, CertificateError> {
    parse_x509_certificate(der).map(|(_, certificate)| certificate).map_err(|_| CertificateError::BadEncoding)
}

/// OpenSSL's rule for a CA. Without it, a server whose own certificate is in the bundle could sign for any name.
fn may_sign(certificate: &X509Certificate<'_>) -> bool {
    match certificate.basic_constraints() {
        Ok(Some(constraints)) => constraints.value.ca,
        Ok(None) => {
            certificate.version() == X509Version::V1
                || matches!(certificate.key_usage(), Ok(Some(usage)) if usage.value.key_cert_sign())
        }
        Err(_) => false,
    }
}

fn verify_dates_and_purpose(certificate: &X509Certificate<'_>, time: UnixTime) -> Result<(), CertificateError> {
    let unix = |date: ASN1Time| UnixTime::since_unix_epoch(Duration::from_secs(date.timestamp().max(0).unsigned_abs()));
    let (not_before, not_after) = (unix(certificate.validity().not_before), unix(certificate.validity().not_after));
    let purposes = certificate.extended_key_usage().map_err(|_| CertificateError::BadEncoding)?;
    if time < not_before {
        Err(CertificateError::NotValidYetContext { time, not_before })
    } else if time > not_after {
        Err(CertificateError::ExpiredContext { time, not_after })
    } else if purposes.is_some_and(|it| !it.value.server_auth && !it.value.any) {
        Err(CertificateError::InvalidPurpose)
    } else {
        Ok(())
    }
}

/// `openssl req -x509` marks a certificate as a CA. webpki reports that mark, but what is missing is trust in it.
fn is_self_signed_ca(error: &Error, certificate: &CertificateDer<'_>) -> bool {
    matches!(error, Error::InvalidCertificate(error) if webpki_error(error) == Some(&webpki::Error::CaUsedAsEndEntity))
        && parse(certificate).is_ok_and(|it| it.subject() == it.issuer())
}
