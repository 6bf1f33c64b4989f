//! `diff`: what the provider would do if manifests were applied or deleted.

mod drafts;
mod inputs;
mod manifests;
mod order;
mod render;
mod report;
mod sorted;

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Result, ensure};

use self::{drafts::Drafts, manifests::Manifest, render::Format, report::Report};
use super::{PROVIDER_NAMESPACE, Snapshot, print};

#[derive(Clone, Debug, clap::Args)]
#[command(about = None, long_about = None)]
pub(crate) struct Arguments {
    /// A file or folder of manifests, or - for standard input [default: what is in the cluster]
    #[arg(short, long = "filename", value_name = "FILE", value_delimiter = ',')]
    files: Vec<PathBuf>,
    /// Also read the folders inside a folder
    #[arg(short = 'R', long)]
    recursive: bool,
    /// Show what deleting the objects would do
    #[arg(long)]
    delete: bool,
    /// The namespace of a manifest that names none. With no -f, the only namespace to look at
    #[arg(short, long)]
    namespace: Option<String>,
    /// The form of the output
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    /// Let a new or changed provider config among the manifests read stored Secrets, your environment and your files
    #[arg(long)]
    trust_configs: bool,
    /// The namespace that the provider runs in
    #[arg(long, value_name = "NAMESPACE", default_value = PROVIDER_NAMESPACE)]
    provider_namespace: String,
}

pub(crate) async fn run(snapshot: Snapshot, arguments: &Arguments) -> Result<ExitCode> {
    let manifests = Manifest::read_all(&arguments.files, arguments.recursive)?;
    ensure!(
        arguments.files.is_empty() || !manifests.is_empty(),
        "-f gave no manifest: name a file, or a folder with .yaml, .yml or .json files, and use -R for its subfolders"
    );
    let drafts = Drafts::prepare(&snapshot, manifests, arguments).await?;
    let rehearsed = order::rehearse(&snapshot, &drafts).await;
    let report = Report::new(drafts, rehearsed);
    print(&arguments.output.render(&report)?)?;
    Ok(report.exit_code().into())
}
