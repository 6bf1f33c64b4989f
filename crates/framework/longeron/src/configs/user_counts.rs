//! Finds the number of users that a config's status should show, which in a share includes other shares' objects.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;
use tracing::debug;

use crate::{config_key::ConfigKey, context::Context, family::ConfigKind};

pub(super) struct UserCounts {
    shared: Arc<Context>,
    /// How many users this share had when it last wrote each config's total, or `None` while a count is due.
    counted: Mutex<HashMap<ConfigKey, Option<usize>>>,
}

/// What to do with `status.users`.
#[derive(Clone, Copy)]
pub(super) enum Count {
    Set(usize),
    /// Leave it. Each share counts again when its own users change.
    Keep,
    /// Leave it for this long, so that a burst of changes costs few lists.
    Later(Duration),
}

impl UserCounts {
    pub(super) fn new(shared: &Arc<Context>) -> Self {
        Self { shared: shared.clone(), counted: Mutex::default() }
    }

    /// Whether every user of the config would be in this share.
    fn sees_all(&self, config: &ConfigKey) -> bool {
        let share = &self.shared.options.share;
        share.is_whole() || (share.selector().is_empty() && config.kind != ConfigKind::Cluster)
    }

    /// Whether the status may still count users of this share.
    pub(super) fn may_include_own(&self, config: &ConfigKey) -> bool {
        self.counted.lock().get(config).is_some_and(|own| *own != Some(0))
    }

    /// `own` is how many users this share has.
    pub(super) async fn count(&self, config: &ConfigKey, own: usize) -> Count {
        let Some(others) = self.shared.other_shares.as_ref().filter(|_| !self.sees_all(config)) else {
            return Count::Set(own);
        };
        if self.counted.lock().get(config) == Some(&Some(own)) {
            return Count::Keep;
        }
        self.counted.lock().insert(config.clone(), None);
        if let Some(pause) = others.tallies.pause(config) {
            return Count::Later(pause);
        }
        match others.tallies.users(config, Instant::now()).await {
            Ok(total) => Count::Set(total),
            Err(error) if error.is_forbidden() => {
                self.record(config, own);
                Count::Keep
            }
            Err(error) => {
                debug!(%config, %error, "Cannot count the users");
                Count::Later(self.shared.options.poll)
            }
        }
    }

    /// Notes that the status has a total which includes `own` users of this share.
    pub(super) fn record(&self, config: &ConfigKey, own: usize) {
        if !self.sees_all(config) {
            self.counted.lock().insert(config.clone(), Some(own));
        }
    }

    pub(super) fn forget(&self, config: &ConfigKey) {
        self.counted.lock().remove(config);
    }
}
