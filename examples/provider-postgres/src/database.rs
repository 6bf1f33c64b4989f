//! A database.

use anyhow::Result;
use longeron::{
    Area, Column, ConnectionDetails, Connector, Created, Creator, Diff, Discovered, ErrorClass, ManagedKind, Marker,
    Observed, Reference, Resource, Rule, Updated, async_trait,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{role::Role, server::Server, sql};

/// The connection limit of a database whose drop was interrupted.
const INVALID: i32 = -2;
/// The name in a diff of a create that has yet to be [finished](finish).
const ACCESS: &str = "access";

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Parameters {
    /// The role that owns it. The default is the provider's own.
    owner: Option<String>,
    /// Its character set, such as `UTF8`. The default is the server's.
    encoding: Option<String>,
    /// How many connections it may have, or -1 for any number. If this is left out, it is left alone.
    #[schemars(range(min = -1))]
    connection_limit: Option<i32>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct State {
    /// The role that owns it.
    owner: String,
    /// Its character set.
    encoding: String,
    /// How many connections it may have.
    connection_limit: i32,
}

pub struct Database;

impl ManagedKind for Database {
    type Parameters = Parameters;
    type State = State;

    const KIND: &str = "Database";
    const PLURAL: &str = "databases";
    const DESCRIPTION: &str = "A PostgreSQL database, which only its owner may use without a grant. Deleting this object drops it, with all its data.";
    const COLUMNS: &[Column] = &[Column::new("OWNER", ".status.atProvider.owner")];
    const REFERENCES: &[Reference] = &[Reference::to::<Role>("owner").when_ready()];
    const RULES: &[Rule] = &[Rule::Immutable("encoding"), Rule::MaxBytes("owner", sql::MAX_NAME)];
}

impl Parameters {
    fn owner(&self) -> Result<Option<String>> {
        self.owner.as_deref().map(|owner| sql::name("spec.forProvider.owner", owner)).transpose()
    }
}

async fn join_wanted_owner(server: &Server, parameters: &Parameters) -> Result<()> {
    match &parameters.owner {
        Some(owner) => server.join(owner).await,
        None => Ok(()),
    }
}

/// The statements that finish a create, which no transaction can hold together with `CREATE DATABASE`.
///
/// The server lets every role connect to a new database, so that takes no connections until these have run.
fn finish(quoted_name: &str, uid: &str) -> Vec<String> {
    vec![
        sql::mark("DATABASE", quoted_name, uid),
        format!("REVOKE ALL ON DATABASE {quoted_name} FROM PUBLIC"),
        format!("ALTER DATABASE {quoted_name} ALLOW_CONNECTIONS true"),
    ]
}

#[async_trait]
impl Connector for Database {
    type Kind = Self;
    type Client = Server;

    fn external_name(&self, database: &Resource<Self>) -> Option<String> {
        Some(database.name.clone())
    }

    /// The owner can be any role, which then cannot be dropped.
    fn is_instance_wide(&self, parameters: &Parameters) -> bool {
        parameters.owner.is_some()
    }

    fn reads_may_lag(&self) -> bool {
        false
    }

    async fn observe(&self, server: &Server, database: &Resource<Self>) -> Result<Option<Observed<Self>>> {
        let (name, wanted) = (&*database.external_name, &database.parameters);
        sql::external_name(name)?;
        let query = "SELECT oid, pg_get_userbyid(datdba), pg_encoding_to_char(encoding), datconnlimit, \
                     shobj_description(oid, 'pg_database'), pg_char_to_encoding($2::name) = encoding, \
                     NOT (datallowconn OR datistemplate) AND datacl IS NULL \
                     FROM pg_database WHERE datname = $1";
        let encoding = wanted.encoding.as_deref().unwrap_or_default();
        let Some(row) = server.query(query, &[name, &encoding.replace('\0', "")]).await?.pop() else { return Ok(None) };
        let state = State { owner: row.try_get(1)?, encoding: row.try_get(2)?, connection_limit: row.try_get(3)? };
        let comment = row.try_get::<_, Option<&str>>(4)?;
        let is_unfinished = comment.is_none() && row.try_get(6)?;
        let diff = Diff::new()
            .compare("owner", wanted.owner.as_ref(), &state.owner)
            .compare("connectionLimit", wanted.connection_limit.as_ref(), &state.connection_limit)
            .changed_if(ACCESS, is_unfinished);
        let misplaced = (!encoding.is_empty() && !row.try_get::<_, bool>(5)?).then(|| {
            format!(
                "the database has the encoding {}, which cannot change: correct spec.forProvider.encoding",
                state.encoding
            )
        });
        let unavailable = (state.connection_limit == INVALID).then(|| "a drop of the database was interrupted".into());
        let unavailable = unavailable.or(is_unfinished.then(|| "the database takes no connections yet".into()));
        let mut observed =
            Observed::new(state).with_diff(diff).with_details(ConnectionDetails::new().with("database", name));
        (observed.misplaced, observed.unavailable, observed.identity) =
            (misplaced, unavailable, sql::identity(row.try_get(0)?));
        observed.creator = sql::creator(comment, &database.uid).unwrap_or(Creator::Unknown);
        Ok(Some(observed))
    }

    async fn create(&self, server: &Server, database: &Resource<Self>, _: &Marker) -> Result<Created<Self>> {
        let (name, wanted) = (sql::external_name(&database.external_name)?, &database.parameters);
        let mut clauses = vec![format!("CREATE DATABASE {name} ALLOW_CONNECTIONS false")];
        clauses.extend(wanted.owner()?.map(|owner| format!("OWNER {owner}")));
        clauses.extend(wanted.connection_limit.map(|limit| format!("CONNECTION LIMIT {limit}")));
        if let Some(encoding) = &wanted.encoding {
            clauses
                .push(format!("TEMPLATE template0 ENCODING {}", sql::literal("spec.forProvider.encoding", encoding)?));
        }
        join_wanted_owner(server, wanted).await.map_err(|error| ErrorClass::Rejected.wrap(error))?;
        server.execute(&[clauses.join(" ")]).await?;
        // The database exists by now, whatever becomes of the rest.
        server.execute(&finish(&name, &database.uid)).await.map_err(|error| ErrorClass::Unknown.wrap(error))?;
        Ok(Created::new(&database.external_name))
    }

    async fn update(&self, server: &Server, database: &Resource<Self>, diff: &Diff) -> Result<Updated<Self>> {
        let (name, wanted) = (sql::external_name(&database.external_name)?, &database.parameters);
        let limit = wanted.connection_limit.map(|limit| format!("ALTER DATABASE {name} CONNECTION LIMIT {limit}"));
        let owner = wanted.owner()?.map(|owner| format!("ALTER DATABASE {name} OWNER TO {owner}"));
        let rest = if diff.contains(ACCESS) { finish(&name, &database.uid) } else { Vec::new() };
        server.join_owner_of(&database.external_name).await?;
        join_wanted_owner(server, wanted).await?;
        server.execute(&Vec::from_iter(rest.into_iter().chain(limit).chain(owner))).await?;
        Ok(Updated::default())
    }

    /// Leaves out templates, and the database that the provider config connects to.
    async fn discover(&self, server: &Server, _: &Area) -> Result<Vec<Discovered<Self>>> {
        let query = "SELECT datname, nullif(pg_get_userbyid(datdba), current_user), nullif(datconnlimit, -1), \
                     nullif(pg_encoding_to_char(encoding), current_setting('server_encoding')::name) \
                     FROM pg_database WHERE datallowconn AND NOT datistemplate AND datname <> current_database()";
        let mut all = Vec::new();
        for row in server.query(query, &[]).await? {
            let parameters =
                Parameters { owner: row.try_get(1)?, connection_limit: row.try_get(2)?, encoding: row.try_get(3)? };
            let name: &str = row.try_get(0)?;
            all.push(Discovered::new(name, name, parameters));
        }
        Ok(all)
    }

    /// The server refuses while anyone is connected, and says so.
    async fn delete(&self, server: &Server, database: &Resource<Self>) -> Result<()> {
        server.join_owner_of(&database.external_name).await?;
        server.execute(&[format!("DROP DATABASE IF EXISTS {}", sql::external_name(&database.external_name)?)]).await
    }
}
