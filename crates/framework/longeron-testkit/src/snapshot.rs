//! Takes a cluster's etcd back in time.

use std::{fs, path::Path};

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::{Cluster, control_plane::ETCD_DATA};

/// A copy of etcd's data, made by [`Cluster::snapshot_etcd`]. It is removed with the cluster, or when it is dropped.
#[derive(Debug)]
pub struct EtcdSnapshot(TempDir);

impl Cluster {
    /// Copies etcd's data. etcd is frozen meanwhile.
    pub async fn snapshot_etcd(&self) -> Result<EtcdSnapshot> {
        let snapshot = TempDir::new_in(self.dir.path())?;
        let data = self.dir.path().join(ETCD_DATA);
        self.control_plane
            .with_etcd_frozen(|| copy(&data, snapshot.path()))
            .await
            .context("cannot copy etcd's data")?;
        Ok(EtcdSnapshot(snapshot))
    }

    /// Restarts etcd with the data of `snapshot`, so that every object and every version goes back to that time.
    ///
    /// The API server keeps running, with caches that are now wrong. A complete restore ends with
    /// [`restart_api_server`](Self::restart_api_server). Do not use either on the [shared](Self::shared) cluster.
    pub async fn restore_etcd(&self, snapshot: &EtcdSnapshot) -> Result<()> {
        let data = self.dir.path().join(ETCD_DATA);
        let replace = || fs::remove_dir_all(&data).map_err(Into::into).and_then(|()| copy(snapshot.0.path(), &data));
        self.control_plane.restart_etcd(&self.dir, replace).await
    }

    /// Kills the API server, starts it again at the same address, and waits until it serves.
    pub async fn restart_api_server(&self) -> Result<()> {
        self.control_plane.restart_api_server(&self.dir, &self.admin).await
    }
}

fn copy(from: &Path, to: &Path) -> Result<()> {
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let (from, to) = (entry.path(), to.join(entry.file_name()));
        if entry.file_type()?.is_dir() {
            copy(&from, &to)?;
        } else if from.extension().is_none_or(|extension| extension != "tmp") {
            // A `.tmp` file is 64 MB that etcd has set aside for its next log.
            fs::copy(from, to)?;
        }
    }
    Ok(())
}
