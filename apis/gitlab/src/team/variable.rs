//! `Variable`.

use std::marker::PhantomData;

use longeron_core::{KeySelector, ManagedKind, Reference};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Level;

/// A CI/CD variable.
#[derive(Debug)]
pub struct Variable<L>(PhantomData<L>);

impl<L: Level> ManagedKind for Variable<L> {
    type Parameters = VariableParameters<L>;
    type State = VariableState;

    const KIND: &str = "Variable";
    const PLURAL: &str = "variables";
    const DESCRIPTION: &str = "A GitLab CI/CD variable. Its value never appears in status, Events or logs.";
    const GROUP: Option<&str> = Some(L::GROUP);
    const REFERENCES: &[Reference] = L::REFERENCES;
    const HAS_IMPLICIT_NAME: bool = true;
}

/// The owner and the settings of a variable.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct VariableParameters<L> {
    /// The owner.
    #[serde(flatten)]
    pub level: L,
    /// The settings.
    #[serde(flatten)]
    pub settings: VariableSettings,
}

/// A variable's settings. One that is left out is left alone in GitLab.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct VariableSettings {
    /// The name by which jobs know the variable: letters, digits and `_`.
    #[schemars(length(max = 255), regex(pattern = r"^[a-zA-Z0-9_]+$"))]
    pub key: String,
    /// The value, which anyone who can read this object can see. Use `valueSecretRef` for a secret.
    #[schemars(length(max = 10000))]
    pub value: Option<String>,
    /// The Secret key that holds the value, byte for byte. It takes the place of `value`, and makes `masked` and `raw`
    /// true unless they are set. A change to the Secret is applied at once.
    pub value_secret_ref: Option<KeySelector>,
    /// A note for those who read the list of variables.
    #[schemars(length(max = 255))]
    pub description: Option<String>,
    /// `env_var` gives jobs the value, and `file` gives them the path of a file that holds it.
    pub variable_type: Option<VariableType>,
    /// Hides the value in jobs' logs. It must then have at least 8 characters and no white space.
    pub masked: Option<bool>,
    /// Gives the variable only to jobs on protected branches and tags.
    pub protected: Option<bool>,
    /// Keeps GitLab from expanding `$NAME` in the value.
    pub raw: Option<bool>,
}

/// How a job receives a variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum VariableType {
    /// As its value.
    EnvVar,
    /// As the path of a file.
    File,
}

/// The variable as GitLab last showed it, without its value.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct VariableState {
    /// Its external name.
    pub id: Option<String>,
    /// Its name.
    pub key: String,
    /// Its note.
    pub description: String,
    /// `env_var` or `file`.
    pub variable_type: String,
    /// The environments whose jobs get it. An instance variable has no scope.
    pub environment_scope: String,
    /// Whether it is hidden in jobs' logs.
    pub masked: bool,
    /// Whether GitLab refuses to show its value to anyone.
    pub hidden: bool,
    /// Whether only jobs on protected branches and tags get it.
    pub protected: bool,
    /// Whether `$NAME` in its value is left as it is.
    pub raw: bool,
    /// For a hidden variable, a digest of the `value` in the spec that was last sent. A value from a Secret has none.
    pub value_digest: Option<String>,
}
