//! The tree of groups and projects.

use std::collections::{BTreeMap, HashMap};

use chrono::NaiveDate;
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
    pub(crate) name: String,
    pub(crate) parent: Option<Owner>,
    pub(crate) marked_for_deletion_on: Option<NaiveDate>,
}

impl Namespace {
    /// The last part of the path serves as the name too.
    fn new(key: Owner, full_path: &str, parent: Option<Owner>) -> Self {
        let name = last_part(full_path).into();
        Self { key, full_path: full_path.into(), name, parent, marked_for_deletion_on: None }
    }

    pub(crate) fn path(&self) -> &str {
        last_part(&self.full_path)
    }

    pub(crate) fn full_name(&self) -> String {
        let groups = self.full_path.strip_suffix(self.path()).unwrap_or_default();
        groups.replace('/', " / ") + &self.name
    }

    pub(crate) fn web_url(&self, site: &str) -> String {
        match self.key {
            Owner::Group(_) => format!("{site}/groups/{}", self.full_path),
            Owner::Project(_) => format!("{site}/{}", self.full_path),
        }
    }
}

fn last_part(full_path: &str) -> &str {
    full_path.rsplit('/').next().unwrap_or_default()
}

#[derive(Default)]
pub(crate) struct Namespaces {
    all: BTreeMap<Owner, Namespace>,
    /// Paths are keyed in lower case, as GitLab ignores case in them.
    group_paths: HashMap<String, u64>,
    /// Former paths stay, and lead to the project that left them.
    project_paths: HashMap<String, u64>,
    groups_created: u64,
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
    pub(crate) fn self_and_ancestors(&self, key: Owner) -> impl Iterator<Item = Owner> {
        std::iter::successors(self.get(key), |child| self.get(child.parent?)).map(|namespace| namespace.key)
    }

    pub(crate) fn contains(&self, outer: Owner, inner: Owner) -> bool {
        self.self_and_ancestors(inner).any(|key| key == outer)
    }

    pub(crate) fn add_group(&mut self, path: &str) -> u64 {
        if let Some(group) = self.group_at(path) {
            return group.key.id();
        }
        let parent = self.add_parent(path);
        self.groups_created += 1;
        let id = self.groups_created;
        self.group_paths.insert(path.to_lowercase(), id);
        self.all.insert(Owner::Group(id), Namespace::new(Owner::Group(id), path, parent));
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

    pub(crate) fn set_name(&mut self, key: Owner, name: String) {
        if let Some(namespace) = self.all.get_mut(&key) {
            namespace.name = name;
        }
    }

    /// Renames the project, which frees its path (`app/services/projects/mark_for_deletion_service.rb`).
    pub(crate) fn mark_for_deletion(&mut self, id: u64, today: NaiveDate) {
        let Some(project) = self.all.get_mut(&Owner::Project(id)) else { return };
        let suffix = format!("-deletion_scheduled-{id}");
        project.name += &suffix;
        project.full_path += &suffix;
        project.marked_for_deletion_on = Some(today);
        self.project_paths.insert(project.full_path.to_lowercase(), id);
    }

    /// Deletes a group or project and all that it contains, and returns what was deleted.
    pub(super) fn delete(&mut self, key: Owner) -> Vec<Owner> {
        let deleted: Vec<_> = self.all.keys().copied().filter(|inner| self.contains(key, *inner)).collect();
        self.all.retain(|key, _| !deleted.contains(key));
        deleted
    }

    fn place_project(&mut self, id: u64, path: &str) {
        let parent = self.add_parent(path);
        self.project_paths.insert(path.to_lowercase(), id);
        self.all.insert(Owner::Project(id), Namespace::new(Owner::Project(id), path, parent));
    }

    fn add_parent(&mut self, path: &str) -> Option<Owner> {
        path.rsplit_once('/').map(|(parent, _)| Owner::Group(self.add_group(parent)))
    }
}
