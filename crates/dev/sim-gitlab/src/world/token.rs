//! The formats of tokens. They guard nothing real, so any source of randomness will do.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

use super::RunnerType;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum TokenKind {
    Classic,
    FineGrained,
    OAuth,
}

/// The shape of a runner's token.
#[derive(Clone, Copy)]
pub(crate) enum TokenFormat {
    /// `glrt-` and 20 random characters.
    Plain,
    /// `glrt-`, random bytes and routing data in base64, the format's version, then the length and a checksum.
    Routable,
}

pub(super) fn for_runner(format: TokenFormat, runner_type: RunnerType) -> String {
    match format {
        TokenFormat::Plain => format!("glrt-{}", URL_SAFE_NO_PAD.encode(random::<15>())),
        TokenFormat::Routable => routable(runner_type),
    }
}

fn routable(runner_type: RunnerType) -> String {
    let routing = match runner_type {
        RunnerType::Instance => "o:1\nt:1",
        RunnerType::Group => "o:1\nt:2",
        RunnerType::Project => "o:1\nt:3",
    };
    let payload = URL_SAFE_NO_PAD.encode([&random::<16>(), routing.as_bytes(), &[routing.len() as u8]].concat());
    let checked = format!("glrt-{payload}.01.{}", base36(payload.len() as u32, 2));
    format!("{checked}{}", base36(crc32(checked.as_bytes()), 7))
}

pub(crate) fn for_deployment() -> String {
    format!("gldt-{}", URL_SAFE_NO_PAD.encode(random::<15>()))
}

pub(super) fn for_user(kind: TokenKind) -> String {
    match kind {
        TokenKind::Classic | TokenKind::FineGrained => format!("glpat-{}", URL_SAFE_NO_PAD.encode(random::<15>())),
        TokenKind::OAuth => random::<32>().iter().map(|byte| format!("{byte:02x}")).collect(),
    }
}

/// The part of a runner's token that GitLab shows, which starts after the prefix and an older token's type marker.
pub(crate) fn short_sha(token: &str, chars: usize) -> String {
    let rest = token.split_once("glrt-").map_or(token, |(_, rest)| rest);
    let rest = ["t1_", "t2_", "t3_"].iter().find_map(|marker| rest.strip_prefix(marker)).unwrap_or(rest);
    rest.chars().take(chars).collect()
}

fn random<const N: usize>() -> [u8; N] {
    std::array::from_fn(|_| fastrand::u8(..))
}

fn base36(number: u32, width: u32) -> String {
    (0..width).rev().filter_map(|place| char::from_digit(number / 36_u32.pow(place) % 36, 36)).collect()
}

fn crc32(bytes: &[u8]) -> u32 {
    let shift = |crc: u32, _| (crc >> 1) ^ if crc & 1 == 1 { 0xEDB8_8320 } else { 0 };
    !bytes.iter().fold(!0, |crc, byte| (0..8).fold(crc ^ u32::from(*byte), shift))
}
