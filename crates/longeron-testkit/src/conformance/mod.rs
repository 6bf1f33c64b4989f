//! Checks that a provider survives a fault at every write that it makes.
//!
//! A proxy stands before the API server, and another before the external service. The suite records the writes of a
//! clean run of each [`Story`], then runs the story again for each write and each way for it to go wrong:
//!
//! - it is refused;
//! - it is committed, and the reply is lost;
//! - the provider is killed just before it, or just after;
//! - it stalls just before or just after, while a second provider starts and works on the same objects;
//! - if it goes to the external service, it is answered with 504 and lands later.
//!
//! Each story also runs with watch events delayed, with watches cut, with watches expired, and with two providers
//! throughout. Every run must end as the clean one did, with one external thing and details that work. No secret may
//! show in logs, Events or the object, and the provider must then stop writing.
//!
//! ```no_run
//! use std::process::Command;
//!
//! use longeron_testkit::conformance::{Service, Suite};
//!
//! # async fn example<Buckets: Service>(start_buckets: impl AsyncFn() -> anyhow::Result<Buckets>) -> anyhow::Result<()> {
//! let report = Suite::new(|| Command::new("provider-storage")).run(start_buckets).await?;
//! println!("{report}");
//! # Ok(())
//! # }
//! ```

mod lane;
mod outcome;
mod proxy;
mod run;
mod trial;

use std::{collections::BTreeMap, fmt, process::Command, sync::Mutex, time::Duration};

use anyhow::{Context, Result};
use async_trait::async_trait;
use futures::future::try_join_all;
use serde_json::Value;

use self::{lane::Lane, trial::Trial};

/// Runs spend most of their time waiting, so several share even a small machine.
const LANES: usize = 4;

/// A fresh instance of the external service, and the objects that use it. Each run gets its own.
#[async_trait]
pub trait Service: Sync {
    /// Its `http://` address, with no path.
    fn url(&self) -> String;

    /// The provider config, and whatever else must exist before the resource.
    fn prerequisites(&self, site: &Site) -> Vec<Value>;

    /// The managed resource. Its connection Secret must be in the site's namespace.
    fn resource(&self, site: &Site) -> Value;

    /// A merge patch to the resource that calls for an update.
    fn edit(&self) -> Value;

    /// The settings of every external thing, without IDs, times or anything else that differs between runs.
    async fn things(&self) -> Result<Vec<Value>>;

    /// Deletes every external thing, behind the provider's back.
    async fn delete_things(&self) -> Result<()>;

    /// Fails unless these connection details work.
    async fn verify(&self, details: &BTreeMap<String, Vec<u8>>) -> Result<()>;

    /// Text that must never be shown: the credential, and each token or the prefix that all tokens have.
    fn secrets(&self) -> Vec<String>;

    /// Whether a request may change something.
    fn is_write(method: &str, _path: &str) -> bool {
        !matches!(method, "GET" | "HEAD")
    }
}

/// Where one run's objects go.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Site {
    /// The provider's `--api-domain`.
    pub domain: String,
    /// A namespace of the run's own.
    pub namespace: String,
    /// The address at which the provider must reach the service.
    pub url: String,
}

/// Something that happens to a managed resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Story {
    /// It is applied.
    Create,
    /// Its spec is [edited](Service::edit).
    Update,
    /// A new token is asked for. Leave this out for a kind that has none.
    Rotate,
    /// The external thing is deleted from outside.
    Recreate,
    /// It is deleted.
    Delete,
}

/// What a passing suite checked.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Report {
    /// Each story, and the writes of its clean run.
    pub writes: Vec<(Story, Vec<String>)>,
    /// Runs with a fault at one write.
    pub fault_points: usize,
    /// Runs with troubled watches or two providers.
    pub other_runs: usize,
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (story, writes) in &self.writes {
            writeln!(f, "{story:?}: {}", writes.join(", "))?;
        }
        write!(f, "{} fault points and {} other runs passed", self.fault_points, self.other_runs)
    }
}

/// The suite for one provider binary.
#[must_use]
pub struct Suite {
    command: Box<dyn Fn() -> Command + Send + Sync>,
    stories: Vec<Story>,
    patience: Duration,
}

impl Suite {
    /// `command` runs a binary built on `longeron::Provider::main`. The suite adds flags that shorten its waits.
    pub fn new(command: impl Fn() -> Command + Send + Sync + 'static) -> Self {
        let stories = vec![Story::Create, Story::Update, Story::Rotate, Story::Recreate, Story::Delete];
        Self { command: Box::new(command), stories, patience: Duration::from_secs(60) }
    }

    /// Runs only these stories.
    pub fn stories(self, stories: &[Story]) -> Self {
        Self { stories: stories.into(), ..self }
    }

    /// How long a run may take to end well. The default is a minute.
    pub fn patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    /// Runs the suite on the [shared cluster](crate::Cluster::shared).
    ///
    /// # Errors
    ///
    /// At the first run that fails, with its fault, what was wrong, its writes and the end of the provider's log.
    pub async fn run<S: Service>(&self, start: impl AsyncFn() -> Result<S>) -> Result<Report> {
        let mut lanes = vec![Lane::open(self).await?];
        let mut recordings = Vec::new();
        for &story in &self.stories {
            let recording = run::record(&lanes[0], &start().await?, story).await;
            recordings.push(recording.with_context(|| format!("{story:?} fails with no fault"))?);
        }
        let trials = recordings.iter().flat_map(|clean| Trial::all(&clean.writes).map(move |trial| (clean, trial)));
        let trials: Vec<_> = trials.collect();
        lanes.extend(try_join_all((1..LANES).map(|_| Lane::open(self))).await?);
        let waiting = Mutex::new(trials.iter());
        try_join_all(lanes.iter().map(async |lane| {
            while let Some((clean, trial)) = waiting.lock().ok().and_then(|mut waiting| waiting.next()) {
                let result = run::rerun(lane, &start, clean, trial).await;
                result.with_context(|| format!("{:?} fails when {trial}", clean.story))?;
            }
            anyhow::Ok(())
        }))
        .await?;
        let fault_points = trials.iter().filter(|(_, trial)| matches!(trial, Trial::Fault(..))).count();
        let writes = recordings.iter().map(|it| (it.story, it.writes.iter().map(ToString::to_string).collect()));
        Ok(Report { writes: writes.collect(), fault_points, other_runs: trials.len() - fault_points })
    }
}
