//! Failures to start, each provoked in a copy of this test binary with its own environment.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use longeron_testkit::{Cluster, Process};

/// Runs one ignored test of this binary in a process of its own.
pub(crate) fn subprocess(test: &str) -> Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args(["--exact", test, "--ignored", "--nocapture"]);
    Ok(command)
}

/// Fills `dir` with stand-ins for the Kubernetes programs, which all run `script`.
pub(crate) fn fake_assets(dir: &Path, script: &str) -> Result<()> {
    for program in ["etcd", "kube-apiserver", "kubectl"] {
        fs::write(dir.join(program), format!("#!/bin/sh\n{script}\n"))?;
        fs::set_permissions(dir.join(program), Permissions::from_mode(0o755))?;
    }
    Ok(())
}

async fn start_with(assets: &Path) -> Result<String> {
    let mut command = subprocess("startup::starter")?;
    command.env("KUBEBUILDER_ASSETS", assets);
    let process = Process::spawn(command)?;
    process.wait().await?;
    Ok(process.output())
}

#[tokio::test]
#[ignore = "run by the other tests, in a process of its own"]
async fn starter() -> Result<()> {
    Cluster::start().await.map(drop)
}

#[tokio::test]
async fn missing_programs_are_named_with_the_remedy() -> Result<()> {
    let assets = tempfile::tempdir()?;
    fs::write(assets.path().join("kubectl"), "")?;
    let output = start_with(assets.path()).await?;
    assert!(output.contains("lacks etcd, kube-apiserver. Set KUBEBUILDER_ASSETS"), "{output}");
    Ok(())
}

#[tokio::test]
async fn a_taken_port_is_retried_and_any_other_failure_is_shown() -> Result<()> {
    let assets = tempfile::tempdir()?;
    let script = r#"[ -e "$0.ran" ] && echo 'disk on fire' || echo 'bind: address already in use'; echo >>"$0.ran""#;
    fake_assets(assets.path(), script)?;
    let output = start_with(assets.path()).await?;
    assert!(output.contains("disk on fire"), "{output}");
    assert_eq!(fs::read_to_string(assets.path().join("etcd.ran"))?.lines().count(), 2);
    Ok(())
}
