//! What `check` says about a config whose credential works.

use anyhow::Result;
use gitlab_api_types::ProviderConfigSpec;
use gitlab_client::{Client, Endpoint, Error, PathKind, Reason};
use longeron::Check;
use serde::{Deserialize, de::IgnoredAny};

/// The oldest version of GitLab that the provider supports.
const OLDEST: (u32, u32) = (17, 1);
const OWNER: u32 = 50;
const MAINTAINER: u32 = 40;
/// No runner has this ID. Asking for it shows whether GraphQL answers.
const NO_RUNNER: u64 = 0;

#[derive(Deserialize)]
struct User {
    username: String,
    #[serde(default)]
    bot: bool,
    #[serde(default)]
    is_admin: bool,
}

/// What the credential's user can do.
struct Role {
    user: User,
    acts_as_administrator: bool,
    owns_a_group: bool,
    maintains_a_project: bool,
}

pub(crate) async fn run(config: &ProviderConfigSpec, client: &Client) -> Result<Vec<Check>> {
    let is_oauth = config.credentials.method.as_deref() == Some("OAuthToken");
    let given = if is_oauth { None } else { client.scopes().await? };
    let role = match Role::read(client).await {
        Err(error) if error.reason() == Reason::InsufficientScope => None,
        role => Some(role?),
    };
    let has_graphql = client.runner_metadata(NO_RUNNER).await.is_some() || !client.lacks_graphql();

    let mut checks = network(config, client.server().as_str());
    checks.extend([version(client.version().await?), scopes(given.as_deref())]);
    match role {
        Some(role) => checks.extend(role.features()),
        None => {
            checks.push(Check::warning("The credential may not read its user's roles: to check them, add read_api."))
        }
    }
    checks.extend((!has_graphql).then(|| {
        Check::warning(
            "GraphQL refuses the credential, so each runner costs a request in each poll: add the scope read_api.",
        )
    }));
    Ok(checks)
}

fn network(config: &ProviderConfigSpec, address: &str) -> Vec<Check> {
    let tls = match (address.starts_with("https:"), config.insecure_skip_verify == Some(true), &config.ca_bundle) {
        (false, ..) => {
            Check::warning("The address is plain HTTP, so tokens travel in the clear: use https in baseURL.")
        }
        (_, true, _) => Check::warning("The certificate is not checked: remove insecureSkipVerify, and set caBundle."),
        (.., Some(_)) => Check::ok("The certificate is trusted, with caBundle."),
        (.., None) => Check::ok("This machine trusts the certificate. If a private authority issued it, set caBundle."),
    };
    let has_variable =
        ["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"].iter().any(|it| std::env::var_os(it).is_some());
    let proxy = match (&config.proxy, has_variable) {
        (Some(_), _) => Check::ok("The server is reached as spec.proxy says."),
        (None, true) => {
            Check::ok("Your proxy variables applied to this test. The provider has its own, or set spec.proxy.")
        }
        (None, false) => Check::ok("The server is reached with no proxy."),
    };
    vec![tls, proxy]
}

fn version(version: Option<(u32, u32)>) -> Check {
    let (oldest_major, oldest_minor) = OLDEST;
    match version {
        None => Check::warning("GitLab does not tell this credential its version: to check it, add read_api."),
        Some((major, minor)) if (major, minor) < OLDEST => Check::warning(format!(
            "GitLab {major}.{minor} is not supported: upgrade to {oldest_major}.{oldest_minor} or later."
        )),
        Some((major, minor)) => Check::ok(format!("GitLab is version {major}.{minor}.")),
    }
}

fn scopes(given: Option<&[String]>) -> Check {
    let Some(given) = given else {
        return Check::warning("GitLab does not show this credential's scopes: make sure that it has api.");
    };
    let (has, list) = (|scope: &str| given.iter().any(|it| it == scope), given.join(", "));
    match (has("create_runner"), has("manage_runner"), has("read_api")) {
        _ if has("api") => Check::ok(format!("The scopes ({list}) allow every kind.")),
        _ if has("granular") => Check::warning(
            "The token is fine-grained, and its permissions were not checked: an error names each one that it lacks.",
        ),
        (true, true, true) => Check::warning(format!(
            "The scopes ({list}) allow runners, and observing the other kinds: to manage those, add api."
        )),
        (true, true, false) => Check::warning(format!(
            "The scopes ({list}) allow only runners, and no search after an interrupted create: add read_api, or api for every kind."
        )),
        (.., true) => Check::warning(format!(
            "The scopes ({list}) allow observing, diff and import, but not all changes: add api."
        )),
        _ => Check::failure(format!(
            "The scopes ({list}) allow no kind: add api, or create_runner, manage_runner and read_api for runners."
        )),
    }
}

impl Role {
    async fn read(client: &Client) -> Result<Self, Error> {
        let has = async |kind, level| {
            let list = Endpoint::all(kind).with("min_access_level", level).with("per_page", 1);
            client.get::<Vec<IgnoredAny>>(&list).await.map(|rows| !rows.is_empty())
        };
        Ok(Self {
            user: client.get(&Endpoint::current_user()).await?,
            acts_as_administrator: client.acts_as_administrator().await?,
            owns_a_group: has(PathKind::Group, OWNER).await?,
            maintains_a_project: has(PathKind::Project, MAINTAINER).await?,
        })
    }

    fn features(&self) -> Vec<Check> {
        let User { username, bot, is_admin } = &self.user;
        let reach = match self {
            Self { acts_as_administrator: true, .. } => {
                Check::ok(format!("{username} is an administrator, who can manage every kind everywhere."))
            }
            Self { owns_a_group: true, .. } => Check::ok(format!(
                "{username} can manage every kind in the groups that it owns. The instance's runners and variables need an administrator."
            )),
            Self { maintains_a_project: true, .. } => Check::warning(format!(
                "{username} owns no group, so it can manage only what is in the projects that it maintains: for groups and what they hold, make it an Owner."
            )),
            _ => Check::warning(format!(
                "{username} owns no group and maintains no project: give it one of those roles."
            )),
        };
        let admin_mode = (*is_admin && !self.acts_as_administrator).then(|| {
            Check::warning("The user is an administrator, but the token does not act as one: add the scope admin_mode.")
        });
        let bot = bot.then(|| Check::warning("The user is a bot. If this is a group's or a project's token, it cannot create an AccessToken: use a user's."));
        [reach].into_iter().chain(admin_mode).chain(bot).collect()
    }
}
