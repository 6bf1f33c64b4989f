//! The back end, and its pool for one fleet's runner.

use std::{
    collections::BTreeSet,
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::{Context, Result, anyhow, ensure};
use fleet::{
    Agents, Backend, Data, Fleet, JobObjects, JobPod, Leftover, Listener, Login, PodTemplate, Pool, Removal, Rules,
    async_trait, pod::is_read_only,
};
use gitlab_client::{Client, Credential, Options, Proxy, Reason, Roots, Server, TokenKind};
use longeron::{Connect, prometheus_client::registry::Registry};
use longeron_kube::internal::flags::{address, domain, duration};
use runners_api_types::fleet::FleetSpec;

use crate::{
    agents::SystemIds,
    cache_inputs::{CacheInputs, text_data},
    config::{CA, Config, FILE, GCS_FILE, Parts, SYSTEM_ID},
    hints::{Hints, TokenDigest},
    listener::Poller,
    pod::{self, PROXY, Pod},
    source::{self, Provider, Registration},
    webhook,
};

const PAUSED: (&str, &str) =
    ("RunnerPaused", "GitLab gives a paused runner no jobs: set the Runner's spec.forProvider.paused to false");

const NO_TOKEN: &str =
    "with no token the agent cannot create jobs' pods: remove spec.template.spec.automountServiceAccountToken";
const NO_WEBHOOK: &str = "the controller takes no job events: set the chart's gitlab.webhook.enabled, or remove \
                          spec.gitlab.webhookSecretRef";

/// The flags of the GitLab back end.
#[derive(Clone, Debug, clap::Args)]
#[command(about = None, long_about = None)]
pub struct GitLabFlags {
    /// The domain that provider-gitlab serves its API groups under
    #[arg(long, value_name = "DOMAIN", default_value = "crossplane.io", value_parser = domain)]
    pub gitlab_api_domain: String,
    /// The agent's image, where a fleet's template gives none
    #[arg(long, value_name = "IMAGE", default_value = "gitlab/gitlab-runner:v19.3.0")]
    gitlab_runner_image: String,
    /// How often an AutoscalingRunnerSet asks GitLab for pending jobs
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = duration)]
    gitlab_poll: Duration,
    /// Where to take GitLab's job events: HOST:PORT, :PORT, or 0 for nowhere
    // The path keeps clap from taking `Option` to mean that the flag has no default.
    #[arg(long, value_name = "ADDRESS", default_value = "0", value_parser = address)]
    gitlab_webhook_bind_address: std::option::Option<SocketAddr>,
}

struct Shared {
    flags: GitLabFlags,
    /// Makes the clients that sign in as a user, and keeps a request budget for each credential.
    users: gitlab_config::GitLab,
    /// Makes those that sign in with a runner's token.
    agents: gitlab_client::Clients,
    hints: Arc<Hints>,
}

/// The [`Backend`].
pub struct GitLab(Arc<Shared>);

impl GitLab {
    /// The back end with these flags.
    pub fn new(flags: GitLabFlags) -> Self {
        let (users, agents, hints) = Default::default();
        Self(Arc::new(Shared { flags, users, agents, hints }))
    }

    /// Binds the webhook's address, if there is one, and returns its server.
    ///
    /// # Errors
    ///
    /// If the address cannot be bound.
    pub fn webhook(&self) -> Result<Option<impl Future<Output = std::io::Result<()>> + use<>>> {
        let Some(address) = self.0.flags.gitlab_webhook_bind_address else { return Ok(None) };
        let why = || format!("cannot take job events on {address}: give --gitlab-webhook-bind-address another address");
        Ok(Some(webhook::serve(webhook::bind(address).with_context(why)?, self.0.hints.clone())))
    }
}

impl Backend for GitLab {
    fn pool(&self, spec: &FleetSpec) -> Option<Box<dyn Pool>> {
        let (shared, system_ids) = (spec.gitlab.as_ref().map(|_| self.0.clone())?, SystemIds::default());
        Some(Box::new(Runner {
            shared,
            system_ids,
            registration: None,
            connection: None,
            files: None,
            webhook_token: None,
        }))
    }

    fn register_metrics(&self, registry: &mut Registry) {
        self.0.users.register_metrics(registry);
    }
}

struct Runner {
    shared: Arc<Shared>,
    system_ids: SystemIds,
    /// The last registration that could be read. It is still used to clean up after pods once the Runner has gone.
    registration: Option<Registration>,
    connection: Option<Connection>,
    /// The config and the other files of new replicas.
    files: Option<(Config, Data)>,
    webhook_token: Option<TokenDigest>,
}

