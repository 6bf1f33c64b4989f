//! What tests do to a simulator's groups, projects, members, variables and tokens.

use serde_json::Value;

use crate::wire::Request;
use crate::{OwnedToken, Owner, Sim, rest};

/// Teams.
impl Sim {
    /// Sends a REST request as the administrator, and returns the reply's body or its status and text.
    ///
    /// `target` is what follows `/api/v4`, and a null `body` is none. The request is not logged, delayed or faulted,
    /// and it reads the primary database.
    pub fn call(&self, method: &str, target: &str, body: Value) -> anyhow::Result<Value> {
        let request = Request::local(method.parse()?, target, &body, self.site());
        let world = &mut self.state().world;
        let reads = std::mem::replace(&mut world.load_balancer.reads, crate::ReplicaReads::Fresh);
        let reply = rest::handle(world, request.path.trim_start_matches("/api/v4/"), &request);
        world.load_balancer.reads = reads;
        let text = String::from_utf8_lossy(&reply.body);
        anyhow::ensure!(reply.status < 300, "{method} {target}: {} {text}", reply.status);
        Ok(if text.is_empty() { Value::Null } else { serde_json::from_str(&text)? })
    }

    /// Gives the server a Premium licence, or takes it away. It has none by default.
    pub fn set_licensed(&self, licensed: bool) {
        self.state().world.settings.licensed = licensed;
    }

    /// The full path of every group, oldest first, including those that are marked for deletion.
    pub fn groups(&self) -> Vec<String> {
        let state = self.state();
        let groups = state.world.namespaces.all().filter(|namespace| matches!(namespace.key, Owner::Group(_)));
        groups.map(|group| group.full_path.clone()).collect()
    }

    /// Renames or transfers a group, with all that it contains.
    pub fn move_group(&self, id: u64, path: impl AsRef<str>) {
        self.state().world.namespaces.transfer(Owner::Group(id), path.as_ref());
    }

    /// Gives a project's ID to a new project at `path`, as a server that was restored from a backup can.
    pub fn reuse_project_id(&self, id: u64, path: impl AsRef<str>) {
        let world = &mut self.state().world;
        world.delete_namespace(Owner::Project(id));
        world.namespaces.place_project(id, path.as_ref());
    }

    /// Removes every group and project that is marked for deletion, as GitLab does when the delay is over.
    pub fn remove_marked(&self) {
        let world = &mut self.state().world;
        let marked = world.namespaces.all().filter(|it| it.marked_for_deletion_on.is_some());
        marked.map(|it| it.key).collect::<Vec<_>>().into_iter().for_each(|key| world.delete_namespace(key));
    }

    /// The value of a variable, even a hidden one. No owner means the instance.
    pub fn variable(&self, owner: Option<Owner>, key: &str, scope: &str) -> Option<String> {
        let state = self.state();
        let mut all = state.world.variables.read().of(owner).iter();
        all.find(|it| it.key == key && it.environment_scope == scope)?.value.clone()
    }

    /// Every access token and deploy token that was ever made, oldest first.
    pub fn owned_tokens(&self) -> Vec<OwnedToken> {
        self.state().world.owned_tokens.clone()
    }

    /// Those of the [`owned_tokens`](Self::owned_tokens) that work now.
    pub fn live_tokens(&self) -> Vec<OwnedToken> {
        let world = &self.state().world;
        world.owned_tokens.iter().filter(|token| token.is_active(world.now())).cloned().collect()
    }
}
