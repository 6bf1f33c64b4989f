//! `make package` and `make push`: the Crossplane packages, the controllers' images and the Helm chart.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Args;
use longeron_xpkg::{Build, Chart, Event, Push};
use tempfile::TempDir;

use crate::{
    files,
    programs::{CONTROLLERS, GITLAB, PROVIDERS, RUNNERS_DOMAIN, RUNNERS_KIND, RUNNERS_PACKAGE},
};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The names under which packages, images and the chart are published.
#[derive(Args)]
pub(crate) struct Release {
    /// The registry's host and path, such as registry.example.com/platform
    #[arg(long, default_value = "")]
    pub(crate) registry: String,
    /// The tag of the packages and images
    #[arg(long, default_value_t = format!("v{VERSION}"))]
    tag: String,
    /// The chart's version [default: derived from the tag]
    #[arg(long)]
    chart_version: Option<String>,
}

impl Release {
    pub(crate) fn image(&self, name: &str) -> String {
        format!("{}/{name}:{}", self.registry, self.tag)
    }

    /// Helm requires a semantic version. The tag `v1.2.3` gives `1.2.3`, and the tag `main` gives `0.1.0-main`.
    pub(crate) fn chart_version(&self) -> String {
        let bare = self.tag.strip_prefix('v').unwrap_or(&self.tag);
        match &self.chart_version {
            Some(version) => version.clone(),
            None if semver::Version::parse(bare).is_ok() => bare.into(),
            None => format!("{VERSION}-{}", self.tag.replace('_', "-")),
        }
    }
}

#[derive(Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    release: Release,
    /// The directory of the static binaries that `make static` built
    #[arg(long, value_name = "DIR")]
    static_dir: PathBuf,
    /// Static binaries to use instead, one of each name for each architecture. A file that has none of the shipped
    /// names counts as provider-gitlab. A program that has no binary here is left out
    binaries: Vec<PathBuf>,
}

impl Arguments {
    /// The binaries of one program: one for each architecture, or none.
    fn binaries_of(&self, program: &str) -> Vec<PathBuf> {
        if self.binaries.is_empty() {
            return vec![self.static_dir.join(program)];
        }
        let program_of = |path: &Path| PROVIDERS.into_iter().chain(CONTROLLERS).find(|name| path.ends_with(name));
        self.binaries.iter().filter(|path| program_of(path).unwrap_or(GITLAB) == program).cloned().collect()
    }
}

