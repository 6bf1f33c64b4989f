//! Reads a bundle of certificates. No I/O.

use anyhow::{Context, Result, bail, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use rustls::pki_types::CertificateDer;
use x509_parser::parse_x509_certificate;

const BEGIN: &str = "-----BEGIN";
const END: &str = "-----END";
const DASHES: &str = "-----";
/// The start of a PEM file that has been base64-encoded.
const BEGIN_IN_BASE64: &str = "LS0tLS1CRUdJTi";
/// The labels under which OpenSSL reads a certificate.
const CERTIFICATE_LABELS: [&str; 3] = ["CERTIFICATE", "X509 CERTIFICATE", "TRUSTED CERTIFICATE"];
/// A pod's Secret holds 1 MiB, and needs room for the agent's config too.
const MAX_KIB: usize = 900;

/// Certificates to trust as well as the system's: those of CAs, and those of single servers.
#[derive(Clone, Debug, Default)]
pub struct Roots {
    certificates: Vec<CertificateDer<'static>>,
    pem: String,
}

impl Roots {
    /// Reads one or more PEM certificates, of at most 900 KiB in all.
    ///
    /// Keys, other blocks, lines that start with `#` and text between the blocks are skipped. A certificate that cannot
    /// be read is an error that gives its line. Errors never repeat the text, which may hold a key.
    pub fn from_pem(bundle: impl AsRef<[u8]>) -> Result<Self> {
        let bytes = bundle.as_ref();
        // This follows a byte-order mark, and replaces bytes that are not text.
        let (text, ..) = encoding_rs::UTF_8.decode(bytes);
        let lines: Vec<_> =
            text.lines().map(|line| if line.trim_start().starts_with('#') { "" } else { line }).collect();
        let certificates = certificates_in(&lines.join("\n"))?;
        ensure!(!certificates.is_empty(), "it holds no certificate: {}", fix_for_other_format(bytes, &text));
        let pem: String = certificates.iter().map(to_pem).collect();
        ensure!(pem.len() <= MAX_KIB << 10, "it has over {MAX_KIB} KiB of certificates: leave out the public roots");
        Ok(Self { certificates, pem })
    }

    /// The certificates as plain PEM, without any key or comment that came with them. `None` if there are none.
    pub fn pem(&self) -> Option<&str> {
        Some(self.pem.as_str()).filter(|pem| !pem.is_empty())
    }

    pub(crate) fn certificates(&self) -> &[CertificateDer<'static>] {
        &self.certificates
    }
}

/// PEM libraries skip a block that is cut off or that starts in the middle of a line, so the blocks are found here.
fn certificates_in(text: &str) -> Result<Vec<CertificateDer<'static>>> {
    let line_at = |offset: usize| text[..offset].matches('\n').count() + 1;
    let mut starts: Vec<_> = text.match_indices(BEGIN).map(|(offset, _)| offset).collect();
    starts.insert(0, 0);
    let ends = starts.iter().skip(1).copied().chain([text.len()]);
    let mut certificates = Vec::new();
    for (start, end) in starts.iter().copied().zip(ends) {
        let (certificate, rest) = first_block(&text[start..end])
            .with_context(|| format!("the block that starts on line {} cannot be read", line_at(start)))?;
        if let Some(offset) = rest.find("-----END CERTIFICATE") {
            let line = line_at(end - rest.len() + offset);
            bail!("the certificate that ends on line {line} has no BEGIN CERTIFICATE line: copy it again");
        }
        certificates.extend(certificate);
    }
    Ok(certificates)
}

/// If `text` starts with a certificate, that and the text after it. `text` has no second BEGIN line.
fn first_block(text: &str) -> Result<(Option<CertificateDer<'static>>, &str)> {
    const CUT_OFF: &str = "it is cut off before its END line: copy it again";
    let Some(block) = text.strip_prefix(BEGIN) else { return Ok((None, text)) };
    let (label, rest) = block.split_once(DASHES).filter(|(label, _)| !label.contains('\n')).context(CUT_OFF)?;
    let label = label.trim();
    ensure!(label != "PKCS7", "it is PKCS #7: convert it with `openssl pkcs7 -print_certs`");
    if !CERTIFICATE_LABELS.contains(&label) {
        return Ok((None, rest));
    }
    let (body, rest) = rest.split_once(&format!("{END} {label}")).context(CUT_OFF)?;
    Ok((Some(decode(body, label)?), rest))
}

fn decode(body: &str, label: &str) -> Result<CertificateDer<'static>> {
    const DAMAGED: &str = "it is a damaged certificate: copy it again";
    let der = BASE64_STANDARD.decode(body.split_whitespace().collect::<String>());
    let der = CertificateDer::from(der.ok().context("it is not valid base64: copy it again")?);
    let (trailer, _) = parse_x509_certificate(&der).ok().context(DAMAGED)?;
    // The settings may say that the certificate must not be trusted.
    ensure!(
        trailer.is_empty() || label != "TRUSTED CERTIFICATE",
        "it has OpenSSL's trust settings, which are not supported: remove them with `openssl x509`"
    );
    webpki::anchor_from_trusted_cert(&der).ok().context(DAMAGED)?;
    Ok(der)
}

fn fix_for_other_format(bytes: &[u8], text: &str) -> &'static str {
    if parse_x509_certificate(bytes).is_ok() {
        "it is DER, so convert it to PEM with `openssl x509 -inform der`"
    } else if text.trim_start().starts_with(BEGIN_IN_BASE64) {
        "it is base64-encoded once too often, so decode it"
    } else if text.contains('\0') {
        "it is binary, or UTF-16 with no byte-order mark, so save it as PEM text in UTF-8"
    } else {
        "give PEM text, with each certificate between BEGIN CERTIFICATE and END CERTIFICATE lines"
    }
}

