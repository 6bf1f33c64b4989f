//! The tree of groups and projects.

use std::collections::{BTreeMap, HashMap};

use chrono::{DateTime, NaiveDate, SubsecRound, Utc};
use serde::Serialize;
use serde_json::{Map, Value};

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
    pub(crate) created_at: DateTime<Utc>,
    /// The settings that differ from their defaults, under their names in replies.
    pub(crate) settings: Map<String, Value>,
    pub(crate) push_rule: Option<Map<String, Value>>,
    /// The role and the last day of each group that this group is shared with.
    pub(crate) shares: BTreeMap<u64, (u8, Option<NaiveDate>)>,
}

impl Namespace {
    /// The last part of the path serves as the name too.
    fn new(key: Owner, full_path: &str, parent: Option<Owner>) -> Self {
        let name = last_part(full_path).into();
        Self {
            key,
            full_path: full_path.into(),
            name,
            parent,
            marked_for_deletion_on: None,
            created_at: Utc::now().trunc_subsecs(3),
            settings: Map::new(),
            push_rule: None,
            shares: BTreeMap::new(),
        }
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

    pub(crate) fn get_mut(&mut self, key: Owner) -> Option<&mut Namespace> {
        self.all.get_mut(&key)
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &Namespace> {
        self.all.values()
    }

    pub(crate) fn group_at(&self, path: &str) -> Option<&Namespace> {
        let group = self.get(Owner::Group(*self.group_paths.get(&path.to_lowercase())?))?;
        group.full_path.eq_ignore_ascii_case(path).then_some(group)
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

    /// Adds a project that belongs to a user, and so has no parent group.
    pub(crate) fn add_personal_project(&mut self, path: &str) -> u64 {
        self.projects_created += 1;
        let key = Owner::Project(self.projects_created);
        self.project_paths.insert(path.to_lowercase(), key.id());
        self.all.insert(key, Namespace::new(key, path, None));
        key.id()
    }

    /// Renames or transfers a group or a project, whose name follows its path.
    pub(crate) fn transfer(&mut self, key: Owner, path: &str) {
        let parent = self.add_parent(path);
        self.set_path(key, path);
        if let Some(moved) = self.all.get_mut(&key) {
            (moved.parent, moved.name) = (parent, last_part(path).into());
        }
    }

    /// Changes the whole path of a group or a project, and of all that it contains.
    pub(crate) fn set_path(&mut self, key: Owner, path: &str) {
        let Some(old) = self.get(key).map(|it| it.full_path.len()) else { return };
        for inner in self.all.keys().copied().filter(|inner| self.contains(key, *inner)).collect::<Vec<_>>() {
            let Some(namespace) = self.all.get_mut(&inner) else { continue };
            namespace.full_path.replace_range(..old, path);
            let paths = if matches!(inner, Owner::Group(_)) { &mut self.group_paths } else { &mut self.project_paths };
            paths.insert(namespace.full_path.to_lowercase(), inner.id());
        }
    }

    /// A suffix frees the path (`app/services/projects/mark_for_deletion_service.rb`, and the same for groups).
    pub(crate) fn mark_for_deletion(&mut self, key: Owner, today: NaiveDate, suffix: Option<&str>) {
        let Some(marked) = self.all.get_mut(&key) else { return };
        let suffix = suffix.map(|word| format!("-{word}-{}", key.id())).unwrap_or_default();
        marked.name += &suffix;
        marked.marked_for_deletion_on = Some(today);
        let path = format!("{}{suffix}", marked.full_path);
        self.set_path(key, &path);
    }

    /// Deletes a group or project and all that it contains, and returns what was deleted.
    pub(super) fn delete(&mut self, key: Owner) -> Vec<Owner> {
        let deleted: Vec<_> = self.all.keys().copied().filter(|inner| self.contains(key, *inner)).collect();
        self.all.retain(|key, _| !deleted.contains(key));
        deleted
    }

    pub(crate) fn place_project(&mut self, id: u64, path: &str) {
        let parent = self.add_parent(path);
        self.project_paths.insert(path.to_lowercase(), id);
        self.all.insert(Owner::Project(id), Namespace::new(Owner::Project(id), path, parent));
    }

    fn add_parent(&mut self, path: &str) -> Option<Owner> {
        path.rsplit_once('/').map(|(parent, _)| Owner::Group(self.add_group(parent)))
    }
}
