//! The tree of groups and projects.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;

/// A group or a project, by ID.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Owner {
    /// A group.
    Group(u64),
    /// A project.
    Project(u64),
}

impl Owner {
    pub(crate) fn id(self) -> u64 {
        let (Self::Group(id) | Self::Project(id)) = self;
        id
    }
}

/// A group or a project.
pub(crate) struct Namespace {
    pub(crate) key: Owner,
    pub(crate) full_path: String,
    pub(crate) parent: Option<Owner>,
}

impl Namespace {
    /// The last part of the path, which serves as the name too.
    pub(crate) fn name(&self) -> &str {
        self.full_path.rsplit('/').next().unwrap_or_default()
    }

    pub(crate) fn full_name(&self) -> String {
        self.full_path.replace('/', " / ")
    }

    pub(crate) fn web_url(&self, site: &str) -> String {
        match self.key {
            Owner::Group(_) => format!("{site}/groups/{}", self.full_path),
            Owner::Project(_) => format!("{site}/{}", self.full_path),
        }
    }
}

#[derive(Default)]
pub(crate) struct Namespaces {
    all: BTreeMap<Owner, Namespace>,
    /// Paths are keyed in lower case, as GitLab ignores case in them.
    group_paths: HashMap<String, u64>,
    /// Former paths stay, and lead to the project that left them.
    project_paths: HashMap<String, u64>,
    projects_created: u64,
}

impl Namespaces {
    pub(crate) fn get(&self, key: Owner) -> Option<&Namespace> {
        self.all.get(&key)
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &Namespace> {
        self.all.values()
    }

    pub(crate) fn group_at(&self, path: &str) -> Option<&Namespace> {
        self.get(Owner::Group(*self.group_paths.get(&path.to_lowercase())?))
    }

    pub(crate) fn project_at(&self, path: &str) -> Option<&Namespace> {
        self.project_ever_at(path).filter(|project| project.full_path.eq_ignore_ascii_case(path))
    }

    pub(crate) fn project_ever_at(&self, path: &str) -> Option<&Namespace> {
        self.get(Owner::Project(*self.project_paths.get(&path.to_lowercase())?))
    }

    /// The group or project itself, then each group above it.
    pub(crate) fn lineage(&self, key: Owner) -> impl Iterator<Item = Owner> {
        std::iter::successors(self.get(key), |child| self.get(child.parent?)).map(|namespace| namespace.key)
    }

    pub(crate) fn contains(&self, outer: Owner, inner: Owner) -> bool {
        self.lineage(inner).any(|key| key == outer)
    }

    pub(crate) fn add_group(&mut self, path: &str) -> u64 {
        if let Some(group) = self.group_at(path) {
            return group.key.id();
        }
        let parent = self.add_parent(path);
        let id = self.group_paths.len() as u64 + 1;
        self.group_paths.insert(path.to_lowercase(), id);
        self.all.insert(Owner::Group(id), Namespace { key: Owner::Group(id), full_path: path.into(), parent });
        id
    }

    pub(crate) fn add_project(&mut self, path: &str) -> u64 {
        if let Some(project) = self.project_at(path) {
            return project.key.id();
        }
        self.projects_created += 1;
        self.place_project(self.projects_created, path);
        self.projects_created
    }

    pub(crate) fn move_project(&mut self, id: u64, path: &str) {
        if self.all.contains_key(&Owner::Project(id)) {
            self.place_project(id, path);
        }
    }

    pub(super) fn delete_project(&mut self, id: u64) {
        self.all.remove(&Owner::Project(id));
    }

    fn place_project(&mut self, id: u64, path: &str) {
        let parent = self.add_parent(path);
        self.project_paths.insert(path.to_lowercase(), id);
        self.all.insert(Owner::Project(id), Namespace { key: Owner::Project(id), full_path: path.into(), parent });
    }

    fn add_parent(&mut self, path: &str) -> Option<Owner> {
        path.rsplit_once('/').map(|(parent, _)| Owner::Group(self.add_group(parent)))
    }
}