fn to_pem(certificate: &CertificateDer<'_>) -> String {
    let lines: String = certificate.chunks(48).map(|line| BASE64_STANDARD.encode(line) + "\n").collect();
    format!("{BEGIN} CERTIFICATE{DASHES}\n{lines}{END} CERTIFICATE{DASHES}\n")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const KEY: &str = "-----BEGIN PRIVATE KEY-----\nhunter2\n-----END PRIVATE KEY-----\n";

    fn certificate() -> rcgen::Certificate {
        rcgen::generate_simple_self_signed(["a.test".into()]).unwrap().cert
    }

    #[test]
    fn every_way_to_save_two_certificates_gives_the_same_two() {
        let (first, second) = (certificate().pem(), certificate().pem());
        let both = format!("{first}{second}");
        let utf16 = format!("\u{feff}{}", both.replace('\n', "\r\n")).encode_utf16().collect::<Vec<_>>();
        let forms: [(_, Vec<u8>); 14] = [
            ("Windows-1252", [b"Autorit\xe9\n", first.as_bytes(), b"# \xff\n", second.as_bytes()].concat()),
            ("a byte-order mark on each", format!("\u{feff}{first}\u{feff}{second}").into()),
            ("CRLF", both.replace('\n', "\r\n").into()),
            ("CR", both.replace('\n', "\r").into()),
            ("indented", format!("  {}", both.replace('\n', " \n\t  ")).into()),
            ("on one line", both.replace('\n', " ").into()),
            ("joined with no newline", format!("{}{}", first.trim(), second.trim()).into()),
            ("joined to a comment", format!("{}# second\n{second}", first.trim()).into()),
            ("among keys", format!("{KEY}{first}{}{second}{KEY}", KEY.trim()).into()),
            ("one commented out", format!("{both}# {}", first.replace('\n', "\n# ")).into()),
            ("an old label", both.replace("CERTIFICATE", "X509 CERTIFICATE").into()),
            ("OpenSSL's label", both.replace("CERTIFICATE", "TRUSTED CERTIFICATE").into()),
            ("UTF-16LE", utf16.iter().flat_map(|unit| unit.to_le_bytes()).collect()),
            ("UTF-16BE", utf16.iter().flat_map(|unit| unit.to_be_bytes()).collect()),
        ];
        for (form, bytes) in forms {
            assert_eq!(Roots::from_pem(bytes).expect(form).pem(), Some(&*both), "{form}");
        }
    }

    #[test]
    fn a_certificate_that_is_cut_anywhere_is_never_dropped_silently() {
        let (good, cut) = (certificate().pem(), certificate().pem());
        let line = format!("line {} ", good.lines().count() + 1);
        for length in BEGIN.len()..cut.find(END).unwrap() {
            for after in ["", "\n", &good, KEY] {
                let message = format!("{:#}", Roots::from_pem([&good, &cut[..length], after].concat()).unwrap_err());
                assert!(message.contains(&line) && message.contains("cut off"), "{length}: {message}");
            }
        }
        for start in 1..cut.find(END).unwrap() {
            for bundle in [[&cut[start..], &good], [KEY, &cut[start..]], [&good, &cut[start..]]] {
                let message = Roots::from_pem(bundle.concat()).unwrap_err().to_string();
                assert!(message.contains("no BEGIN"), "{start}: {message}");
            }
        }
    }

    #[test]
    fn what_cannot_be_read_is_named_and_not_repeated() {
        let (good, block) =
            (certificate(), |label, body: &str| format!("{BEGIN} {label}-----\n{body}\n{END} {label}-----"));
        let with_settings = BASE64_STANDARD.encode([good.der(), &[0x30, 0][..]].concat());
        let cases: [(Vec<u8>, _); 10] = [
            ("".into(), "no certificate"),
            (KEY.into(), "no certificate"),
            (good.der().to_vec(), "DER"),
            (BASE64_STANDARD.encode(good.pem()).into(), "once too often"),
            (good.pem().encode_utf16().flat_map(u16::to_le_bytes).collect(), "UTF-16"),
            (block("CERTIFICATE", "hunter2!").into(), "not valid base64"),
            (block("CERTIFICATE", "AAAA").into(), "damaged"),
            ((good.pem() + &block("PKCS7", "AAAA")).into(), "PKCS #7"),
            (block("TRUSTED CERTIFICATE", &with_settings).into(), "trust settings"),
            (good.pem().repeat((MAX_KIB << 10) / good.pem().len() + 1).into(), "900 KiB"),
        ];
        for (bytes, why) in cases {
            let message = format!("{:#}", Roots::from_pem(bytes).unwrap_err());
            assert!(message.contains(why) && !message.contains("hunter2"), "{why}: {message}");
        }
    }

    proptest! {
        #[test]
        fn text_with_no_certificate_is_an_error(text in "(-----|BEGIN |END |CERTIFICATE|\n|#|\\PC){0,24}") {
            prop_assert!(Roots::from_pem(text).is_err());
        }
    }

    #[test]
    fn fuzz_a_bundle_reads_the_same_when_written_out() {
        let made = rcgen::generate_simple_self_signed(["a.test".into()]).unwrap();
        let sample = format!("# a comment\n{}{}", made.cert.pem(), made.cert.pem());
        fuzz::bytes(&[sample.as_bytes()], |bytes| {
            let Ok(roots) = Roots::from_pem(bytes) else { return };
            assert_eq!(Roots::from_pem(roots.pem().unwrap()).unwrap().certificates(), roots.certificates());
        });
    }
}
