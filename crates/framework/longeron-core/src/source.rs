use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Where a provider config finds its credential.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Credentials {
    /// Which of `secretRef`, `env` and `fs` holds the credential.
    pub source: CredentialSource,
    /// The Secret key to read when `source` is `Secret`.
    pub secret_ref: Option<KeySelector>,
    /// The provider's environment variable to read when `source` is `Environment`.
    pub env: Option<EnvSelector>,
    /// The provider's file to read when `source` is `Filesystem`.
    pub fs: Option<FsSelector>,
}

/// The kinds of place that a credential comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum CredentialSource {
    /// No credential.
    None,
    /// A key of a Secret.
    Secret,
    /// The identity that the provider's pod runs with.
    InjectedIdentity,
    /// An environment variable of the provider.
    Environment,
    /// A file in the provider's container.
    Filesystem,
}

/// One key of a Secret or ConfigMap.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-longeron-selector" = true))]
#[non_exhaustive]
pub struct KeySelector {
    /// The object's name.
    pub name: String,
    /// The object's namespace. A namespaced provider config or resource may name only its own, which is the default.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(!default, !skip_serializing_if)]
    pub namespace: String,
    /// The key to read.
    pub key: String,
}

impl KeySelector {
    /// The key `key` of the object `name` in `namespace`.
    pub fn new(namespace: impl Into<String>, name: impl Into<String>, key: impl Into<String>) -> Self {
        Self { name: name.into(), namespace: namespace.into(), key: key.into() }
    }
}

impl fmt::Display for KeySelector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.namespace {
            "" => f.write_str(&self.name),
            namespace => write!(f, "{namespace}/{}", self.name),
        }
    }
}

/// An environment variable.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct EnvSelector {
    /// The variable's name.
    pub name: String,
}

/// A file.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct FsSelector {
    /// The file's path.
    pub path: String,
}

/// Something that a provider config or a managed resource names, and that the framework reads for it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Source {
    /// A key of a Secret.
    Secret(KeySelector),
    /// A key of a ConfigMap.
    ConfigMap(KeySelector),
    /// An environment variable of the provider.
    Environment(String),
    /// A file of the provider.
    File(String),
    /// The provider's own identity. It reads as empty, and is listed so that tenants can be denied it.
    Identity,
    /// A source that may be missing. See [`optional`](Self::optional).
    Optional(Box<Source>),
}

impl Source {
    /// Lets the Secret, ConfigMap, key, variable or file be missing. It is read as soon as it appears.
    #[must_use]
    pub fn optional(self) -> Self {
        Self::Optional(Box::new(self.place().clone()))
    }

    /// The source itself, whether or not it is optional.
    pub fn place(&self) -> &Self {
        match self {
            Self::Optional(source) => source.place(),
            source => source,
        }
    }

    /// The source, in `namespace` if it names none.
    #[must_use]
    pub fn within(&self, namespace: Option<&str>) -> Self {
        let fill = |selector: &KeySelector| match namespace.filter(|_| selector.namespace.is_empty()) {
            Some(namespace) => KeySelector { namespace: namespace.into(), ..selector.clone() },
            None => selector.clone(),
        };
        match self {
            Self::Secret(selector) => Self::Secret(fill(selector)),
            Self::ConfigMap(selector) => Self::ConfigMap(fill(selector)),
            Self::Optional(source) => source.within(namespace).optional(),
            source => source.clone(),
        }
    }
}

impl Credentials {
    /// The place to read. `None` if there is to be no credential, or the selector that `source` calls for is missing.
    pub fn selected(&self) -> Option<Source> {
        match self.source {
            CredentialSource::None => None,
            CredentialSource::InjectedIdentity => Some(Source::Identity),
            CredentialSource::Secret => self.secret_ref.clone().map(Source::Secret),
            CredentialSource::Environment => self.env.clone().map(|env| Source::Environment(env.name)),
            CredentialSource::Filesystem => self.fs.clone().map(|fs| Source::File(fs.path)),
        }
    }

    /// As [`selected`](Self::selected), for a provider that needs a credential. The error says which field to set.
    pub fn required(&self) -> anyhow::Result<Source> {
        let field = match self.source {
            CredentialSource::Environment => "credentials.env",
            CredentialSource::Filesystem => "credentials.fs",
            CredentialSource::Secret => "credentials.secretRef",
            CredentialSource::None | CredentialSource::InjectedIdentity => "another source",
        };
        self.selected().ok_or_else(|| anyhow::anyhow!("credentials.source is {:?}, so set {field}", self.source))
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Secret(selector) => write!(f, "key {:?} of Secret {selector}", selector.key),
            Self::ConfigMap(selector) => write!(f, "key {:?} of ConfigMap {selector}", selector.key),
            Self::Optional(source) => source.fmt(f),
            Self::Environment(name) => write!(f, "the provider's environment variable {name}"),
            Self::File(path) => write!(f, "the provider's file {path}"),
            Self::Identity => f.write_str("the provider's own identity"),
        }
    }
}
