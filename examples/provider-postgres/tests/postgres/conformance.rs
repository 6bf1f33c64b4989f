//! The conformance stories, with a fault at each statement that changes the server.

use std::{
    collections::BTreeMap,
    net::Ipv4Addr,
    process::Command,
    sync::atomic::{AtomicU32, Ordering::Relaxed},
};

use anyhow::{Context, Result};
use longeron::async_trait;
use longeron_testkit::conformance::{External, Service, Site, Story, Suite};
use serde_json::{Value, json};

use crate::server::{ADMIN_PASSWORD, Postgres};

/// The first of these that a request has is its name.
const WRITES: [&str; 12] = [
    "CREATE ROLE",
    "ALTER ROLE",
    "DROP ROLE",
    "CREATE DATABASE",
    "ALTER DATABASE",
    "DROP DATABASE",
    "CREATE EXTENSION",
    "ALTER EXTENSION",
    "DROP EXTENSION",
    "COMMENT ON",
    "GRANT ",
    "REVOKE ",
];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Role,
    RoleWithPassword,
    Database,
    Grant,
    Extension,
}

/// One run. All runs share a server, so what a run has there begins with its `name`.
struct Run<'a> {
    server: &'a Postgres,
    kind: Kind,
    name: String,
}

impl<'a> Run<'a> {
    async fn start(server: &'a Postgres, kind: Kind) -> Result<Self> {
        static RUNS: AtomicU32 = AtomicU32::new(0);
        let name = format!("run{:05}", RUNS.fetch_add(1, Relaxed));
        match kind {
            Kind::Grant => server.run(&format!("CREATE ROLE {name}a; CREATE ROLE {name}b")).await?,
            Kind::Extension => server.run(&format!("CREATE DATABASE {name}")).await?,
            _ => Vec::new(),
        };
        Ok(Self { server, kind, name })
    }

    /// The query for the roles of this run's grants.
    fn grants(&self) -> String {
        format!("FROM pg_auth_members WHERE pg_get_userbyid(member) LIKE '{}%' GROUP BY roleid", self.name)
    }
}

