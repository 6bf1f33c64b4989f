//! The settings that create and update both take.

use crate::wire::{Params, Sent};
use crate::world::{AccessLevel, Runner, tags};

const UPDATABLE: [&str; 9] = [
    "description",
    "active",
    "paused",
    "tag_list",
    "run_untagged",
    "locked",
    "access_level",
    "maximum_timeout",
    "maintenance_note",
];

pub(super) struct Changes {
    description: Sent<String>,
    maintenance_note: Sent<String>,
    paused: Sent<bool>,
    locked: Sent<bool>,
    run_untagged: Sent<bool>,
    tags: Sent<Vec<String>>,
    access_level: Sent<AccessLevel>,
    maximum_timeout: Sent<i32>,
}

impl Changes {
    /// Create drops blank text, which then reads back as null.
    pub(super) fn for_create(params: &mut Params) -> Self {
        let mut changes = Self::read(params);
        for text in [&mut changes.description, &mut changes.maintenance_note] {
            text.take_if(|text| text.as_ref().is_some_and(|text| text.trim().is_empty()));
        }
        changes
    }

    pub(super) fn for_update(params: &mut Params) -> Self {
        let mut changes = Self::read(params);
        if let Some(Some(active)) = params.boolean("active") {
            changes.paused = Some(Some(!active));
        }
        changes.refuse_nulls(params);
        if !UPDATABLE.iter().any(|name| params.has(name)) {
            params.add_error(format!("{} are missing, at least one parameter must be provided", UPDATABLE.join(", ")));
        }
        if params.has("active") && params.has("paused") {
            params.add_error("active, paused are mutually exclusive");
        }
        changes
    }

    fn read(params: &mut Params) -> Self {
        Self {
            description: params.string("description"),
            maintenance_note: params.string("maintenance_note"),
            paused: params.boolean("paused"),
            locked: params.boolean("locked"),
            run_untagged: params.boolean("run_untagged"),
            tags: params.list("tag_list"),
            access_level: params.choice("access_level", &AccessLevel::choices()),
            maximum_timeout: params.integer("maximum_timeout"),
        }
    }

    /// GitLab forbids these nulls without saying what it does with them, so a client must not come to rely on any.
    fn refuse_nulls(&self, params: &mut Params) {
        let nulls = [
            ("locked", self.locked == Some(None)),
            ("run_untagged", self.run_untagged == Some(None)),
            ("access_level", self.access_level == Some(None)),
        ];
        for (name, _) in nulls.into_iter().filter(|(_, null)| *null) {
            params.add_error(format!("{name} is invalid"));
        }
    }

    pub(super) fn sets_tags(&self) -> bool {
        self.tags.is_some()
    }

    pub(super) fn apply(self, runner: &mut Runner) {
        // A negative timeout breaks the same rule as zero.
        let timeout = self.maximum_timeout.map(|sent| sent.map(|seconds| u64::try_from(seconds).unwrap_or(0)));
        set(&mut runner.maximum_timeout, timeout);
        set(&mut runner.description, self.description);
        set(&mut runner.maintenance_note, self.maintenance_note);
        set(&mut runner.paused, self.paused.map(Option::unwrap_or_default));
        set(&mut runner.locked, self.locked.flatten());
        set(&mut runner.run_untagged, self.run_untagged.flatten());
        set(&mut runner.tags, self.tags.map(|sent| tags::normalise(&sent.unwrap_or_default())));
        set(&mut runner.access_level, self.access_level.flatten());
    }
}

fn set<T>(field: &mut T, value: Option<T>) {
    if let Some(value) = value {
        *field = value;
    }
}
