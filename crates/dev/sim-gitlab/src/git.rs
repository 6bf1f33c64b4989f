//! Git's dumb protocol, for jobs. GitLab itself speaks the smart one, which only Git can tell apart.

use base64::{Engine, prelude::BASE64_STANDARD};

use crate::wire::{Reply, Request};
use crate::world::World;

/// Returns `None` if there is no such file.
pub(crate) fn handle(world: &World, request: &Request) -> Option<Reply> {
    let (path, file) = request.path.strip_prefix('/')?.split_once(".git/")?;
    let Some(job) = job_token(request).and_then(|token| world.jobs.running_with(&token)) else {
        return Some(
            Reply::text(401, "HTTP Basic: Access denied").header("www-authenticate", "Basic realm=\"GitLab\""),
        );
    };
    let project = world.namespaces.project_at(path).map(|it| it.key.id()).filter(|id| *id == job.project)?;
    Some(Reply::file(world.storage.repositories.get(&project)?.files.get(file)?.clone()))
}

fn job_token(request: &Request) -> Option<String> {
    let login = BASE64_STANDARD.decode(request.header("authorization")?.strip_prefix("Basic ")?).ok()?;
    Some(str::from_utf8(&login).ok()?.strip_prefix("gitlab-ci-token:")?.into())
}