/// How GitLab is reached, by us and by the pods.
struct Connection {
    version: String,
    options: Options,
    /// The provider config's own client, or why a fleet cannot have it.
    client: Result<Client, String>,
    /// The proxy, less any login that is not the tenant's.
    for_pods: Option<Proxy>,
    /// Whether GitLab has ever refused to list managers to this credential, and whether it has ever listed them.
    was_denied: AtomicBool,
    has_listed: AtomicBool,
}

impl Connection {
    async fn new(shared: &Shared, provider: Provider) -> Result<Self> {
        let options = gitlab_config::network::options(&provider.spec, &provider.inputs)?;
        let client = match provider.no_credential {
            Some(why) => Err(why),
            None => Ok(shared.users.connect(&provider.spec, &provider.inputs).await?),
        };
        let for_pods = match provider.spec.proxy.filter(|_| !provider.is_own) {
            Some(proxy) => Some(Proxy::parse(&proxy.url, &proxy.no_proxy.unwrap_or_default())?),
            None => options.proxy.clone(),
        };
        let (was_denied, has_listed) = Default::default();
        Ok(Self { version: provider.version, options, client, for_pods, was_denied, has_listed })
    }
}

impl Runner {
    fn connected(&self) -> Result<(&Registration, &Connection)> {
        self.registration.as_ref().zip(self.connection.as_ref()).context("the runner has not been read")
    }

    /// The secret token of the fleet's webhook, if it has one that can work.
    async fn read_webhook_token(&self, fleet: &mut Fleet<'_>) -> Result<Option<TokenDigest>> {
        let Some(secret) = fleet.spec.gitlab.as_ref().and_then(|it| it.agent.webhook_secret_ref.clone()) else {
            return Ok(None);
        };
        if self.shared.flags.gitlab_webhook_bind_address.is_none() {
            fleet.report_ignored(NO_WEBHOOK);
            return Ok(None);
        }
        let why = || format!("cannot use the Secret {} of spec.gitlab.webhookSecretRef", secret.name);
        let data = text_data(fleet, "Secret", &secret.name, None).await.with_context(why)?;
        let token =
            data.get("token").filter(|it| !it.trim().is_empty()).context("it has no token").with_context(why)?;
        Ok(Some(TokenDigest::of(token.as_bytes())))
    }

    /// A client that signs in with a runner's token.
    fn agent_client(&self, server: &Server, options: &Options, token: &str) -> Result<Client> {
        self.shared.agents.connect(server.clone(), Credential::new(TokenKind::Personal, token)?, options)
    }

    /// A client for each token that may be able to delete the record of the pod whose Secret has `data`.
    fn clients_for(&self, data: &Data) -> Result<Vec<Client>> {
        let Some(text) = data.get(FILE) else {
            // The pod has outlived its Secret, or the replica never had a pod.
            let Ok((known, connection)) = self.connected() else { return Ok(Vec::new()) };
            return Ok(vec![self.agent_client(&known.server, &connection.options, &known.token)?]);
        };
        let config = Config::parse(text).context("the config in a pod's Secret cannot be read")?;
        let server = Server::parse(config.setting("url"))?;
        let mut tokens = vec![config.setting("token")];
        let mut options = Options::default();
        match self.connected().ok().filter(|(known, _)| known.server == server) {
            Some((known, connection)) => {
                options = connection.options.clone();
                tokens.splice(..0, (config.runner_id() == Some(known.id)).then_some(known.token.as_str()));
            }
            None => options.roots = data.get(CA).map(Roots::from_pem).transpose()?.unwrap_or_default(),
        }
        tokens.dedup();
        tokens.into_iter().map(|token| self.agent_client(&server, &options, token)).collect()
    }
}

/// Deletes a manager's record with the first client whose token still works. Returns false if none does.
async fn unregister(clients: Vec<Client>, system_id: String) -> Result<bool> {
    for client in clients {
        match client.unregister_manager(&system_id).await {
            Err(error) if error.reason() == Reason::Denied => {}
            result => {
                return result.map(|()| true).map_err(anyhow::Error::from).context("cannot remove a manager's record");
            }
        }
    }
    Ok(false)
}

