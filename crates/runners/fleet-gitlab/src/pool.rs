//! The back end, and its pool for one fleet's runner.

use std::{
    collections::BTreeSet,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::{Context, Result, anyhow, ensure};
use fleet::{Agents, Backend, Data, Fleet, Leftover, Listener, Login, PodTemplate, Pool, Removal, async_trait};
use gitlab_client::{Client, Credential, Options, Proxy, Reason, Roots, Server, TokenKind};
use longeron::{Connect, prometheus_client::registry::Registry};
use longeron_kube::internal::flags::{domain, duration};
use runners_api_types::fleet::FleetSpec;

use crate::{
    agents::SystemIds,
    config::{CA, Config, FILE, Parts, SYSTEM_ID},
    listener::Poller,
    pod::{self, PROXY, Pod},
    source::{self, Provider, Registration},
};

const PAUSED: (&str, &str) =
    ("RunnerPaused", "GitLab gives a paused runner no jobs: set the Runner's spec.forProvider.paused to false");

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
}

struct Shared {
    flags: GitLabFlags,
    /// Makes the clients that sign in as a user, and keeps a request budget for each credential.
    users: gitlab_config::GitLab,
    /// Makes those that sign in with a runner's token.
    agents: gitlab_client::Clients,
}

/// The [`Backend`].
pub struct GitLab(Arc<Shared>);

impl GitLab {
    /// The back end with these flags.
    pub fn new(flags: GitLabFlags) -> Self {
        Self(Arc::new(Shared { flags, users: Default::default(), agents: Default::default() }))
    }
}

impl Backend for GitLab {
    fn pool(&self, spec: &FleetSpec) -> Option<Box<dyn Pool>> {
        let (shared, system_ids) = (spec.gitlab.as_ref().map(|_| self.0.clone())?, SystemIds::default());
        Some(Box::new(Runner { shared, system_ids, registration: None, connection: None, files: None }))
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
        let (Registration { id, server, maximum_timeout, is_paused, .. }, connection) = self.connected()?;
        let (ca, proxy) = (connection.options.roots.pem(), connection.for_pods.as_ref().and_then(Proxy::for_pods));
        let config = Config::new(Parts {
            given: fleet.spec.gitlab.as_ref().and_then(|it| it.config.as_deref()).unwrap_or_default(),
            namespace: fleet.namespace(),
            fleet: &fleet.meta().name,
            url: server.as_str(),
            runner_id: *id,
            has_ca: ca.is_some(),
            docker: fleet.spec.docker,
            environment: proxy.map(|proxy| for_jobs(proxy, fleet.spec.docker)).unwrap_or_default(),
        })?;
        let files = [(CA, ca.map(Into::into)), (PROXY, proxy.map(Proxy::address))];
        let files: Data = files.into_iter().filter_map(|(key, value)| Some((key.into(), value?))).collect();
        let shares = |field| fleet.template_field(field).is_some_and(|it| *it == true);
        let pod = Pod {
            image: self.shared.flags.gitlab_runner_image.clone(),
            single: fleet.is_autoscaled().then(|| config.setting("name").into()),
            maximum_timeout: *maximum_timeout,
            no_proxy: proxy.map(|proxy| proxy.bypass().entries().collect()),
            is_process_one: !shares("shareProcessNamespace") && !shares("hostPID"),
        };
        let template = PodTemplate {
            settings: format!("{} {files:?}", config.render("")),
            pod: Box::new(move |secret| serde_json::json!(pod.spec(secret))),
            rules: Some(pod::rules()),
            one_job: fleet.is_autoscaled(),
            reports_jobs: false,
            fatal_exit: None,
            not_ready: is_paused.then_some(PAUSED),
        };
        fleet.status.runner_id = Some(*id);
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
        Ok(Some(Box::new(Poller { client, version: connection.version.clone(), runner, system_ids, poll })))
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

    async fn register(&self, name: &str) -> Result<Option<Data>> {
        let ((registration, _), files) = (self.connected()?, self.files.clone());
        let (config, mut data) = files.context("there is no config")?;
        data.extend([(FILE.into(), config.render(&registration.token)), (SYSTEM_ID.into(), self.agent(name))]);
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
