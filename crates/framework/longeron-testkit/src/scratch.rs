//! A private temporary directory that never outlives this process.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::Process;
use crate::watchdog::Watchdog;

pub(crate) struct Scratch {
    // Dropped first, so that the watchdog runs until the directory is gone.
    dir: TempDir,
    watchdog: Watchdog,
}

impl Scratch {
    pub(crate) fn create() -> Result<Self> {
        let dir = tempfile::Builder::new()
            .prefix("longeron-cluster-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir()
            .context("cannot create a temporary directory")?;
        let watchdog = Watchdog::spawn(r#"rm -rf "$1" || { sleep 1; rm -rf "$1"; }"#, dir.path().as_os_str(), None)?;
        Ok(Self { dir, watchdog })
    }

    pub(crate) fn path(&self) -> &Path {
        self.dir.path()
    }

    pub(crate) fn write(&self, name: &str, contents: &str) -> Result<PathBuf> {
        let path = self.path().join(name);
        fs::write(&path, contents).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(path)
    }

    /// Runs a server in this directory. If we die, the server is killed before the directory is removed.
    pub(crate) fn spawn(&self, mut command: Command) -> Result<Process> {
        command.current_dir(self.path());
        Process::spawn_server(command, &self.watchdog)
    }
}
