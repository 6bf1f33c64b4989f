//! The back end, and its pool for one fleet's scale set.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::{Context, Result, anyhow, bail};
use egress::Proxy;
use fleet::{
    Backend, Data, Drained, Fleet, JobObjects, Leftover, Listener, Login, PodTemplate, Pool, Release, Removal, Rules,
    async_trait,
};
use longeron_core::{
    ErrorClass,
    wire::{Record, StringMap, keys},
};
use longeron_kube::internal::{cluster::Metadata, text::describe};
use runners_api_types::{fleet::FleetSpec, status};
use tokio::time::Instant;

use crate::{
    client::{Client, Exception, ScaleSet, ScaleSets, Session},
    connection::{Connection, Inputs},
    credential::DefaultCredential,
    labels,
    lifecycle::{self, Reconciled, Wanted},
    listener::SessionListener,
    pod::{Containers, JIT_CONFIG, PROXY, Pod, WORK_FOLDER, check_work_volume, hook_rules},
    roots::CA,
};

/// How long a verified scale set is not read again, unless an error suggests that it has changed.
const RECHECK_AFTER: Duration = Duration::from_secs(300);
const OUTDATED: (i64, &str) =
    (7, "runs a version that GitHub no longer accepts: give the container runner a newer image");

/// The flags of the GitHub back end.
#[derive(Clone, clap::Args)]
#[command(about = None, long_about = None)]
pub struct GitHubFlags {
    /// The agent's image, where a fleet's template gives none. With the tag latest, fleets follow the runner's releases
    #[arg(long, value_name = "IMAGE", default_value = "ghcr.io/actions/actions-runner:latest")]
    github_runner_image: String,
    #[command(flatten)]
    default: DefaultCredential,
}

struct Shared {
    flags: GitHubFlags,
    /// Locked during an import, from reading the scale set until status records it, so that two fleets cannot take one.
    importing: tokio::sync::Mutex<()>,
}

/// The [`Backend`].
pub struct GitHub(Arc<Shared>);

impl GitHub {
    /// The back end with these flags. A default credential that is wrong fails the fleets that use it, and no more.
    pub fn new(flags: GitHubFlags) -> Self {
        Self(Arc::new(Shared { flags, importing: Default::default() }))
    }
}

impl Backend for GitHub {
    fn pool(&self, spec: &FleetSpec) -> Option<Box<dyn Pool>> {
        spec.github.as_ref()?;
        Some(Box::new(ScaleSetPool {
            shared: self.0.clone(),
            connection: Err("not connected".into()),
            set: None,
            verified: None,
            needs_check: Arc::default(),
            registered_at: None,
            refused_labels: None,
            has_hooks: false,
        }))
    }
}

struct ScaleSetPool {
    shared: Arc<Shared>,
    /// The connection, or why there is none.
    connection: Result<Connection, String>,
    /// The scale set as last seen, and on which server.
    set: Option<(String, ScaleSet)>,
    /// The inputs with which the planner last found nothing to do, and when.
    verified: Option<(PlannerInputs, Instant)>,
    needs_check: Arc<AtomicBool>,
    /// Where the replicas are registered, which an edit of the config URL does not change.
    registered_at: Option<String>,
    /// A scale set's ID, and labels that GitHub would not give it. They are not asked for again.
    refused_labels: Option<(u64, Vec<String>)>,
    /// Whether new pods run their jobs through the container hooks.
    has_hooks: bool,
}

/// All that the planner's answer depends on in the cluster.
#[derive(PartialEq)]
struct PlannerInputs(String, Wanted, StringMap, Option<Record>);

impl ScaleSetPool {
    fn connection(&self) -> Result<&Connection> {
        self.connection.as_ref().map_err(|why| anyhow!(why.clone()))
    }

    /// The client, if it is for the server where the replicas are registered. On any other, a busy runner would seem
    /// to be gone.
    fn client_for_runners(&self) -> Result<&Client> {
        let client = &self.connection()?.client;
        if let Some(url) = self.registered_at.as_ref().filter(|url| **url != client.target.url) {
            bail!("the pods are registered at {url}: set spec.github.configUrl back to that");
        }
        Ok(client)
    }

