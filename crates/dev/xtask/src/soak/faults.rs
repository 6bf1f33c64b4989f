//! The faults that are injected into GitLab, and how many requests they hit.

use fastrand::Rng;
use sim_gitlab::{Fault, LoggedRequest, Sim};

use crate::soak::provider::SEARCH_WINDOW;

const CREATE: &str = "/api/v4/user/runners";
const RESET: &str = "/api/v4/runners/*/reset_authentication_token";

/// Writes are named one by one, or the far more frequent reads would use up every fault.
const ROUTES: [(&str, &str); 8] = [
    ("POST", CREATE),
    ("POST", RESET),
    ("PUT", "/api/v4/runners/*"),
    ("DELETE", "/api/v4/runners/*"),
    ("GET", "/api/v4/runners/*"),
    ("GET", "/api/v4/*/runners"),
    ("POST", "/api/graphql"),
    ("*", "*"),
];

/// Each fault has a status that the simulator never gives by itself here, so its request log tells which ones hit.
const STATUSES: [(u16, &str); 5] = [
    (503, "refused"),
    (502, "502 after a commit"),
    (504, "committed late"),
    (429, "throttled"),
    (0, "reply dropped or hung"),
];

pub(crate) fn random(rng: &mut Rng) -> Fault {
    let (method, path) = ROUTES[rng.usize(..ROUTES.len())];
    let fault = Fault::on(method, path).times(rng.u32(1..=2));
    match rng.u8(..7) {
        0 => fault.reply(503, "Service Unavailable"),
        1 => fault.commit_then_reply(502, "Bad Gateway"),
        2 => fault.commit_late(SEARCH_WINDOW.mul_f64(rng.f64() / 2.0), 504),
        3 => fault.reply(429, "Retry later").header("Retry-After", 1),
        4 => fault.commit_then_drop(),
        5 => fault.commit_then_hang(),
        _ => fault.hang(),
    }
}

/// The provider's requests, as GitLab saw them.
pub(crate) struct Traffic {
    /// How many requests each kind of fault caught.
    pub(crate) faults: Vec<(&'static str, usize)>,
    /// Creates that were answered with success.
    pub(crate) creates: usize,
    /// Token resets that were answered with success.
    pub(crate) resets: usize,
}

impl Traffic {
    pub(crate) fn of(gitlab: &Sim) -> Self {
        let requests = gitlab.requests();
        let count = |wanted: &dyn Fn(&LoggedRequest) -> bool| requests.iter().filter(|it| wanted(it)).count();
        let succeeded = |it: &LoggedRequest| it.method == "POST" && (200..300).contains(&it.status);
        Self {
            faults: STATUSES.iter().map(|&(status, name)| (name, count(&|it| it.status == status))).collect(),
            creates: count(&|it| succeeded(it) && it.path == CREATE),
            resets: count(&|it| succeeded(it) && it.path.ends_with("/reset_authentication_token")),
        }
    }

    pub(crate) fn faults_hit(&self) -> usize {
        self.faults.iter().map(|(_, count)| count).sum()
    }
}
