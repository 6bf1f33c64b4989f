//! A controller's process, which a step may kill and start again.

use std::cell::RefCell;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::time::Duration;

use anyhow::Result;
use longeron_testkit::{Identity, Process};

const EXIT_POLL: Duration = Duration::from_millis(100);

pub(crate) struct Controller {
    /// `None` from a kill until the next start.
    process: RefCell<Option<Process>>,
    earlier_output: RefCell<String>,
    binary: PathBuf,
    flags: Vec<String>,
    identity: Identity,
}

impl Controller {
    /// Describes the process without starting it.
    pub(crate) fn new(binary: &Path, flags: &[&str], identity: Identity) -> Self {
        let flags = flags.iter().map(|flag| (*flag).to_owned()).collect();
        Self { process: RefCell::default(), earlier_output: RefCell::default(), binary: binary.into(), flags, identity }
    }

    pub(crate) fn name(&self) -> impl Display {
        self.binary.file_name().unwrap_or_default().display()
    }

    pub(crate) fn start(&self) -> Result<()> {
        let mut command = Command::new(&self.binary);
        command.args(["--metrics-bind-address", "0"]).args(&self.flags).env("KUBECONFIG", self.identity.kubeconfig());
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

    /// Waits until the process exits without being [killed](Self::kill), and returns its exit status.
    pub(crate) async fn wait_for_crash(&self) -> Result<ExitStatus> {
        loop {
            let exited = self.process.borrow_mut().take_if(|process| !process.is_running());
            if let Some(process) = exited {
                self.earlier_output.borrow_mut().push_str(&process.output());
                return process.wait().await;
            }
            tokio::time::sleep(EXIT_POLL).await;
        }
    }

    /// The controller's whole log, across restarts.
    pub(crate) fn output(&self) -> String {
        self.earlier_output.borrow().clone() + &self.process.borrow().as_ref().map(Process::output).unwrap_or_default()
    }
}