#[async_trait]
impl Pool for Runner {
    async fn connect(&mut self, fleet: &mut Fleet<'_>) -> Result<()> {
        self.system_ids = SystemIds::of(fleet.first_uid());
        let reference = &fleet.spec.gitlab.as_ref().context("spec.gitlab is missing")?.runner_ref;
        let domain = &self.shared.flags.gitlab_api_domain;
        let (registration, config) = source::runner(fleet, domain, reference).await?;
        // Kept even if the config cannot be read, since the pods need the token in any case.
        let server = &self.registration.insert(registration).server;
        let provider = source::provider(fleet, domain, config.as_ref(), server).await?;
        if self.connection.as_ref().is_none_or(|connection| connection.version != provider.version) {
            self.connection = Some(Connection::new(&self.shared, provider).await?);
        }
        Ok(())
    }

    async fn ensure(&mut self, fleet: &mut Fleet<'_>) -> Result<PodTemplate> {
        let webhook_token = self.read_webhook_token(fleet).await;
        self.webhook_token = webhook_token.map_err(|error| fleet.record_error(error)).ok().flatten();
        let (Registration { id, server, maximum_timeout, is_paused, .. }, connection) = self.connected()?;
        let (ca, proxy) = (connection.options.roots.pem(), connection.for_pods.as_ref().and_then(Proxy::for_pods));
        let (cache, image) = (CacheInputs::read(fleet).await?, &self.shared.flags.gitlab_runner_image);
        let agent = &fleet.spec.gitlab.as_ref().context("spec.gitlab is missing")?.agent;
        let (one_job, restricted_jobs) = (fleet.is_autoscaled(), agent.restricted_jobs == Some(true));
        let (config, mut ignored) = Config::new(&Parts {
            given: agent.config.as_deref().unwrap_or_default(),
            namespace: fleet.namespace(),
            fleet: &fleet.meta().name,
            url: server.as_str(),
            runner_id: *id,
            image: fleet.template_runner().and_then(|it| it["image"].as_str()).unwrap_or(image),
            has_ca: ca.is_some(),
            docker: fleet.spec.docker,
            restricted_jobs,
            one_job,
            environment: proxy.map(|proxy| for_jobs(proxy, fleet.spec.docker)).unwrap_or_default(),
            cache: cache.variables,
        })?;
        let makes_pods = config.runs_jobs_in(fleet.namespace());
        let files = [(CA, ca.map(Into::into)), (PROXY, proxy.map(Proxy::address)), (GCS_FILE, cache.gcs_file)];
        let mut files: Data = files.into_iter().filter_map(|(key, value)| Some((key.into(), value?))).collect();
        let job_objects = match config.budgets_job_pods() {
            true => JobObjects::KubernetesExecutorWithBudgets,
            false => JobObjects::KubernetesExecutor,
        };
        files.extend(makes_pods.then(|| job_objects.entry()));
        // Only a warning, since users may have bound a Role of their own to the fleet's ServiceAccount.
        if let Some(key) = config.beyond_role(fleet.namespace()).filter(|_| !fleet.has_user_account()) {
            let fix = "bind a Role that has them to the fleet's ServiceAccount";
            fleet
                .warn(format!("runners.{key} in spec.gitlab.config needs rights that the fleet's Role lacks: {fix}"))
                .await;
        }
        let is = |field, value: bool| fleet.template_field(field).is_some_and(|it| *it == value);
        ignored.extend(
            (makes_pods && is("automountServiceAccountToken", false) && fleet.template_field("volumes").is_none())
                .then(|| NO_TOKEN.into()),
        );
        let pod = Pod {
            image: image.clone(),
            single: one_job.then(|| config.setting("name").into()),
            maximum_timeout: *maximum_timeout,
            no_proxy: proxy.map(|proxy| proxy.bypass().entries().collect()),
            is_process_one: !is("shareProcessNamespace", true) && !is("hostPID", true),
            needs_tmp: fleet.template_runner().is_some_and(is_read_only),
            variables: if one_job { config.variables() } else { Vec::new() },
        };
        let fix = match (fleet.spec.docker, restricted_jobs) {
            (true, _) => "turn spec.docker off, or use a namespace that allows privileged pods",
            (_, true) => "remove from spec.gitlab.config what the standard forbids",
            _ => "set spec.gitlab.restrictedJobs, and remove from spec.gitlab.config what the standard forbids",
        };
        let template = PodTemplate {
            settings: format!("{} {files:?}", config.render("")),
            rules: Rules::Exactly(pod::rules(config.budgets_job_pods())),
            one_job,
            not_ready: is_paused.then_some(PAUSED),
            job_pod: config.job_pod(fleet.namespace()).map(|spec| JobPod { spec, fix }),
            ..PodTemplate::new(move |secret| serde_json::json!(pod.spec(secret)))
        };
        fleet.status.runner_id = Some(*id);
        ignored.into_iter().for_each(|why| fleet.report_ignored(why));
        self.files = Some((config, files));
        Ok(template)
    }

