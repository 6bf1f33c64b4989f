//! Throwaway keys and certificates. All are ECDSA, which is far quicker to generate than RSA.

use anyhow::Result;
use rcgen::{BasicConstraints, Certificate, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

pub(crate) struct Authority(CertifiedIssuer<'static, KeyPair>);

/// A certificate and its private key, as PEM.
pub(crate) struct Credential {
    pub(crate) certificate: String,
    pub(crate) key: String,
}

impl Authority {
    pub(crate) fn generate() -> Result<Self> {
        let mut params = named("longeron-testkit", &[])?;
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Ok(Self(CertifiedIssuer::self_signed(params, new_key()?)?))
    }

    pub(crate) fn certificate(&self) -> &Certificate {
        self.0.as_ref()
    }

    pub(crate) fn issue_server(&self) -> Result<Credential> {
        self.issue(&named("kube-apiserver", &["127.0.0.1", "localhost"])?)
    }

    pub(crate) fn issue_admin(&self) -> Result<Credential> {
        let mut params = named("admin", &[])?;
        params.distinguished_name.push(DnType::OrganizationName, "system:masters");
        self.issue(&params)
    }

    fn issue(&self, params: &CertificateParams) -> Result<Credential> {
        let key = new_key()?;
        Ok(Credential { certificate: params.signed_by(&key, &self.0)?.pem(), key: key.serialize_pem() })
    }
}

fn named(name: &str, hosts: &[&str]) -> Result<CertificateParams> {
    let mut params = CertificateParams::new(hosts.iter().map(ToString::to_string).collect::<Vec<_>>())?;
    params.distinguished_name.push(DnType::CommonName, name);
    Ok(params)
}

/// P-256, which the API server checks ten times faster than rcgen's default. It does that for every request.
pub(crate) fn new_key() -> Result<KeyPair> {
    Ok(KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?)
}