    fn set(&self) -> Result<&ScaleSet> {
        let server = &self.connection()?.client.target.url;
        self.set.as_ref().filter(|(known, _)| known == server).map(|(_, set)| set).context("there is no scale set yet")
    }

    fn planner_inputs(&self, fleet: &Fleet<'_>) -> Result<PlannerInputs> {
        let (version, annotations) = (self.connection()?.version.clone(), fleet.meta().annotations.clone());
        Ok(PlannerInputs(version, wanted(fleet), annotations, fleet.status.external.clone()))
    }

    async fn plan(&self, fleet: &mut Fleet<'_>) -> Reconciled {
        let client = self.connection.as_ref().map(|it| &it.client).map_err(String::as_str);
        let recorded = fleet.status.external.as_ref().and_then(|record| record.name.clone());
        let asked = fleet.meta().annotation(keys::EXTERNAL_NAME);
        let is_import = asked.is_some_and(|asked| Some(asked) != recorded.as_deref());
        let _guard = if is_import { Some(self.shared.importing.lock().await) } else { None };
        let mut reconciled = lifecycle::run(fleet, client, &wanted(fleet)).await;
        if is_import && let Err(error) = fleet.save().await {
            (reconciled.set, reconciled.waiting) = (None, Err(error));
        }
        reconciled
    }

    /// Verifies the scale set. While GitHub cannot be reached, the last one seen stays in use.
    async fn verify(&mut self, fleet: &mut Fleet<'_>) -> Result<()> {
        self.verified = None;
        let Reconciled { set, is_gone, waiting } = self.plan(fleet).await;
        if set.is_some() || is_gone {
            self.set = Some(self.connection()?.client.target.url.clone()).zip(set);
        }
        let shown = self.record_scale_set(fleet).await;
        match (waiting.and_then(|waiting| shown.map(|()| waiting)), self.set().is_ok()) {
            (Ok(None), _) => self.verified = Some((self.planner_inputs(fleet)?, Instant::now())),
            (Ok(Some(_)), true) => fleet.requeue(),
            (Ok(Some(why)), false) => return Err(anyhow!(why)),
            (Err(error), true) => fleet.record_error(error),
            (Err(error), false) => return Err(error),
        }
        Ok(())
    }

    /// Gives the scale set the labels that the spec asks for, or else reports how they differ.
    ///
    /// Only a reconcile that has just read the scale set `may_ask`, so a failing request delays few pods.
    async fn sync_labels(&mut self, fleet: &mut Fleet<'_>, may_ask: bool) -> Result<()> {
        let (Wanted { name, labels: given, .. }, id) = (wanted(fleet), self.set()?.id);
        let labels_of = |set: &ScaleSet| set.labels().map(Into::into).collect::<Vec<String>>();
        let wanted = labels::wanted(&name, given.as_deref(), &labels_of(self.set()?));
        let mut difference = labels::difference(&wanted, &labels_of(self.set()?));
        if may_ask && difference.is_some() && self.refused_labels != Some((id, wanted.clone())) {
            let client = self.connection()?.client.clone();
            match ScaleSets(&client).set_labels(id, &wanted).await {
                Err(error) if !matches!(error.status, Some(400 | 422)) => return Err(error.into()),
                _ => {}
            }
            let set = ScaleSets(&client).set(id).await?.context("the scale set has gone")?;
            difference = labels::difference(&wanted, &labels_of(&set));
            (self.set, self.refused_labels) =
                (Some((client.target.url, set)), difference.as_ref().map(|_| (id, wanted)));
        }
        if let Some(difference) = difference {
            fleet.report_ignored(format!(
                "GitHub has not applied spec.github.labels, and the scale set {difference}: create another fleet with \
                 these labels. On GitHub Enterprise Server before 3.21, first allow custom labels"
            ));
        }
        Ok(())
    }

