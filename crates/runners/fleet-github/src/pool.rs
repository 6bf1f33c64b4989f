//! One fleet's scale set.

use std::{
    collections::BTreeSet,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::{Context, Result, anyhow, bail};
use egress::Proxy;
use fleet::{Blueprint, Data, Fleet, Keys, Leftover, Listener, Pool, RUNNER, Release, Vacated, async_trait};
use longeron_core::wire::{Record, StringMap, keys};
use longeron_kube::internal::text::describe;
use runners_api_types::status;
use serde_json::{Map, Value, json};
use tokio::time::Instant;

use crate::{
    Shared,
    client::{Exception, ScaleSet},
    connection::{Connection, Inputs},
    lifecycle::{self, Ending, Wanted},
    listener::SessionHolder,
    pod::{CA, JIT_CONFIG, PROXY, Pod, WORK_FOLDER},
};

/// How long a scale set is taken to be as it was, while nothing suggests otherwise.
const TRUSTED_FOR: Duration = Duration::from_secs(300);
const OUTDATED: (i64, &str) =
    (7, "runs a version that GitHub no longer accepts: give the container runner a newer image");

pub(crate) struct ScaleSetPool {
    shared: Arc<Shared>,
    /// Or why there is none.
    connection: Result<Connection, String>,
    /// The scale set as last seen, and on which server.
    set: Option<(String, ScaleSet)>,
    /// What the planner was last content with, and when.
    settled: Option<(Question, Instant)>,
    in_doubt: Arc<AtomicBool>,
    /// Where the members are registered, which an edit of the config URL does not change.
    home: Option<String>,
}

/// All that the planner's answer depends on in the cluster.
#[derive(PartialEq)]
struct Question(String, Wanted, StringMap, Option<Record>);

impl ScaleSetPool {
    pub(crate) fn new(shared: Arc<Shared>) -> Self {
        Self {
            shared,
            connection: Err("not connected".into()),
            set: None,
            settled: None,
            in_doubt: Arc::default(),
            home: None,
        }
    }

    fn connection(&self) -> Result<&Connection> {
        self.connection.as_ref().map_err(|why| anyhow!(why.clone()))
    }

    fn set(&self) -> Result<&ScaleSet> {
        let server = &self.connection()?.client.target.url;
        self.set.as_ref().filter(|(known, _)| known == server).map(|(_, set)| set).context("there is no scale set yet")
    }

    fn question(&self, fleet: &Fleet<'_>) -> Result<Question> {
        let (version, annotations) = (self.connection()?.version.clone(), fleet.meta().annotations.clone());
        Ok(Question(version, wanted(fleet), annotations, fleet.status.external.clone()))
    }

    async fn plan(&self, fleet: &mut Fleet<'_>) -> Ending {
        let client = self.connection.as_ref().map(|it| &it.client).map_err(String::as_str);
        let recorded = fleet.status.external.as_ref().and_then(|record| record.name.clone());
        let asked = fleet.meta().annotation(keys::EXTERNAL_NAME);
        let is_import = asked.is_some_and(|asked| Some(asked) != recorded.as_deref());
        let _turn = if is_import { Some(self.shared.importing.lock().await) } else { None };
        let mut ending = lifecycle::run(fleet, client, &wanted(fleet)).await;
        if is_import && let Err(error) = fleet.save().await {
            (ending.set, ending.waiting) = (None, Err(error));
        }
        ending
    }

    /// Verifies the scale set. While GitHub cannot say, the one last seen goes on serving.
    async fn settle(&mut self, fleet: &mut Fleet<'_>) -> Result<()> {
        self.settled = None;
        let Ending { set, is_vacant, waiting } = self.plan(fleet).await;
        if set.is_some() || is_vacant {
            self.set = Some(self.connection()?.client.target.url.clone()).zip(set);
        }
        let shown = self.show(fleet).await;
        match (waiting.and_then(|waiting| shown.map(|()| waiting)), self.set().is_ok()) {
            (Ok(None), _) => self.settled = Some((self.question(fleet)?, Instant::now())),
            (Ok(Some(_)), true) => fleet.come_back(),
            (Ok(Some(why)), false) => return Err(anyhow!(why)),
            (Err(error), true) => fleet.complain(error),
            (Err(error), false) => return Err(error),
        }
        Ok(())
    }

    /// Keeps the fleet's labels, annotations and status saying what it owns.
    async fn show(&self, fleet: &mut Fleet<'_>) -> Result<()> {
        let Ok(set) = self.set() else { return Ok(()) };
        let group = set.runner_group_name.clone().unwrap_or_default();
        fleet.status.scale_set =
            Some(status::ScaleSet { id: set.id, name: set.name.clone(), runner_group: group.clone() });
        let annotations = [
            ("longeron.dev/scale-set-id", Some(set.id.to_string())),
            ("longeron.dev/scale-set-name", Some(set.name.clone())),
            ("longeron.dev/runner-group", Some(group)),
        ];
        let labels = changes(&fleet.meta().labels, self.connection()?.client.target.labels());
        let annotations = changes(&fleet.meta().annotations, annotations);
        if !labels.is_empty() || !annotations.is_empty() {
            fleet.edit(json!({"labels": labels, "annotations": annotations})).await?;
        }
        Ok(())
    }

    fn files(&self) -> Result<Data> {
        let Connection { roots, proxy, .. } = self.connection()?;
        let proxy = proxy.as_ref().and_then(Proxy::for_pods);
        let files = [(CA, roots.pem().map(Into::into)), (PROXY, proxy.map(Proxy::address))];
        Ok(files.into_iter().filter_map(|(key, value)| Some((key.into(), value?))).collect())
    }
}

fn wanted(fleet: &Fleet<'_>) -> Wanted {
    let spec = fleet.spec.github.as_ref();
    Wanted {
        name: spec.and_then(|it| it.runner_scale_set_name.clone()).unwrap_or_else(|| fleet.meta().name.clone()),
        group: spec.and_then(|it| it.runner_group.clone()),
        labels: spec.and_then(|it| it.labels.clone()).unwrap_or_default(),
    }
}

/// The template's container for the agent. The init containers run its image.
fn given_runner<'a>(fleet: &'a Fleet<'_>) -> Option<&'a Value> {
    fleet.template_field("containers")?.as_array()?.iter().find(|it| it["name"] == RUNNER)
}

fn changes(current: &StringMap, wanted: [(&str, Option<String>); 3]) -> Map<String, Value> {
    let changed = wanted.into_iter().filter(|(key, value)| current.get(key) != value.as_deref());
    changed.map(|(key, value)| (key.into(), value.into())).collect()
}

#[async_trait]
impl Pool for ScaleSetPool {
    async fn connect(&mut self, fleet: &mut Fleet<'_>) -> Result<()> {
        let spec = fleet.spec.github.clone().context("spec.github is missing")?;
        self.home = fleet.status.external.as_ref().and_then(|record| record.server.clone());
        let connected = async {
            let inputs = Inputs::read(fleet, &spec).await?;
            let connection =
                Connection::new(&spec, &inputs, &self.shared.flags.default, self.connection.as_ref().ok()).await?;
            anyhow::Ok((inputs, connection))
        }
        .await;
        let (inputs, connection) = connected.inspect_err(|error| self.connection = Err(describe(error, None)))?;
        self.connection = Ok(connection);
        fleet.hold(&inputs.objects()).await
    }

    async fn ensure(&mut self, fleet: &mut Fleet<'_>) -> Result<Blueprint> {
        let question = self.question(fleet)?;
        let is_settled =
            self.settled.as_ref().is_some_and(|(asked, at)| *asked == question && at.elapsed() < TRUSTED_FOR);
        match self.in_doubt.swap(false, Relaxed) || !is_settled {
            true => self.settle(fleet).await?,
            false => self.show(fleet).await?,
        }
        let Connection { roots, proxy, .. } = self.connection()?;
        let given_runner = given_runner(fleet).cloned().unwrap_or_default();
        let pod = Pod {
            image: given_runner["image"].as_str().unwrap_or(&self.shared.flags.github_runner_image).into(),
            given_runner,
            docker: fleet.spec.docker,
            has_ca: roots.pem().is_some(),
            no_proxy: proxy.as_ref().and_then(Proxy::for_pods).map(|proxy| proxy.bypass().for_jobs()),
        };
        Ok(Blueprint {
            settings: format!("{:?}", self.files()?),
            pod: Box::new(move |secret| pod.spec(secret)),
            rules: None,
            one_job: true,
            reports_jobs: true,
            fatal_exit: Some(OUTDATED),
            hindrance: None,
        })
    }

    fn keys(&self) -> Option<Keys> {
        Some(Keys {
            identity: format!("{} {}", self.connection().ok()?.client.target.url, self.set().ok()?.id),
            credential: String::new(),
        })
    }

    fn is_vacant(&self) -> bool {
        self.set.is_none()
    }

    fn listener(&self, fleet: &Fleet<'_>) -> Result<Option<Box<dyn Listener>>> {
        let Connection { client, version, .. } = self.connection()?.clone();
        let leftover = fleet.status.listener.as_ref().and_then(|it| it.session_id.clone());
        let (set, in_doubt, retry) = (self.set()?.id, self.in_doubt.clone(), fleet.retry());
        Ok(Some(Box::new(SessionHolder { client, version, set, leftover, in_doubt, retry })))
    }

    async fn enroll(&self, seat: &str) -> Result<Option<Data>> {
        let mut data = self.files()?;
        match self.connection()?.client.jit_config(self.set()?.id, seat, WORK_FOLDER).await {
            Ok(config) => data.insert(JIT_CONFIG.into(), config),
            Err(error) if error.is(Exception::AgentExists) => return Ok(None),
            Err(error) => {
                self.in_doubt.fetch_or(error.is(Exception::RunnerScaleSetNotFound), Relaxed);
                return Err(error.into());
            }
        };
        Ok(Some(data))
    }

    async fn agents_after_restore(&self, fleet: &Fleet<'_>) -> Result<BTreeSet<String>> {
        // A fleet that is deleted before its first reconcile has not looked its scale set up. Only its own seats count.
        let saved =
            || fleet.meta().annotation(keys::EXTERNAL_NAME)?.parse().ok().filter(|_| fleet.meta().is_deleting());
        let set = self.set().ok().map(|set| set.id).or_else(saved);
        let Some(set) = set.filter(|_| fleet.is_restored()) else { return Ok(BTreeSet::new()) };
        let runners = self.connection()?.client.runners_in(set).await?;
        Ok(runners.into_iter().map(|runner| runner.name).filter(|name| fleet.could_be_seat(name)).collect())
    }

    /// GitHub itself removes a busy one when its job ends.
    async fn remove(&self, fleet: &Fleet<'_>, leftover: &Leftover) -> Result<()> {
        self.release(fleet, leftover.agent()).await.map(drop)
    }

    async fn release(&self, _fleet: &Fleet<'_>, seat: &str) -> Result<Release> {
        let client = &self.connection()?.client;
        // Anywhere else, a busy runner would seem to be gone.
        if let Some(home) = self.home.as_ref().filter(|home| **home != client.target.url) {
            bail!("the pods are registered at {home}: set spec.github.configUrl back to that");
        }
        for runner in client.runners_named(seat).await? {
            match client.remove_runner(&runner).await {
                Err(error) if error.is(Exception::JobStillRunning) => return Ok(Release::Busy),
                removed => removed?,
            }
        }
        Ok(Release::Done)
    }

    async fn teardown(&mut self, fleet: &mut Fleet<'_>, _: &Vacated) -> Result<Option<String>> {
        let session = fleet.status.listener.as_ref().and_then(|it| it.session_id.as_deref());
        if let (Some(session), Some(set), Ok(connection)) = (session, &fleet.status.scale_set, &self.connection) {
            // It goes with the scale set in any case, so this is a courtesy.
            _ = connection.client.close_session(set.id, session).await;
            fleet.status.listener = None;
        }
        self.plan(fleet).await.waiting
    }
}