/// Files in `dist/` that are pushed under one tag. Packages and images have a file for each architecture.
pub(crate) enum Artifact {
    Package(&'static str, Vec<PathBuf>),
    Image(&'static str, Vec<PathBuf>),
    Chart(PathBuf),
}

/// Replaces the contents of `dist/`.
pub(crate) fn build(arguments: &Arguments) -> Result<Vec<Artifact>> {
    files::remove_directory(Path::new("dist"))?;
    let write = |build: Build, file: String| {
        let written = build.write(Path::new("dist").join(&file)).with_context(|| format!("cannot build {file}"))?;
        written.iter().for_each(|path| println!("{}", path.display()));
        anyhow::Ok(written)
    };
    let mut artifacts = Vec::new();
    for name in PROVIDERS {
        let binaries = arguments.binaries_of(name);
        if binaries.is_empty() {
            continue;
        }
        let examples = Path::new("examples").join(name.trim_start_matches("provider-"));
        let build = Build::new(format!("package/{name}"), &binaries).examples(&examples);
        artifacts.push(Artifact::Package(name, write(build, format!("{name}.xpkg"))?));
        if name == GITLAB {
            let examples = copy_for_runners_domain(&examples)?;
            let build = Build::new(format!("package/{RUNNERS_PACKAGE}"), &binaries)
                .examples(examples.path())
                .env("PROVIDER_GITLAB_API_DOMAIN", RUNNERS_DOMAIN)
                .env("PROVIDER_GITLAB_KINDS", RUNNERS_KIND);
            artifacts.push(Artifact::Package(RUNNERS_PACKAGE, write(build, format!("{RUNNERS_PACKAGE}.xpkg"))?));
        }
    }
    // The chart needs both controllers, so giving only one of them is an error.
    if CONTROLLERS.iter().any(|name| !arguments.binaries_of(name).is_empty()) {
        for name in CONTROLLERS {
            let build = Build::image(arguments.binaries_of(name));
            artifacts.push(Artifact::Image(name, write(build, format!("{name}.tar"))?));
        }
        let (release, file) = (&arguments.release, "dist/longeron.tgz");
        let chart = Chart::new("package/chart").version(release.chart_version()).app_version(&release.tag);
        chart.value("image.registry", &release.registry).write(file)?;
        println!("{file}");
        artifacts.push(Artifact::Chart(file.into()));
    }
    Ok(artifacts)
}

pub(crate) async fn push(arguments: &Arguments) -> Result<()> {
    for artifact in build(arguments)? {
        push_artifact(artifact, &arguments.release).await?;
    }
    Ok(())
}

pub(crate) async fn push_stand_ins(arguments: &Arguments) -> Result<()> {
    let (name, directory) = ("stand-in-agent", tempfile::tempdir()?);
    // GitLab's runner image has the same stop signal.
    let build = Build::image([arguments.static_dir.join(name)]).stop_signal("SIGQUIT");
    push_artifact(Artifact::Image(name, build.write(directory.path().join("image.tar"))?), &arguments.release).await
}

async fn push_artifact(artifact: Artifact, release: &Release) -> Result<()> {
    let to = match &artifact {
        Artifact::Package(name, _) | Artifact::Image(name, _) => release.image(name),
        Artifact::Chart(_) => format!("{}/charts/longeron:{}", release.registry, release.chart_version()),
    };
    let push = match artifact {
        Artifact::Package(_, files) => Push::new(files, to.parse()?),
        Artifact::Image(_, files) => Push::images(files, to.parse()?),
        Artifact::Chart(file) => Push::chart(file, to.parse()?),
    };
    let warn = |event: Event<'_>| {
        if let Event::Warning(warning) = event {
            eprintln!("warning: {warning}");
        }
    };
    println!("{to} {}", push.send(warn).await?);
    Ok(())
}

/// Copies example manifests, and changes the domain of each top-level `apiVersion` to [`RUNNERS_DOMAIN`].
fn copy_for_runners_domain(examples: &Path) -> Result<TempDir> {
    let copy = tempfile::tempdir()?;
    let convert = |line: &str| match line.starts_with("apiVersion:") {
        true => line.replacen("crossplane.io", RUNNERS_DOMAIN, 1),
        false => line.to_owned(),
    };
    for path in files::list(examples)? {
        let text: String = files::read(&path)?.split_inclusive('\n').map(convert).collect();
        files::write(&copy.path().join(path.strip_prefix(examples)?), &text)?;
    }
    Ok(copy)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn release(tag: &str) -> Release {
        Release { registry: String::new(), tag: tag.into(), chart_version: None }
    }

    #[test]
    fn every_tag_gives_a_semantic_chart_version() {
        assert_eq!(release("v1.2.3").chart_version(), "1.2.3");
        assert_eq!(release("1.2.3-rc.1").chart_version(), "1.2.3-rc.1");
        assert_eq!(release("my_branch").chart_version(), format!("{VERSION}-my-branch"));
        assert_eq!(Release { chart_version: Some("9.0.0".into()), ..release("v1.2.3") }.chart_version(), "9.0.0");
    }

    #[test]
    fn binaries_are_matched_by_file_name_and_any_other_name_is_provider_gitlab() {
        let binaries = ["amd64/provider-gitlab", "gitlab-arm64", "amd64/claim-controller"].map(PathBuf::from);
        let arguments = Arguments { release: release("v1"), static_dir: "static".into(), binaries: binaries.to_vec() };
        assert_eq!(arguments.binaries_of(GITLAB), binaries[..2]);
        assert_eq!(arguments.binaries_of("claim-controller"), binaries[2..]);
        assert!(arguments.binaries_of("provider-bootstrap").is_empty());
    }
}
