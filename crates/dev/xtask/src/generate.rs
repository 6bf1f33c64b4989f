//! `make generate`: writes the CRDs that the binaries define, and the field reference that describes them.

use std::{path::PathBuf, process::Command};

use anyhow::{Context, Result};
use clap::Args;

use crate::{
    files,
    programs::{CONTROLLERS, GITLAB, PROVIDERS, RUNNERS_DOMAIN, RUNNERS_KIND, RUNNERS_PACKAGE, built, output_of},
    reference,
};

#[derive(Args)]
pub(crate) struct Arguments {
    /// The directory of the packages and the chart. Each one's crds/ is replaced
    #[arg(long, value_name = "DIR", default_value = "package")]
    package_dir: PathBuf,
    /// Where to write the field reference
    #[arg(long, value_name = "FILE", default_value = "docs/reference.md")]
    reference: PathBuf,
}

pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    let write_crds = |package: &str, binaries: &[&str], flags: &[&str]| {
        let directory = arguments.package_dir.join(package).join("crds");
        files::remove_directory(&directory)?;
        for binary in binaries {
            output_of(Command::new(built(binary)?).arg("crds").args(flags).arg("--output").arg(&directory))?;
        }
        files::list(&directory)
    };
    let mut documented = write_crds("chart", &CONTROLLERS, &[])?;
    for provider in PROVIDERS {
        documented.extend(write_crds(provider, &[provider], &[])?);
    }
    // The reference leaves these out, because they differ from provider-gitlab's only in their API domain.
    write_crds(RUNNERS_PACKAGE, &[GITLAB], &["--api-domain", RUNNERS_DOMAIN, "--kinds", RUNNERS_KIND])?;

    // A chart can read only its own files.
    let alerts = files::read(&arguments.package_dir.join("monitoring/alerts.yaml"))?;
    let note = "# A copy of package/monitoring/alerts.yaml, written by `make generate`.";
    files::write(&arguments.package_dir.join("chart/monitoring/alerts.yaml"), &format!("{note}\n{alerts}"))?;

    let parse = |path: &PathBuf| {
        serde_saphyr::from_str(&files::read(path)?).with_context(|| format!("{} is not YAML", path.display()))
    };
    let crds = documented.iter().map(parse).collect::<Result<Vec<_>>>()?;
    files::write(&arguments.reference, &reference::render(&crds))
}
