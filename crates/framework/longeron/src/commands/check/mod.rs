//! `check`: tests a set-up, and says how to mend it.

mod configs;
mod crds;
mod rights;

use std::process::ExitCode;

use anstyle::AnsiColor;
use anyhow::Result;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;

use super::{PROVIDER_NAMESPACE, Snapshot, print, printable};
use crate::{Check, Severity};

#[derive(Clone, Debug, clap::Args)]
#[command(about = None, long_about = None)]
pub(crate) struct Arguments {
    /// Test only the provider configs with this name
    #[arg(long, value_name = "NAME")]
    provider_config: Option<String>,
    /// Leave out the ProviderConfigs of other namespaces
    #[arg(short, long)]
    namespace: Option<String>,
    /// The namespace that the provider runs in
    #[arg(long, value_name = "NAMESPACE", default_value = PROVIDER_NAMESPACE)]
    provider_namespace: String,
    /// The provider's ServiceAccount in that namespace [default: that of its pod]
    #[arg(long, value_name = "NAME")]
    service_account: Option<String>,
}

/// A heading, and what was found.
type Section = (String, Vec<Check>);

pub(crate) async fn run(
    snapshot: Snapshot,
    crds: &[CustomResourceDefinition],
    arguments: &Arguments,
) -> Result<ExitCode> {
    let (installed, checks) = crds::check(&snapshot.shared.client, crds).await?;
    let (rights, configs) =
        tokio::join!(rights::check(&snapshot, &installed, arguments), configs::check(&snapshot, arguments));
    let sections = [("CRDs".into(), checks), ("The provider's rights".into(), rights?)].into_iter().chain(configs?);

    let (mut text, mut failures, mut warnings) = (String::new(), 0, 0);
    for (heading, checks) in sections {
        text += &format!("{}\n", printable(&heading));
        for Check { severity, message } in checks {
            let (word, colour) = match severity {
                Severity::Ok => ("ok", AnsiColor::Green),
                Severity::Warning => ("warning", AnsiColor::Yellow),
                Severity::Failure => ("failure", AnsiColor::Red),
            };
            failures += usize::from(severity == Severity::Failure);
            warnings += usize::from(severity == Severity::Warning);
            text += &format!("  {style}{word:7}{style:#}  {}\n", printable(&message), style = colour.on_default());
        }
    }
    print(&format!("{text}Failures: {failures}. Warnings: {warnings}.\n"))?;
    Ok(u8::from(failures > 0).into())
}
