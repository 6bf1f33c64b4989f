use std::process::Command;

use anyhow::{Result, ensure};
use longeron_testkit::{Process, eventually};

pub(crate) fn shell(script: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", script]);
    command
}

pub(crate) async fn first_line(process: &Process) -> Result<String> {
    eventually("a line of output", async || {
        let output = process.output();
        ensure!(output.ends_with('\n'));
        Ok(output.trim().to_owned())
    })
    .await
}

/// Waits until the state that `ps` shows, which is empty for a process that is gone, satisfies `wanted`.
async fn await_state(pid: &str, wanted: fn(&str) -> bool) -> Result<()> {
    eventually("the process changes state", async || {
        let state = String::from_utf8(Command::new("ps").args(["-o", "stat=", "-p", pid]).output()?.stdout)?;
        ensure!(wanted(state.trim()), "it is {state}");
        Ok(())
    })
    .await
}

#[tokio::test]
async fn both_streams_and_the_exit_status_are_kept() -> Result<()> {
    let process = Process::spawn(shell("echo $$; echo oops >&2; exit 3"))?;
    assert_eq!(process.wait().await?.code(), Some(3));
    assert_eq!(process.output(), format!("{}\noops\n", process.pid()));
    assert!(!process.is_running() && process.pause().is_err());
    process.kill()
}

#[tokio::test]
async fn a_program_is_paused_resumed_and_asked_to_stop() -> Result<()> {
    let process = Process::spawn(shell("trap 'exit 7' TERM; echo $$; while :; do sleep 0.1; done"))?;
    let pid = first_line(&process).await?;
    process.pause()?;
    await_state(&pid, |state| state.starts_with('T')).await?;
    assert!(process.is_running());
    process.resume()?;
    await_state(&pid, |state| !state.starts_with('T')).await?;
    process.pause()?;
    assert_eq!(process.terminate().await?.code(), Some(7));
    Ok(())
}

#[tokio::test]
async fn dropping_kills_what_the_program_started() -> Result<()> {
    let process = Process::spawn(shell("sleep 300 & echo $!; wait"))?;
    let grandchild = first_line(&process).await?;
    drop(process);
    await_state(&grandchild, |state| state.is_empty() || state.starts_with('Z')).await
}

#[test]
fn a_missing_program_is_named() {
    let error = Process::spawn(Command::new("no-such-program")).unwrap_err();
    assert_eq!(error.to_string(), "cannot start no-such-program");
}
