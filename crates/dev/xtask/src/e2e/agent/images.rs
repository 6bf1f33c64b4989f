//! Makes images of a real gitlab-runner and its helper, and a repository for jobs to clone.

use std::{fs, os::unix::fs::PermissionsExt, path::Path, process::Command};

use anyhow::{Context, Result};
use sim_gitlab::Repository;

use super::Arguments;
use crate::{e2e::environment::Environment, files, programs::output_of};

/// The executor gives this program each script on its standard input.
const BUILD: &str = "#!/bin/sh\numask 0000\nexec /bin/bash\n";

/// The names of the pushed images.
pub(super) struct Images {
    pub(super) agent: String,
    pub(super) helper: String,
    pub(super) job: String,
}

impl Images {
    pub(super) fn push(env: &Environment, Arguments { directory, base_image }: &Arguments) -> Result<Self> {
        let job = base_image.clone().unwrap_or_else(|| format!("{}/busybox:1", env.release.registry));
        let (agent, helper) = (Layer::new()?, Layer::new()?);
        agent.add_program(&directory.join("gitlab-runner"), "/bin/gitlab-runner")?;
        // The executor runs it both by its name and by this path.
        for path in ["/bin/gitlab-runner-helper", "/usr/bin/gitlab-runner-helper"] {
            helper.add_program(&directory.join("gitlab-runner-helper"), path)?;
        }
        // This machine's Git and Bash stand for those of the official helper image.
        let git_programs = output_of(Command::new("git").arg("--exec-path"))?;
        for name in ["git", "git-remote-http", "git-remote-https"] {
            let path = format!("{}/{name}", git_programs.trim());
            helper.add_program(Path::new(&path), if name == "git" { "/bin/git" } else { &path })?;
        }
        for path in ["/bin/bash", "/usr/bin/env"] {
            helper.add_program(Path::new(path), path)?;
        }
        let build = helper.0.path().join("bin/gitlab-runner-build");
        files::write(&build, BUILD)?;
        fs::set_permissions(build, fs::Permissions::from_mode(0o755))?;

        let images = Self { agent: env.image("gitlab-runner"), helper: env.image("gitlab-runner-helper"), job };
        agent.push(&images.job, &images.agent)?;
        helper.push(&images.job, &images.helper)?;
        output_of(Command::new("crane").args([
            "mutate",
            &images.agent,
            "--entrypoint=/bin/gitlab-runner",
            "--cmd=run",
        ]))?;
        Ok(images)
    }
}

/// The files to add to an image.
struct Layer(tempfile::TempDir);

impl Layer {
    fn new() -> Result<Self> {
        Ok(Self(tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o755)).tempdir()?))
    }

    /// Adds a program, and any shared libraries that it needs.
    fn add_program(&self, program: &Path, to: &str) -> Result<()> {
        self.add(program, to)?;
        // It fails for a static program, which needs none.
        let libraries = Command::new("ldd").arg(program).output().context("cannot run ldd")?.stdout;
        let mut paths = str::from_utf8(&libraries)?.split_whitespace().filter(|word| word.starts_with('/'));
        paths.try_for_each(|path| self.add(Path::new(path), path))
    }

    fn add(&self, file: &Path, to: &str) -> Result<()> {
        let to = self.0.path().join(to.trim_start_matches('/'));
        to.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::copy(file, to).map(drop).with_context(|| format!("cannot copy {}", file.display()))
    }

    fn push(&self, base: &str, name: &str) -> Result<()> {
        let archive = tempfile::NamedTempFile::new()?;
        output_of(Command::new("tar").arg("-C").arg(self.0.path()).arg("-cf").arg(archive.path()).arg("."))?;
        output_of(Command::new("crane").args(["append", "-b", base, "-t", name, "-f"]).arg(archive.path())).map(drop)
    }
}

/// A repository whose one commit has the file `README`, which says `cloned`.
pub(super) fn repository() -> Result<Repository> {
    let directory = tempfile::tempdir()?;
    let git = |arguments: &str| {
        let identity = ["-c", "user.name=e2e", "-c", "user.email=e2e@example.com"];
        output_of(Command::new("git").current_dir(&directory).args(identity).args(arguments.split(' ')))
    };
    files::write(&directory.path().join("README"), "cloned\n")?;
    for arguments in ["init --initial-branch=main", "add README", "commit --no-gpg-sign -m First", "update-server-info"]
    {
        git(arguments)?;
    }
    let bare = directory.path().join(".git");
    let read = |path: std::path::PathBuf| Ok((path.strip_prefix(&bare)?.display().to_string(), fs::read(&path)?));
    let files = files::list(&bare)?.into_iter().map(read).collect::<Result<_>>()?;
    Ok(Repository { commit: git("rev-parse HEAD")?.trim().into(), files })
}
