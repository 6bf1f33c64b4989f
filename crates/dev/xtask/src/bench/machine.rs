//! What Linux says about the machine and its processes.

use std::fs;

use anyhow::{Context, Result};

/// `USER_HZ`, which is the same on every architecture that Kubernetes runs on.
const TICKS_PER_SECOND: f64 = 100.;

fn read(path: &str) -> Result<String> {
    fs::read_to_string(path).with_context(|| format!("cannot read {path}: the benchmark needs Linux"))
}

fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    text.lines().find(|line| line.starts_with(name))?.split_once(':').map(|(_, value)| value.trim())
}

fn numbers(text: &str) -> Vec<f64> {
    text.split_whitespace().map(|word| word.parse().unwrap_or(0.)).collect()
}

pub(crate) fn describe() -> Result<String> {
    let (cores, info) = (std::thread::available_parallelism()?, read("/proc/cpuinfo")?);
    Ok(format!("{cores} cores of {}", field(&info, "model name").unwrap_or(std::env::consts::ARCH)))
}

/// The most memory that the process has had resident, in MiB.
pub(crate) fn peak_memory(pid: u32) -> Result<f64> {
    let status = read(&format!("/proc/{pid}/status"))?;
    Ok(field(&status, "VmHWM").and_then(|it| numbers(it).first().copied()).context("the provider exited")? / 1024.)
}

/// The seconds of CPU that the process has used.
pub(crate) fn cpu(pid: u32) -> Result<f64> {
    let stat = read(&format!("/proc/{pid}/stat"))?;
    // User and system time are the 12th and 13th fields after the name, which may hold spaces.
    let fields = numbers(stat.rsplit(')').next().unwrap_or_default());
    Ok(fields.iter().skip(11).take(2).sum::<f64>() / TICKS_PER_SECOND)
}

/// The seconds of CPU that all processes have used.
pub(crate) fn total_cpu() -> Result<f64> {
    let fields = numbers(read("/proc/stat")?.lines().next().unwrap_or_default());
    // User, nice, system, and both kinds of interrupt.
    Ok([1, 2, 3, 6, 7].iter().filter_map(|index| fields.get(*index)).sum::<f64>() / TICKS_PER_SECOND)
}

/// How many files and connections the process has open.
pub(crate) fn open_files(pid: u32) -> Result<usize> {
    Ok(fs::read_dir(format!("/proc/{pid}/fd")).context("the provider exited")?.count())
}
