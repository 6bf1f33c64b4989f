use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{SecretRef, keys};

/// What an object that the garbage collector deleted after a restore leaves for the object that replaces it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Handover {
    /// The annotations that describe its external resource.
    pub annotations: BTreeMap<String, String>,
    /// Its connection Secret.
    pub connection_secret: Option<SecretRef>,
}

impl Handover {
    /// The external resource that was left.
    pub fn external_name(&self) -> Option<&str> {
        self.annotations.get(keys::EXTERNAL_NAME).map(String::as_str)
    }
}
