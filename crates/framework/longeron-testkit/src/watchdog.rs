//! Cleanup that happens even if this process is killed.
//!
//! A watchdog is a shell blocked on a pipe that only we can write to. However we end, the kernel closes the pipe and
//! the shell wakes. Linux's parent-death signal would not do: it fires when the spawning *thread* ends, and every test
//! has its own.

use std::ffi::OsStr;
use std::io::{self, PipeWriter};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process_group};

/// A shell that leads its own process group, out of reach of Ctrl-C. Dropping it kills that group.
#[derive(Debug)]
pub(crate) struct Watchdog {
    shell: Child,
    pipe: PipeWriter,
}

impl Watchdog {
    /// Arranges for `script` to run, with `subject` as `$1`, once this process is gone.
    ///
    /// If `before` is given, that watchdog stays asleep until this one has finished.
    pub(crate) fn spawn(script: &str, subject: &OsStr, before: Option<&Self>) -> Result<Self> {
        let (reader, pipe) = io::pipe()?;
        let held = before.map(|other| other.pipe.try_clone()).transpose()?;
        let shell = Command::new("/bin/sh")
            .arg("-c")
            // A group with a stopped member is sent SIGHUP when it is orphaned, which is just when we are needed.
            .arg(format!("trap '' HUP INT TERM; read -r _; {script}"))
            .arg("longeron-watchdog")
            .arg(subject)
            .stdin(reader)
            .stdout(held.map_or_else(Stdio::null, Stdio::from))
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()
            .context("cannot start /bin/sh as a watchdog")?;
        Ok(Self { shell, pipe })
    }

    /// The ID of its process group, which cannot be reused until the watchdog is dropped.
    pub(crate) fn group(&self) -> Pid {
        Pid::from_child(&self.shell)
    }

    pub(crate) fn kill_group(&self) {
        // This fails only if the group has no live member.
        let _ = kill_process_group(self.group(), Signal::KILL);
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        self.kill_group();
        let _ = self.shell.wait();
    }
}