    /// Records the scale set in the fleet's labels, annotations and status.
    async fn record_scale_set(&self, fleet: &mut Fleet<'_>) -> Result<()> {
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
            fleet.edit(Metadata { labels, annotations, ..Metadata::default() }).await?;
        }
        Ok(())
    }

    fn files(&self) -> Result<Data> {
        let Connection { roots, proxy, .. } = self.connection()?;
        let proxy = proxy.as_ref().and_then(Proxy::for_pods);
        let files = [(CA, roots.pem().map(Into::into)), (PROXY, proxy.map(Proxy::address))];
        let files = files.into_iter().filter_map(|(key, value)| Some((key.into(), value?)));
        Ok(files.chain(self.has_hooks.then(|| JobObjects::ContainerHooks.entry())).collect())
    }
}

/// Removes the runners of this name, unless one has a job.
async fn unregister(client: &Client, name: &str) -> Result<Release> {
    for runner in ScaleSets(client).runners_named(name).await? {
        match ScaleSets(client).remove_runner(&runner).await {
            Err(error) if error.is(Exception::JobStillRunning) => return Ok(Release::Busy),
            removed => removed?,
        }
    }
    Ok(Release::Done)
}

fn wanted(fleet: &Fleet<'_>) -> Wanted {
    let spec = fleet.spec.github.as_ref();
    Wanted {
        name: spec.and_then(|it| it.runner_scale_set_name.clone()).unwrap_or_else(|| fleet.meta().name.clone()),
        group: spec.and_then(|it| it.runner_group.clone()),
        labels: spec.and_then(|it| it.labels.clone()),
    }
}

fn containers(fleet: &Fleet<'_>) -> Containers {
    let lists = ["containers", "initContainers"].into_iter().filter_map(|list| fleet.template_field(list)?.as_array());
    match fleet.spec.github.as_ref().filter(|it| it.container_mode.is_some()) {
        Some(spec) => Containers::Pods(spec.work_volume_claim.clone()),
        None if !fleet.spec.docker => Containers::Nowhere,
        None if lists.flatten().any(|it| it["name"] == "dind") => Containers::GivenDocker,
        None => Containers::Docker,
    }
}

fn changes(current: &StringMap, wanted: [(&str, Option<String>); 3]) -> BTreeMap<String, Option<String>> {
    let changed = wanted.into_iter().filter(|(key, value)| current.get(key) != value.as_deref());
    changed.map(|(key, value)| (key.into(), value)).collect()
}

#[async_trait]
impl Pool for ScaleSetPool {
    async fn connect(&mut self, fleet: &mut Fleet<'_>) -> Result<()> {
        let spec = fleet.spec.github.clone().context("spec.github is missing")?;
        self.registered_at = fleet.status.external.as_ref().and_then(|record| record.server.clone());
        let inputs =
            Inputs::read(fleet, &spec).await.inspect_err(|error| self.connection = Err(describe(error, None)))?;
        let (default, known) = (&self.shared.flags.default, self.connection.as_ref().ok());
        let new = Connection::new(&spec, &inputs, default, fleet.retry(), known).await;
        self.connection = Ok(new.inspect_err(|error| self.connection = Err(describe(error, None)))?);
        fleet.mark_in_use(&inputs.objects()).await
    }

    async fn ensure(&mut self, fleet: &mut Fleet<'_>) -> Result<PodTemplate> {
        let planner_inputs = self.planner_inputs(fleet)?;
        let is_verified =
            self.verified.as_ref().is_some_and(|(asked, at)| *asked == planner_inputs && at.elapsed() < RECHECK_AFTER);
        let must_verify = self.needs_check.swap(false, Relaxed) || !is_verified;
        match must_verify {
            true => self.verify(fleet).await?,
            false => self.record_scale_set(fleet).await?,
        }
        // A scale set that could not be verified may not be as it was last seen.
        if self.verified.is_some()
            && let Err(error) = self.sync_labels(fleet, must_verify).await
        {
            fleet.record_error(error);
        }
        let (containers, given_runner) = (containers(fleet), fleet.template_runner().cloned().unwrap_or_default());
        self.has_hooks = matches!(containers, Containers::Pods(_));
        if self.has_hooks {
            let volumes = fleet.template_field("volumes").cloned().unwrap_or_default();
            check_work_volume(&given_runner, &volumes).map_err(|error| ErrorClass::Invalid.wrap(error))?;
        }
        let Connection { roots, proxy, .. } = self.connection()?;
        let image = given_runner["image"].as_str().unwrap_or(&self.shared.flags.github_runner_image).to_owned();
        // The kubelet pulls an image with this tag for each new pod, unless it is told otherwise.
        let follows_releases =
            image.ends_with(":latest") && given_runner["imagePullPolicy"].as_str().is_none_or(|it| it == "Always");
        let no_proxy = proxy.as_ref().and_then(Proxy::for_pods).map(|proxy| proxy.bypass().for_jobs());
        let pod = Pod { image, given_runner, containers, has_ca: roots.pem().is_some(), no_proxy };
        Ok(PodTemplate {
            settings: format!("{:?}", self.files()?),
            rules: Rules::ForJobObjects { rules: hook_rules(), are_needed: self.has_hooks },
            one_job: true,
            reports_jobs: true,
            fatal_exit: Some(OUTDATED),
            follows_releases,
            ..PodTemplate::new(move |secret| pod.spec(secret))
        })
    }