    fn login(&self) -> Option<Login> {
        let Registration { id, server, token, .. } = self.registration.as_ref()?;
        Some(Login { identity: format!("{server} {id}"), credential: token.clone() })
    }

    fn lists_agents(&self) -> bool {
        let may_list = |it: &Connection| it.has_listed.load(Relaxed) || !it.was_denied.load(Relaxed);
        self.connection.as_ref().is_some_and(|it| it.client.is_ok() && may_list(it))
    }

    fn listener(&self, fleet: &Fleet<'_>) -> Result<Option<Box<dyn Listener>>> {
        if !fleet.is_autoscaled() {
            return Ok(None);
        }
        let (registration, connection) = self.connected()?;
        let client = connection.client.clone().map_err(|why| anyhow!("{why}: keep the credential in a Secret"))?;
        let (runner, system_ids, poll) = (registration.id, self.system_ids.clone(), self.shared.flags.gitlab_poll);
        let (version, hints, webhook_token) =
            (connection.version.clone(), self.shared.hints.clone(), self.webhook_token);
        Ok(Some(Box::new(Poller { client, version, runner, system_ids, poll, hints, webhook_token })))
    }

    fn agent(&self, registration: &str) -> String {
        self.system_ids.system_id(registration)
    }

    async fn agents(&self) -> Result<Option<Agents>> {
        let (Registration { id, .. }, connection) = self.connected()?;
        let Ok(client) = &connection.client else { return Ok(None) };
        let managers = match client.managers(*id).await {
            // If this credential has never been allowed to list managers, do without the list. Retry any other failure.
            Err(error)
                if matches!(error.reason(), Reason::Denied | Reason::RunnerNotShown | Reason::InsufficientScope)
                    && !connection.has_listed.load(Relaxed) =>
            {
                connection.was_denied.store(true, Relaxed);
                return Ok(None);
            }
            managers => managers.map_err(anyhow::Error::from).context("cannot list the runner's managers")?,
        };
        connection.has_listed.store(true, Relaxed);
        Ok(Some(self.system_ids.agents(&managers)))
    }

    async fn agents_after_restore(&self, fleet: &Fleet<'_>) -> Result<BTreeSet<String>> {
        let agents = if fleet.is_restored() { self.agents().await? } else { None };
        Ok(agents.into_iter().flat_map(|agents| agents.listed).collect())
    }

    /// Deleting a manager's record does not end its job.
    fn remove(&self, leftover: &Leftover) -> Result<Removal> {
        let (Registration { server, token, .. }, connection) = self.connected()?;
        let is_removed =
            unregister(vec![self.agent_client(server, &connection.options, token)?], leftover.agent().into());
        Ok(Box::pin(async move {
            ensure!(
                is_removed.await?,
                "cannot remove a manager's record: GitLab refuses the token in the Runner's Secret"
            );
            Ok(())
        }))
    }

    async fn register(&self, pod: &str, name: &str) -> Result<Option<Data>> {
        let ((registration, _), files) = (self.connected()?, self.files.clone());
        let (config, mut data) = files.context("there is no config")?;
        data.extend([
            (FILE.into(), config.for_pod(pod).render(&registration.token)),
            (SYSTEM_ID.into(), self.agent(name)),
        ]);
        Ok(Some(data))
    }

    fn update_token(&self, mut data: Data) -> Result<Data> {
        let config = Config::parse(data.get(FILE).context("an old pod's Secret has no config")?)?;
        data.insert(FILE.into(), config.render(&self.login().context("the runner has not been read")?.credential));
        Ok(data)
    }

    /// Deletes the manager's record, which needs the runner's current token. If no token works, either the runner has
    /// gone with its records, or the next [`agents`](Self::agents) finds the record as a leftover.
    fn clean_up(&self, registration: &str, data: &Data) -> Option<Removal> {
        let (clients, system_id) = (self.clients_for(data), self.agent(registration));
        Some(Box::pin(async move { unregister(clients?, system_id).await.map(drop) }))
    }
}

/// The proxy variables for jobs, in both cases, since tools differ in which they read.
fn for_jobs(proxy: &Proxy, docker: bool) -> Vec<String> {
    let direct = proxy.bypass().for_jobs() + if docker { ",docker" } else { "" };
    let variables = [("http_proxy", proxy.address()), ("https_proxy", proxy.address()), ("no_proxy", direct)];
    variables.iter().flat_map(|(name, it)| [format!("{name}={it}"), format!("{}={it}", name.to_uppercase())]).collect()
}
