//! Which GitLab is simulated: its version, and how it is installed.

mod behaviour;

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, Error, Result, bail, ensure};

pub(crate) use behaviour::Behaviour;

use crate::parse_duration;

/// How far behind GitLab lets a replica be, unless it is configured otherwise.
const USUAL_LAG: Duration = Duration::from_secs(60);
const WORDS: &str = "17.1, 18.3, newest, replicas (or with a lag, such as replicas=3s), fine-grained and sub-path";

/// A version of GitLab, from oldest to newest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Version {
    /// 17.1, the first with the scope `manage_runner`.
    V17_1,
    /// 18.3.
    #[default]
    V18_3,
    /// The newest whose source was read, which is about 19.5.
    Newest,
}

impl Version {
    const ALL: [Self; 3] = [Self::V17_1, Self::V18_3, Self::Newest];

    fn word(self) -> &'static str {
        match self {
            Self::V17_1 => "17.1",
            Self::V18_3 => "18.3",
            Self::Newest => "newest",
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.word())
    }
}

/// A kind of GitLab. The default is a plain 18.3.
///
/// Its text form is a list of words with commas between them, in any order and letter case:
///
/// ```
/// use sim_gitlab::{Profile, Version};
///
/// let profile: Profile = "Fine-grained, replicas=3s".parse()?;
/// assert_eq!(profile.version, Version::Newest);
/// assert_eq!(profile.to_string(), "newest,replicas=3s,fine-grained");
/// # anyhow::Ok(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Profile {
    /// Written `17.1`, `18.3` or `newest`.
    pub version: Version,
    /// How far a database replica is behind, if there is one. Written `replicas` for 60 seconds, or `replicas=3s`.
    pub replica_lag: Option<Duration>,
    /// Whether every personal access token is fine-grained, which needs [`Version::Newest`]. Written `fine-grained`.
    pub fine_grained: bool,
    /// Whether GitLab is installed under `/gitlab`. Written `sub-path`.
    pub sub_path: bool,
}

impl Profile {
    /// Each version, each way of installing by itself, and then all the ways together on the newest version.
    pub fn each() -> Vec<Self> {
        let plain = |version| Self { version, ..Self::default() };
        vec![
            plain(Version::V17_1),
            plain(Version::V18_3),
            plain(Version::Newest),
            Self { replica_lag: Some(USUAL_LAG), ..Self::default() },
            Self { fine_grained: true, ..plain(Version::Newest) },
            Self { sub_path: true, ..Self::default() },
            Self { version: Version::Newest, replica_lag: Some(USUAL_LAG), fine_grained: true, sub_path: true },
        ]
    }

    /// Refuses a combination that no GitLab has.
    pub(crate) fn check(&self) -> Result<()> {
        let version = self.version;
        ensure!(
            !self.fine_grained || version == Version::Newest,
            "GitLab {version} has no fine-grained tokens; use newest, or leave the version out"
        );
        Ok(())
    }
}

impl FromStr for Profile {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (mut profile, mut version) = (Self::default(), None);
        for word in text.to_lowercase().split(',').map(str::trim).filter(|word| !word.is_empty()) {
            match word.split_once('=').map_or((word, None), |(name, value)| (name.trim(), Some(value.trim()))) {
                ("replicas", None) => profile.replica_lag = Some(USUAL_LAG),
                ("replicas", Some(lag)) => match parse_duration(lag) {
                    Ok(lag) => profile.replica_lag = Some(lag),
                    Err(error) => bail!("cannot read the lag in `{word}`: {error}"),
                },
                ("fine-grained", None) => profile.fine_grained = true,
                ("sub-path", None) => profile.sub_path = true,
                _ => {
                    let named = Version::ALL.into_iter().find(|version| version.word() == word);
                    let named = named.with_context(|| format!("`{word}` is not a profile; the words are {WORDS}"))?;
                    if let Some(other) = version.replace(named).filter(|other| *other != named) {
                        bail!("a profile has one version, but this names {other} and {named}");
                    }
                }
            }
        }
        profile.version = version.unwrap_or(if profile.fine_grained { Version::Newest } else { Version::default() });
        profile.check()?;
        Ok(profile)
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let replicas = self.replica_lag.map(|lag| match lag {
            USUAL_LAG => "replicas".into(),
            lag => format!("replicas={}s", lag.as_secs_f64()),
        });
        let words = [
            Some(self.version.word()),
            replicas.as_deref(),
            self.fine_grained.then_some("fine-grained"),
            self.sub_path.then_some("sub-path"),
        ];
        f.pad(&words.into_iter().flatten().collect::<Vec<_>>().join(","))
    }
}
