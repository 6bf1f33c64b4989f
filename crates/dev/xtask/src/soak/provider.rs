//! Kills and restarts the provider, and collects the output of all its processes in one log.

use std::{
    fs::{self, File},
    io::Write,
    path::Path,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use chrono::Utc;
use longeron_testkit::Process;
use longeron_tests::Installation;

/// How long the provider looks for a create of unknown outcome. It promises nothing about one that lands later.
pub(crate) const SEARCH_WINDOW: Duration = Duration::from_secs(20);

/// The intervals suit a debug build on two cores. `--debug` logs the most, so it is the likeliest to leak a token.
const FLAGS: [&str; 4] = ["--poll=10s", "--retry=250ms", "--call-timeout=10s", "--debug"];

pub(crate) struct Provider<'a> {
    installation: &'a Installation,
    creation_grace: Duration,
    process: Option<Process>,
    log: File,
}

pub(crate) fn create_log(path: &Path) -> Result<File> {
    let directory = path.parent().map_or(Ok(()), fs::create_dir_all);
    directory.and_then(|()| File::create(path)).with_context(|| format!("cannot create {}", path.display()))
}

impl<'a> Provider<'a> {
    pub(crate) fn start(installation: &'a Installation, creation_grace: Duration, log: File) -> Result<Self> {
        let mut provider = Self { installation, creation_grace, process: None, log };
        provider.restart().map(|()| provider)
    }

    pub(crate) fn restart(&mut self) -> Result<()> {
        let window = format!("--search-window={}s", SEARCH_WINDOW.as_secs());
        let grace = format!("--creation-grace={}ms", self.creation_grace.as_millis());
        let flags = [&FLAGS[..], &[&window, &grace]].concat();
        self.process = Some(Process::spawn(self.installation.command(&flags)?)?);
        Ok(())
    }

    /// Fails if the provider has exited by itself, which the next restart would hide.
    pub(crate) fn check_alive(&self) -> Result<()> {
        ensure!(self.process.as_ref().is_some_and(Process::is_running), "the provider exited by itself");
        Ok(())
    }

    /// Sends SIGKILL, and moves the process's output to the log.
    pub(crate) fn kill(&mut self) -> Result<()> {
        let Some(process) = self.process.take() else { return Ok(()) };
        process.kill()?;
        writeln!(self.log, "{}\n--- kill -9 at {:?} ---", process.output().trim_end(), Utc::now())
            .context("cannot write the log")
    }
}

impl Drop for Provider<'_> {
    /// Saves the last process's output when the run ends with an error.
    fn drop(&mut self) {
        _ = self.kill();
    }
}