#[async_trait]
impl Service for Run<'_> {
    fn external(&self) -> Result<External> {
        Ok(External::tcp((Ipv4Addr::LOCALHOST, self.server.port).into(), |request| {
            let request = String::from_utf8_lossy(request);
            WRITES.into_iter().find(|write| request.contains(write)).map(|write| write.trim().into())
        }))
    }

    fn prerequisites(&self, site: &Site) -> Vec<Value> {
        let metadata = json!({"name": "postgres", "namespace": site.namespace});
        let password = json!({"name": "postgres", "key": "password"});
        let spec = json!({"host": "127.0.0.1", "port": site.port(), "tls": "Disable", "username": "postgres", "passwordSecretRef": password});
        let api_version = format!("postgres.m.{}/v1alpha1", site.domain);
        vec![
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"password": ADMIN_PASSWORD}}),
            json!({"apiVersion": api_version, "kind": "ProviderConfig", "metadata": metadata, "spec": spec}),
        ]
    }

    fn resource(&self, site: &Site) -> Value {
        let name = &self.name;
        let (kind, parameters) = match self.kind {
            Kind::Role => ("Role", json!({})),
            Kind::RoleWithPassword => ("Role", json!({"passwordSecretRef": {"name": "given", "key": "password"}})),
            Kind::Database => ("Database", json!({})),
            Kind::Grant => {
                ("Grant", json!({"roles": [format!("{name}a")], "database": "postgres", "privileges": ["CONNECT"]}))
            }
            Kind::Extension => ("Extension", json!({"extension": "citext", "database": name, "version": "1.5"})),
        };
        let mut resource = json!({
            "apiVersion": format!("postgres.m.{}/v1alpha1", site.domain),
            "kind": kind,
            "metadata": {"name": name, "namespace": site.namespace},
            "spec": {
                "forProvider": parameters,
                "providerConfigRef": {"kind": "ProviderConfig", "name": "postgres"},
            },
        });
        if kind == "Role" {
            resource["spec"]["writeConnectionSecretToRef"] = json!({"name": "connection"});
        }
        resource
    }

    fn edit(&self) -> Value {
        let parameters = match self.kind {
            Kind::Grant => json!({"roles": [format!("{}a", self.name), format!("{}b", self.name)]}),
            Kind::Extension => json!({"version": "1.6"}),
            _ => json!({"connectionLimit": 7}),
        };
        json!({"spec": {"forProvider": parameters}})
    }

    fn source(&self, site: &Site, is_changed: bool) -> Option<Value> {
        let password = if is_changed { "the-second-password" } else { "the-first-password" };
        let metadata = json!({"name": "given", "namespace": site.namespace});
        Some(json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"password": password}}))
    }

    async fn things(&self) -> Result<Vec<Value>> {
        let (server, name) = (self.server, &self.name);
        let rows = match self.kind {
            Kind::Database => {
                server.run(&format!("SELECT (datconnlimit, datallowconn, has_database_privilege('public', oid, 'CONNECT')) FROM pg_database WHERE datname LIKE '{name}%'")).await
            }
            Kind::Grant => server.run(&format!("SELECT count(*) {}", self.grants())).await,
            Kind::Extension => {
                server.run_in(name, "SELECT extversion FROM pg_extension WHERE extname = 'citext'").await
            }
            _ => {
                server
                    .run(&format!("SELECT (rolconnlimit, rolcanlogin) FROM pg_roles WHERE rolname LIKE '{name}%'"))
                    .await
            }
        };
        Ok(rows?.into_iter().map(Value::from).collect())
    }

    async fn delete_things(&self) -> Result<()> {
        let (server, name) = (self.server, &self.name);
        match self.kind {
            Kind::Database => server.run(&format!("DROP DATABASE {name}")).await,
            Kind::Extension => server.run_in(name, "DROP EXTENSION citext").await,
            _ => server.run(&format!("DROP ROLE {name}")).await,
        }
        .map(drop)
    }

    async fn take_name(&self, _: &Site) -> Result<()> {
        let what = if self.kind == Kind::Database { "DATABASE" } else { "ROLE" };
        self.server.run(&format!("CREATE {what} {} CONNECTION LIMIT 3", self.name)).await.map(drop)
    }

    async fn verify(&self, details: &BTreeMap<String, Vec<u8>>) -> Result<()> {
        if matches!(self.kind, Kind::Role | Kind::RoleWithPassword) {
            let text = |key: &str| {
                anyhow::Ok(str::from_utf8(details.get(key).with_context(|| format!("there is no {key}"))?)?)
            };
            self.server.sign_in(text("username")?, text("password")?, "postgres").await?;
        }
        Ok(())
    }

    fn secrets(&self) -> Vec<String> {
        vec![ADMIN_PASSWORD.into(), "SCRAM-SHA-256$".into()]
    }
}

async fn conforms(kind: Kind, stories: &[Story]) -> Result<()> {
    let server = Postgres::start().await?;
    let suite = Suite::new(|| Command::new(env!("CARGO_BIN_EXE_provider-postgres"))).stories(stories);
    println!("{kind:?}\n{}", suite.run(async || Run::start(&server, kind).await).await?);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_role_with_a_generated_password_survives_every_fault() -> Result<()> {
    conforms(
        Kind::Role,
        &[Story::Create, Story::Update, Story::Rotate, Story::Recreate, Story::Delete, Story::NameTaken],
    )
    .await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_role_with_a_given_password_survives_every_fault() -> Result<()> {
    conforms(Kind::RoleWithPassword, &[Story::Create, Story::ChangeSource]).await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_database_survives_every_fault() -> Result<()> {
    conforms(Kind::Database, &[Story::Create, Story::Update, Story::Delete, Story::NameTaken]).await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_grant_survives_every_fault() -> Result<()> {
    conforms(Kind::Grant, &[Story::Create, Story::Update, Story::Delete]).await
}

#[tokio::test(flavor = "multi_thread")]
async fn an_extension_survives_every_fault() -> Result<()> {
    conforms(Kind::Extension, &[Story::Create, Story::Update, Story::Delete]).await
}
