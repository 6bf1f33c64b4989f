//! A role, whose password is generated or comes from a Secret.

use anyhow::Result;
use longeron::{
    Area, ConnectionDetails, Connector, Created, Creator, Diff, Discovered, Issued, KeySelector, ManagedKind, Marker,
    Observed, Resource, Source, TokenSpec, Updated, async_trait,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{password, server::Server, sql};

const PASSWORD: &str = "password";

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Parameters {
    /// Whether the role can sign in. The default is true.
    login: Option<bool>,
    /// Whether it can create databases. If this is left out, it is left alone.
    create_db: Option<bool>,
    /// Whether it can create roles. If this is left out, it is left alone.
    create_role: Option<bool>,
    /// How many connections it may have, or -1 for any number. If this is left out, it is left alone.
    #[schemars(range(min = -1))]
    connection_limit: Option<i32>,
    /// Its password. Without this, a role that can sign in gets a generated one, in its connection Secret.
    password_secret_ref: Option<KeySelector>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct State {
    /// The server's number for the role.
    oid: u32,
    /// Whether it can sign in.
    login: bool,
    /// Whether it can create databases.
    create_db: bool,
    /// Whether it can create roles.
    create_role: bool,
    /// How many connections it may have.
    connection_limit: i32,
}

pub struct Role;

impl ManagedKind for Role {
    type Parameters = Parameters;
    type State = State;

    const KIND: &str = "Role";
    const PLURAL: &str = "roles";
    const DESCRIPTION: &str = "A PostgreSQL role. Its connection Secret has endpoint, port, username and password.";
    const TOKEN: Option<TokenSpec> = Some(TokenSpec::new(PASSWORD));
}

impl Parameters {
    fn login(&self) -> bool {
        self.login.unwrap_or(true)
    }

    fn password(&self) -> Option<Source> {
        self.password_secret_ref.clone().map(Source::Secret)
    }

    /// The clauses for the settings that `is_wanted` picks. The server refuses to repeat one that it would not let us change.
    fn clauses(&self, is_wanted: impl Fn(&str) -> bool) -> Vec<String> {
        let flags = [("login", Some(self.login())), ("createDb", self.create_db), ("createRole", self.create_role)];
        let flags = flags.into_iter().filter(|(field, _)| is_wanted(field));
        let flags = flags
            .filter_map(|(field, is_on)| Some(format!("{}{}", if is_on? { "" } else { "NO" }, field.to_uppercase())));
        let limit = self.connection_limit.filter(|_| is_wanted("connectionLimit"));
        flags.chain(limit.map(|limit| format!("CONNECTION LIMIT {limit}"))).collect()
    }
}

/// The password that the user gave, if it could be read.
fn given_password(role: &Resource<Role>) -> Result<Option<&str>> {
    role.parameters.password().map_or(Ok(None), |source| role.inputs.optional_text(&source))
}

fn details(server: &Server, name: &str, password: Option<&str>) -> ConnectionDetails {
    let details = ConnectionDetails::new().with("endpoint", &*server.host).with("port", server.port.to_string());
    password.into_iter().fold(details.with("username", name), |details, password| details.with(PASSWORD, password))
}

/// Whether the role has this password. Only a superuser can tell.
async fn has_password(server: &Server, name: &str, password: &str) -> Result<Option<bool>> {
    let may_read = server.query("SELECT 1 WHERE has_table_privilege('pg_authid', 'SELECT')", &[]).await?;
    if may_read.is_empty() {
        return Ok(None);
    }
    let row = server.query("SELECT coalesce(rolpassword, '') FROM pg_authid WHERE rolname = $1", &[name]).await?.pop();
    row.map(|row| Ok(password::matches(row.try_get(0)?, password))).transpose()
}

#[async_trait]
impl Connector for Role {
    type Kind = Self;
    type Client = Server;

    fn external_name(&self, role: &Resource<Self>) -> Option<String> {
        Some(role.name.clone())
    }

    fn sources(&self, role: &Resource<Self>) -> Vec<Source> {
        role.parameters.password().into_iter().collect()
    }

    fn has_token(&self, parameters: &Parameters) -> bool {
        parameters.login() && parameters.password_secret_ref.is_none()
    }

    fn is_instance_wide(&self, parameters: &Parameters) -> bool {
        [parameters.create_db, parameters.create_role].contains(&Some(true))
    }

    fn reads_may_lag(&self) -> bool {
        false
    }

    async fn observe(&self, server: &Server, role: &Resource<Self>) -> Result<Option<Observed<Self>>> {
        let (name, wanted) = (&*role.external_name, &role.parameters);
        sql::external_name(name)?;
        let query = "SELECT oid, rolcanlogin, rolcreatedb, rolcreaterole, rolconnlimit, shobj_description(oid, 'pg_authid') \
                     FROM pg_roles WHERE rolname = $1";
        let Some(row) = server.query(query, &[name]).await?.pop() else { return Ok(None) };
        let state = State {
            oid: row.try_get(0)?,
            login: row.try_get(1)?,
            create_db: row.try_get(2)?,
            create_role: row.try_get(3)?,
            connection_limit: row.try_get(4)?,
        };
        let given = given_password(role)?;
        let published = role.published.get(PASSWORD).filter(|_| self.has_token(wanted)).map(String::from_utf8_lossy);
        let is_current = match given.or(published.as_deref()) {
            Some(password) => has_password(server, name, password).await?,
            None => None,
        };
        let is_applied = is_current.unwrap_or(role.are_inputs_applied);
        let diff = Diff::new()
            .compare("login", Some(&wanted.login()), &state.login)
            .compare("createDb", wanted.create_db.as_ref(), &state.create_db)
            .compare("createRole", wanted.create_role.as_ref(), &state.create_role)
            .compare("connectionLimit", wanted.connection_limit.as_ref(), &state.connection_limit)
            .changed_if(PASSWORD, given.is_some() && !is_applied);
        // Our roles get their mark in the transaction that creates them, but someone may have edited it since.
        let is_known = role.state.as_ref().is_some_and(|known| known.oid == state.oid);
        let creator = sql::creator(row.try_get(5)?, &role.uid);
        let (identity, details) = (sql::identity(state.oid), details(server, name, given.filter(|_| is_applied)));
        let mut observed = Observed::new(state).with_diff(diff).with_details(details);
        observed.creator = creator.unwrap_or(if is_known { Creator::Unknown } else { Creator::SomeoneElse });
        (observed.identity, observed.token_is_current) = (identity, is_current);
        Ok(Some(observed))
    }

    async fn create(&self, server: &Server, role: &Resource<Self>, _: &Marker) -> Result<Created<Self>> {
        let (name, mut clauses) = (sql::external_name(&role.external_name)?, role.parameters.clauses(|_| true));
        let generated = self.has_token(&role.parameters).then(password::generate).transpose()?;
        let password = given_password(role)?.or(generated.as_deref());
        clauses.extend(password.map(password::clause));
        server
            .execute(&[format!("CREATE ROLE {name} {}", clauses.join(" ")), sql::mark("ROLE", &name, &role.uid)])
            .await?;
        // `observe` publishes a given password, which tells the framework that the Secret is not its only copy.
        Ok(Created::new(&role.external_name).with_details(details(server, &role.external_name, generated.as_deref())))
    }

    async fn update(&self, server: &Server, role: &Resource<Self>, diff: &Diff) -> Result<Updated<Self>> {
        let mut clauses = role.parameters.clauses(|field| diff.contains(field));
        clauses.extend(given_password(role)?.filter(|_| diff.contains(PASSWORD)).map(password::clause));
        server
            .execute(&[format!("ALTER ROLE {} {}", sql::external_name(&role.external_name)?, clauses.join(" "))])
            .await?;
        Ok(Updated::default())
    }

    /// Leaves out superusers, the server's own roles, grants' roles and ours. No password can be read, so none is named.
    async fn discover(&self, server: &Server, _: &Area) -> Result<Vec<Discovered<Self>>> {
        let query = "SELECT rolname, rolcanlogin, rolcreatedb, rolcreaterole, rolconnlimit FROM pg_roles \
                     WHERE NOT rolsuper AND rolname <> current_user AND rolname !~ '^(pg|grant)_'";
        let mut all = Vec::new();
        for row in server.query(query, &[]).await? {
            let parameters = Parameters {
                login: Some(row.try_get(1)?).filter(|login: &bool| !login),
                create_db: Some(row.try_get(2)?).filter(|may| *may),
                create_role: Some(row.try_get(3)?).filter(|may| *may),
                connection_limit: Some(row.try_get(4)?).filter(|limit| *limit != -1),
                password_secret_ref: None,
            };
            let name: &str = row.try_get(0)?;
            all.push(Discovered::new(name, name, parameters));
        }
        Ok(all)
    }

    async fn reissue(&self, server: &Server, role: &Resource<Self>) -> Result<Issued> {
        let (name, password) = (sql::external_name(&role.external_name)?, password::generate()?);
        server.execute(&[format!("ALTER ROLE {name} {}", password::clause(&password))]).await?;
        Ok(Issued::new(details(server, &role.external_name, Some(&password)), None))
    }

    /// The server refuses while the role owns anything, and says what. Nothing that it owns is dropped for it.
    async fn delete(&self, server: &Server, role: &Resource<Self>) -> Result<()> {
        server.execute(&[format!("DROP ROLE IF EXISTS {}", sql::external_name(&role.external_name)?)]).await
    }
}
