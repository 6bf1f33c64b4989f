//! A simulator with a user who owns a group, and ways to run the suite against it.

use std::{future::pending, time::Duration};

use egress::Roots;
use gitlab_contract::{Assumption, Config, Report, Suite, Token, assumptions};
use sim_gitlab::{GROUP_ID, Owner, PROJECT_ID, Profile, Role, Scope, Sim};

/// How long a run waits for a write to show, beyond the simulator's own lag.
const PATIENCE: Duration = Duration::from_millis(100);

pub(crate) struct World {
    pub(crate) sim: Sim,
    pub(crate) user: u64,
    pub(crate) token: String,
    pub(crate) max_lag: Duration,
    /// The ID of a runner that is not the suite's.
    bystander: u64,
}

impl World {
    pub(crate) async fn new(profile: &str) -> Self {
        Self::with(sim_gitlab::Config { profile: profile.parse::<Profile>().unwrap(), ..Default::default() }).await
    }

    pub(crate) async fn with(config: sim_gitlab::Config) -> Self {
        let max_lag = config.profile.replica_lag.unwrap_or_default() + PATIENCE;
        let sim = Sim::start_with(config).await.unwrap();
        let user = sim.add_user("owner");
        sim.grant(user, Owner::Group(GROUP_ID), Role::Owner);
        let (token, bystander) = (sim.add_token(user, &[Scope::Api]), sim.add_runner(Some(Owner::Project(PROJECT_ID))));
        Self { sim, user, token, max_lag, bystander: bystander.id }
    }

    pub(crate) async fn run(&self, assumptions: &[Assumption]) -> Report {
        let config = Config {
            address: self.sim.url().parse().unwrap(),
            token: Token::from_file_content(self.token.as_bytes()).unwrap(),
            group: "acme".into(),
            roots: Roots::default(),
            max_lag: self.max_lag,
        };
        Suite::new(&config).unwrap().run(assumptions, |_| {}, pending(), pending()).await
    }

    /// The IDs of the runners that the suite has made and not removed.
    pub(crate) fn scratch_runners(&self) -> Vec<u64> {
        self.sim.runners().iter().map(|runner| runner.id).filter(|id| *id != self.bystander).collect()
    }

    /// The paths of the projects that the suite has made and not removed.
    pub(crate) fn scratch_projects(&self) -> Vec<String> {
        self.sim.projects().into_iter().filter(|path| path != "acme/app").collect()
    }

    /// Checks that the simulator holds just what it held before the run.
    #[track_caller]
    pub(crate) fn assert_clean(&self) {
        assert_eq!((self.scratch_runners(), self.scratch_projects()), (vec![], vec![]));
        assert_eq!(self.sim.projects(), ["acme/app"]);
        assert_eq!(self.sim.groups(), ["acme"]);
        assert!(self.sim.runner(self.bystander).is_some());
    }
}

/// The assumptions with these names.
pub(crate) fn only(names: &[&str]) -> Vec<Assumption> {
    let chosen: Vec<_> = assumptions().into_iter().filter(|it| names.contains(&it.name.as_str())).collect();
    assert_eq!(chosen.len(), names.len(), "{names:?}");
    chosen
}

/// All that the command would print.
pub(crate) fn printed(report: &Report) -> String {
    report.outcomes.iter().map(|outcome| format!("{outcome}\n")).chain([report.to_string()]).collect()
}