    fn login(&self) -> Option<Login> {
        let identity = format!("{} {}", self.connection().ok()?.client.target.url, self.set().ok()?.id);
        Some(Login { identity, credential: String::new() })
    }

    fn is_gone(&self) -> bool {
        self.set.is_none()
    }

    fn listener(&self, fleet: &Fleet<'_>) -> Result<Option<Box<dyn Listener>>> {
        let Connection { client, version, .. } = self.connection()?.clone();
        let leftover = fleet.status.listener.as_ref().and_then(|it| it.session_id.clone());
        let (set, needs_check, retry) = (self.set()?.id, self.needs_check.clone(), fleet.retry());
        Ok(Some(Box::new(SessionListener { client, version, set, leftover, needs_check, retry })))
    }

    async fn register(&self, _pod: &str, registration: &str) -> Result<Option<Data>> {
        let mut data = self.files()?;
        match ScaleSets(&self.connection()?.client).jit_config(self.set()?.id, registration, WORK_FOLDER).await {
            Ok(config) => data.insert(JIT_CONFIG.into(), config),
            Err(error) if error.is(Exception::AgentExists) => return Ok(None),
            Err(error) => {
                self.needs_check.fetch_or(error.is(Exception::RunnerScaleSetNotFound), Relaxed);
                return Err(error.into());
            }
        };
        Ok(Some(data))
    }

    async fn agents_after_restore(&self, fleet: &Fleet<'_>) -> Result<BTreeSet<String>> {
        // A fleet that is deleted before its first reconcile has not verified its scale set. So only names of the form
        // that this fleet registers are returned.
        let saved =
            || fleet.meta().annotation(keys::EXTERNAL_NAME)?.parse().ok().filter(|_| fleet.meta().is_deleting());
        let set = self.set().ok().map(|set| set.id).or_else(saved);
        let Some(set) = set.filter(|_| fleet.is_restored()) else { return Ok(BTreeSet::new()) };
        let runners = ScaleSets(&self.connection()?.client).runners_in(set).await?;
        Ok(runners.into_iter().map(|runner| runner.name).filter(|name| fleet.could_be_registration(name)).collect())
    }

    /// A busy runner is left alone. GitHub removes it when its job ends.
    fn remove(&self, leftover: &Leftover) -> Result<Removal> {
        let (client, name) = (self.client_for_runners()?.clone(), leftover.agent().to_owned());
        Ok(Box::pin(async move { unregister(&client, &name).await.map(drop) }))
    }

    async fn release(&self, _fleet: &Fleet<'_>, registration: &str) -> Result<Release> {
        unregister(self.client_for_runners()?, registration).await
    }

    async fn teardown(&mut self, fleet: &mut Fleet<'_>, _: &Drained) -> Result<Option<String>> {
        let session = fleet.status.listener.as_ref().and_then(|it| it.session_id.as_deref());
        if let (Some(session), Some(set), Ok(connection)) = (session, &fleet.status.scale_set, &self.connection) {
            // The session goes with the scale set in any case, so a failure here is ignored.
            _ = Session::close(&connection.client, set.id, session).await;
            fleet.status.listener = None;
        }
        self.plan(fleet).await.waiting
    }
}
