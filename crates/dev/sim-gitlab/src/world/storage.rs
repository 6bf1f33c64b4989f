//! What GitLab keeps outside its database.

use std::collections::BTreeMap;

use bytes::Bytes;
use chrono::{DateTime, Utc};

/// A bare Git repository with the branch `main`, after `git update-server-info`.
#[derive(Clone, Debug)]
pub struct Repository {
    /// The commit that jobs check out.
    pub commit: String,
    /// Its files, by their path in it.
    pub files: BTreeMap<String, Vec<u8>>,
}

#[derive(Default)]
pub(crate) struct Storage {
    /// By the project's ID.
    pub(crate) repositories: BTreeMap<u64, Repository>,
    /// By the job's ID.
    pub(crate) logs: BTreeMap<u64, Vec<u8>>,
    pub(crate) artifacts: BTreeMap<u64, Bytes>,
    /// The bucket's objects by key, each with when it was written.
    pub(crate) objects: BTreeMap<String, (DateTime<Utc>, Bytes)>,
}
