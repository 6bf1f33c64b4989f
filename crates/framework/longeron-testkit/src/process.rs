//! A child process that never outlives the test.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process};
use tokio::time::{sleep, timeout};

use crate::watchdog::Watchdog;

const TERMINATION_DEADLINE: Duration = Duration::from_secs(60);
const EXIT_POLL: Duration = Duration::from_millis(10);
const TAIL_LINES: usize = 40;

/// A running program, such as the provider under test, with its output captured.
///
/// The program and the rest of its process group are killed when this is dropped, or when the test process ends in
/// any way at all. If it is dropped during a panic, the end of its output is printed.
#[derive(Debug)]
pub struct Process {
    name: String,
    child: Mutex<Child>,
    log: File,
    watchdog: Watchdog,
    print_on_panic: bool,
}

impl Process {
    /// Starts `command`, replacing its standard streams and its process group.
    pub fn spawn(command: Command) -> Result<Self> {
        Self::spawn_before(command, None)
    }

    /// Starts etcd or the API server. Its log is not printed on a panic, since it would bury the test's own message.
    pub(crate) fn spawn_server(command: Command, directory: &Watchdog) -> Result<Self> {
        let mut process = Self::spawn_before(command, Some(directory))?;
        process.print_on_panic = false;
        Ok(process)
    }

    fn spawn_before(mut command: Command, before: Option<&Watchdog>) -> Result<Self> {
        let name = command.get_program().display().to_string();
        // Unlike a pipe, a nameless file needs no reader and never makes the program wait.
        let log = tempfile::tempfile().context("cannot create a file for output")?;
        // The watchdog starts first and the program joins its group, so the program never runs without a watchdog.
        let watchdog = Watchdog::spawn("kill -s KILL 0", command.get_program(), before)?;
        let child = command
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log.try_clone()?)
            .process_group(watchdog.group().as_raw_pid())
            .spawn()
            .with_context(|| format!("cannot start {name}"))?;
        Ok(Self { name, child: Mutex::new(child), log, watchdog, print_on_panic: true })
    }

    /// The process ID of the program itself.
    pub fn pid(&self) -> u32 {
        self.child().id()
    }

    /// Everything that it has written so far to standard output and standard error, interleaved.
    pub fn output(&self) -> String {
        // The program shares this file's position, so reads must not move it.
        let (mut bytes, mut chunk) = (Vec::new(), [0; 16 * 1024]);
        while let Ok(count @ 1..) = self.log.read_at(&mut chunk, bytes.len() as u64) {
            bytes.extend_from_slice(&chunk[..count]);
        }
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// Whether it has yet to exit. A paused program counts as running.
    pub fn is_running(&self) -> bool {
        matches!(self.child().try_wait(), Ok(None))
    }

    /// Freezes it with SIGSTOP, as a stalled node would. Fails if it has exited.
    pub fn pause(&self) -> Result<()> {
        ensure!(self.signal(Signal::STOP)?, "cannot pause {}: it has exited", self.name);
        Ok(())
    }

    /// Lets it carry on after [`pause`](Self::pause), with SIGCONT. Fails if it has exited.
    pub fn resume(&self) -> Result<()> {
        ensure!(self.signal(Signal::CONT)?, "cannot resume {}: it has exited", self.name);
        Ok(())
    }

    /// Sends SIGKILL to it and its process group, and waits until it is gone. Harmless if it has exited.
    pub fn kill(&self) -> Result<()> {
        self.watchdog.kill_group();
        let mut child = self.child();
        // It may have left the group.
        child.kill().and_then(|()| child.wait()).with_context(|| format!("cannot kill {}", self.name))?;
        Ok(())
    }

    /// Sends SIGTERM, resumes it if it is paused, and returns how it exited.
    ///
    /// If it is still running after 60 seconds, it is killed and this fails.
    pub async fn terminate(&self) -> Result<ExitStatus> {
        self.signal(Signal::TERM)?;
        self.signal(Signal::CONT)?;
        let Ok(status) = timeout(TERMINATION_DEADLINE, self.wait()).await else {
            self.kill()?;
            bail!("still running {TERMINATION_DEADLINE:?} after SIGTERM\n{}", self.tail());
        };
        status
    }

    /// Waits, with no deadline, for it to exit.
    pub async fn wait(&self) -> Result<ExitStatus> {
        // Polled, because Tokio's own child handle belongs to one runtime.
        loop {
            if let Some(status) = self.child().try_wait()? {
                return Ok(status);
            }
            sleep(EXIT_POLL).await;
        }
    }

    /// The end of its output, under a heading.
    pub(crate) fn tail(&self) -> String {
        let output = self.output();
        let lines: Vec<_> = output.lines().collect();
        format!("--- last output of {} ---\n{}", self.name, lines[lines.len().saturating_sub(TAIL_LINES)..].join("\n"))
    }

    /// Returns whether there was a process to signal.
    fn signal(&self, signal: Signal) -> Result<bool> {
        // While the lock is held nobody can reap the child, so its ID cannot pass to another process.
        let mut child = self.child();
        let running = child.try_wait()?.is_none();
        if running {
            kill_process(Pid::from_child(&child), signal).with_context(|| format!("cannot signal {}", self.name))?;
        }
        Ok(running)
    }

    fn child(&self) -> MutexGuard<'_, Child> {
        self.child.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.kill();
        if self.print_on_panic && thread::panicking() {
            eprintln!("{}", self.tail());
        }
    }
}
