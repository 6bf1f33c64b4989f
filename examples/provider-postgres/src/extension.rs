//! An extension in one database. Its external name is `DATABASE/EXTENSION`.

use anyhow::{Result, anyhow};
use longeron::{
    Area, Column, Connector, Created, Diff, Discovered, ErrorClass, ManagedKind, Marker, Observed, Reference, Resource,
    Rule, Updated, async_trait,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{database::Database, server::Server, sql};

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Parameters {
    /// The extension's name, such as `pgcrypto`.
    extension: String,
    /// The database to install it in.
    database: String,
    /// Its version. The default is the one that the server installs, which is then left alone.
    version: Option<String>,
    /// The schema for its objects. The default is the extension's own, or else `public`.
    schema: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct State {
    /// The version that is installed.
    version: String,
    /// The schema that has its objects.
    schema: String,
}

pub struct Extension;

impl ManagedKind for Extension {
    type Parameters = Parameters;
    type State = State;

    const KIND: &str = "Extension";
    const PLURAL: &str = "extensions";
    const DESCRIPTION: &str = "A PostgreSQL extension, installed in one database.";
    const COLUMNS: &[Column] = &[Column::new("VERSION", ".status.atProvider.version")];
    const REFERENCES: &[Reference] = &[Reference::to::<Database>("database").when_ready()];
    const RULES: &[Rule] =
        &[Rule::Immutable("extension"), Rule::Immutable("database"), Rule::MaxBytes("extension", sql::MAX_NAME)];
}

/// What an external name stands for.
struct Location<'a> {
    database: &'a str,
    extension: &'a str,
    quoted: String,
}

impl<'a> Location<'a> {
    /// A database's name may have a slash, and an extension's may not.
    fn of(resource: &'a Resource<Extension>) -> Result<Self> {
        let malformed = || ErrorClass::Invalid.wrap(anyhow!("write crossplane.io/external-name as DATABASE/EXTENSION"));
        let (database, extension) = resource.external_name.rsplit_once('/').ok_or_else(malformed)?;
        sql::name("spec.forProvider.database", database)?;
        Ok(Self { database, extension, quoted: sql::name("spec.forProvider.extension", extension)? })
    }

    /// Why this is not what the spec describes.
    fn mismatch(&self, wanted: &Parameters) -> Option<String> {
        let fix = "correct the spec, or the annotation crossplane.io/external-name";
        ((self.database, self.extension) != (&wanted.database, &wanted.extension))
            .then(|| format!("the external name is for {} in {}: {fix}", self.extension, self.database))
    }
}

impl Parameters {
    fn version(&self) -> Result<Option<String>> {
        self.version.as_deref().map(|it| sql::literal("spec.forProvider.version", it)).transpose()
    }

    fn schema(&self) -> Result<Option<String>> {
        self.schema.as_deref().map(|it| sql::name("spec.forProvider.schema", it)).transpose()
    }
}

#[async_trait]
impl Connector for Extension {
    type Kind = Self;
    type Client = Server;

    fn external_name(&self, Resource { parameters, .. }: &Resource<Self>) -> Option<String> {
        Some(format!("{}/{}", parameters.database, parameters.extension))
    }

    /// An extension can name any database, and runs its script with the provider's rights.
    fn is_instance_wide(&self, _: &Parameters) -> bool {
        true
    }

    fn reads_may_lag(&self) -> bool {
        false
    }

    /// Searches the databases that the config's role may connect to. Every database has `plpgsql`.
    async fn discover(&self, server: &Server, _: &Area) -> Result<Vec<Discovered<Self>>> {
        let databases = "SELECT datname FROM pg_database WHERE datallowconn AND NOT datistemplate \
                         AND has_database_privilege(oid, 'CONNECT')";
        let extensions = "SELECT extname, nullif(nspname, 'public') FROM pg_extension \
                          JOIN pg_namespace ON pg_namespace.oid = extnamespace WHERE extname <> 'plpgsql'";
        let mut all = Vec::new();
        for database in server.query(databases, &[]).await? {
            let database: &str = database.try_get(0)?;
            for row in server.query_in(database, extensions, &[]).await? {
                let (extension, schema): (String, _) = (row.try_get(0)?, row.try_get(1)?);
                let name = format!("{database}/{extension}");
                all.push(Discovered::new(
                    &name,
                    &name,
                    Parameters { extension, database: database.into(), version: None, schema },
                ));
            }
        }
        Ok(all)
    }

    async fn observe(&self, server: &Server, resource: &Resource<Self>) -> Result<Option<Observed<Self>>> {
        let (at, wanted) = (Location::of(resource)?, &resource.parameters);
        let query = "SELECT e.oid, extversion, nspname FROM pg_extension e JOIN pg_namespace n ON n.oid = extnamespace \
                     WHERE extname = $1";
        let Some(row) = server.query_in(at.database, query, &[at.extension]).await?.pop() else { return Ok(None) };
        let state = State { version: row.try_get(1)?, schema: row.try_get(2)? };
        let diff = Diff::new().compare("version", wanted.version.as_ref(), &state.version).compare(
            "schema",
            wanted.schema.as_ref(),
            &state.schema,
        );
        let mut observed = Observed::new(state).with_diff(diff);
        (observed.identity, observed.misplaced) = (sql::identity(row.try_get(0)?), at.mismatch(wanted));
        Ok(Some(observed))
    }

    async fn create(&self, server: &Server, resource: &Resource<Self>, _: &Marker) -> Result<Created<Self>> {
        let (at, wanted) = (Location::of(resource)?, &resource.parameters);
        at.mismatch(wanted).map_or(Ok(()), |why| Err(ErrorClass::Invalid.wrap(anyhow!(why))))?;
        let mut clauses = vec![format!("CREATE EXTENSION {}", at.quoted)];
        clauses.extend(wanted.schema()?.map(|schema| format!("SCHEMA {schema}")));
        clauses.extend(wanted.version()?.map(|version| format!("VERSION {version}")));
        server.execute_in(Some(at.database), &["SET LOCAL search_path = public".into(), clauses.join(" ")]).await?;
        Ok(Created::new(&resource.external_name))
    }

    async fn update(&self, server: &Server, resource: &Resource<Self>, diff: &Diff) -> Result<Updated<Self>> {
        let (at, wanted) = (Location::of(resource)?, &resource.parameters);
        let version = wanted.version()?.filter(|_| diff.contains("version")).map(|it| format!("UPDATE TO {it}"));
        let schema = wanted.schema()?.filter(|_| diff.contains("schema")).map(|it| format!("SET SCHEMA {it}"));
        let statements =
            version.into_iter().chain(schema).map(|change| format!("ALTER EXTENSION {} {change}", at.quoted));
        server.execute_in(Some(at.database), &Vec::from_iter(statements)).await?;
        Ok(Updated::default())
    }

    /// The server refuses while anything depends on the extension, and says what.
    async fn delete(&self, server: &Server, resource: &Resource<Self>) -> Result<()> {
        let at = Location::of(resource)?;
        server.execute_in(Some(at.database), &[format!("DROP EXTENSION IF EXISTS {}", at.quoted)]).await
    }
}
