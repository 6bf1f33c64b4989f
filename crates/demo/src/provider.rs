//! The provider's process, which an act may kill and start again.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::time::Duration;

use anyhow::Result;
use longeron_testkit::{Identity, Process};

/// Far shorter than the provider's default, so that nobody waits a minute to see drift repaired.
pub(crate) const POLL: &str = "2s";
const EXIT_POLL: Duration = Duration::from_millis(100);

pub(crate) struct Provider {
    /// `None` from a kill until the next start.
    process: RefCell<Option<Process>>,
    earlier_output: RefCell<String>,
    binary: PathBuf,
    identity: Identity,
}

impl Provider {
    /// One that is not started yet.
    pub(crate) fn new(binary: &Path, identity: Identity) -> Self {
        Self { process: RefCell::default(), earlier_output: RefCell::default(), binary: binary.into(), identity }
    }

    pub(crate) fn start(&self) -> Result<()> {
        let mut command = Command::new(&self.binary);
        command.args(["--metrics-bind-address", "0", "--poll", POLL]).env("KUBECONFIG", self.identity.kubeconfig());
        // A proxy named in the user's environment could not reach these servers.
        command.env("NO_PROXY", "127.0.0.1").env("no_proxy", "127.0.0.1");
        self.process.replace(Some(Process::spawn(command)?));
        Ok(())
    }

    /// Sends SIGKILL, and waits until the process is gone.
    pub(crate) fn kill(&self) -> Result<()> {
        if let Some(process) = self.process.take() {
            process.kill()?;
            self.earlier_output.borrow_mut().push_str(&process.output());
        }
        Ok(())
    }

    /// Returns once it has exited without being [killed](Self::kill), with how it exited.
    pub(crate) async fn crash(&self) -> Result<ExitStatus> {
        loop {
            let exited = self.process.borrow_mut().take_if(|process| !process.is_running());
            if let Some(process) = exited {
                self.earlier_output.borrow_mut().push_str(&process.output());
                return process.wait().await;
            }
            tokio::time::sleep(EXIT_POLL).await;
        }
    }

    /// Everything that it has logged, over all its starts.
    pub(crate) fn output(&self) -> String {
        self.earlier_output.borrow().clone() + &self.process.borrow().as_ref().map(Process::output).unwrap_or_default()
    }
}
