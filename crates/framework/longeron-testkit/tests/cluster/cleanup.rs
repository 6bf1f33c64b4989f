//! However a test process ends, it leaves no process and no file.
//!
//! A copy of this binary, the victim, starts things under a temporary directory of its own and then ends as told.
//! Most victims end while they wait for a stand-in etcd, which has the same watchdog and is cheap to start.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{env, fs, mem};

use anyhow::{Result, ensure};
use longeron_testkit::{Cluster, Process, eventually};
use rustix::process::{Signal, getpid, kill_current_process_group, kill_process};

use crate::process::{first_line, shell};
use crate::startup::{fake_assets, subprocess};

const IDLE: &str = "while :; do sleep 1; done";

/// The live processes with `dir` in their command line.
fn processes_under(dir: &Path) -> Result<Vec<String>> {
    let all = Command::new("ps").args(["-A", "-ww", "-o", "args="]).output()?.stdout;
    let dir = dir.to_string_lossy();
    Ok(String::from_utf8_lossy(&all).lines().filter(|line| line.contains(&*dir)).map(str::to_owned).collect())
}

async fn await_etcd(dir: PathBuf) -> Result<()> {
    eventually("etcd is running", async || {
        ensure!(processes_under(&dir)?.iter().any(|line| line.contains("--data-dir")));
        Ok(())
    })
    .await
}

#[tokio::test]
#[ignore = "run by the other tests, in a process of its own"]
async fn victim() -> Result<()> {
    let Ok(ending) = env::var("ENDING") else { return Ok(()) };
    let mut starting = Box::pin(Cluster::shared());
    if env::var_os("REAL").is_some() {
        starting.as_mut().await?;
    } else {
        tokio::select! {
            outcome = &mut starting => panic!("the stand-in should never be ready: {outcome:?}"),
            running = await_etcd(env::temp_dir()) => running?,
        }
    }

    // It is paused and ignores SIGHUP, so that nothing but the watchdog can end it.
    let mut command = shell(&format!("trap '' HUP; echo last words; {IDLE}"));
    command.arg(env::temp_dir());
    let provider = Process::spawn(command)?;
    first_line(&provider).await?;
    provider.pause()?;

    println!("ending by {ending}");
    match ending.as_str() {
        "panic" => panic!("as asked"),
        "exit" => std::process::exit(0),
        "interrupt" => kill_current_process_group(Signal::INT)?,
        "kill" => kill_process(getpid(), Signal::KILL)?,
        _ => {}
    }
    mem::forget((starting, provider));
    // Gives a signal time to land.
    tokio::time::sleep(Duration::from_millis(200)).await;
    Ok(())
}

/// Returns the victim's output.
async fn leaves_nothing(ending: &str, real: bool) -> Result<String> {
    let (temp, assets) = (tempfile::tempdir()?, tempfile::tempdir()?);
    let mut command = subprocess("cleanup::victim")?;
    command.env("ENDING", ending).env("TMPDIR", temp.path());
    if real {
        command.env("REAL", "1");
    } else {
        fake_assets(assets.path(), IDLE)?;
        command.env("KUBEBUILDER_ASSETS", assets.path());
    }
    let victim = Process::spawn(command)?;
    victim.wait().await?;
    ensure!(victim.output().contains(&format!("ending by {ending}")), "{}", victim.output());

    eventually("nothing is left", async || {
        let (processes, files) = (processes_under(temp.path())?, fs::read_dir(&temp)?.collect::<Vec<_>>());
        ensure!(processes.is_empty() && files.is_empty(), "{processes:?} {files:?}");
        Ok(victim.output())
    })
    .await
}

#[tokio::test]
async fn a_panic_leaves_nothing_and_shows_the_output() -> Result<()> {
    let output = leaves_nothing("panic", false).await?;
    assert!(output.contains("--- last output of sh ---\nlast words"), "{output}");
    Ok(())
}

#[tokio::test]
async fn exiting_leaves_nothing() -> Result<()> {
    leaves_nothing("exit", false).await.map(drop)
}

#[tokio::test]
async fn ctrl_c_leaves_nothing() -> Result<()> {
    leaves_nothing("interrupt", false).await.map(drop)
}

#[tokio::test]
async fn never_dropping_leaves_nothing() -> Result<()> {
    leaves_nothing("return", false).await.map(drop)
}

#[tokio::test]
async fn being_killed_leaves_nothing_of_a_real_cluster() -> Result<()> {
    leaves_nothing("kill", true).await.map(drop)
}
