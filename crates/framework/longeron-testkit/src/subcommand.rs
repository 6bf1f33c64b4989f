use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use tokio::io::AsyncWriteExt;

/// What a program that runs to its end printed, such as a provider's `diff`.
#[derive(Clone, Debug)]
pub struct Finished {
    /// Its exit code.
    pub code: i32,
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
}

impl Finished {
    /// Runs `command` with `input` on its standard input.
    pub async fn run(command: Command, input: &str) -> Result<Self> {
        let mut command = tokio::process::Command::from(command);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        let mut child = command.spawn().context("cannot start the program")?;
        let mut stdin = child.stdin.take().context("it has no standard input")?;
        // A program may exit without reading its input.
        let write = async move { _ = stdin.write_all(input.as_bytes()).await };
        let output = tokio::join!(write, child.wait_with_output()).1?;
        let code = output.status.code().context("a signal ended it")?;
        Ok(Self { code, stdout: String::from_utf8(output.stdout)?, stderr: String::from_utf8(output.stderr)? })
    }
}
