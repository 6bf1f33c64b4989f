//! What the server and the [`Sim`](crate::Sim) handle share.

use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};

use crate::Profile;
use crate::fault::Faults;
use crate::log::Log;
use crate::throttle::Throttle;
use crate::wire::Site;
use crate::world::World;

pub(crate) struct Shared {
    pub(crate) site: Site,
    pub(crate) profile: Profile,
    state: Mutex<State>,
}

/// Everything that changes. One lock makes each request a transaction.
pub(crate) struct State {
    pub(crate) world: World,
    pub(crate) faults: Faults,
    pub(crate) log: Log,
    pub(crate) throttle: Option<Throttle>,
    pub(crate) latency: Duration,
}

impl Shared {
    pub(crate) fn new(site: Site, profile: Profile, latency: Duration) -> Self {
        let profile = Profile { sub_path: site.has_sub_path(), ..profile };
        let world = World::seeded(site.url(), &profile);
        let state = State { world, faults: Faults::default(), log: Log::default(), throttle: None, latency };
        Self { site, profile, state: Mutex::new(state) }
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }
}
