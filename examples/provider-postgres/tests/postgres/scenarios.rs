//! The provider as a user meets it: over TLS, and signed in as a role that is no superuser.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use longeron::k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use longeron_testkit::{Cluster, Finished, Process, eventually, that};
use serde_json::{Value, json};

use crate::server::{ADMIN_PASSWORD, Postgres};

const KINDS: [&str; 4] = ["Role", "Database", "Grant", "Extension"];
const ROLES: &str = "SELECT rolname FROM pg_roles WHERE rolname !~ '^(pg_|postgres$|provisioner$)' ORDER BY 1";

struct World {
    cluster: &'static Cluster,
    server: Postgres,
    domain: String,
    namespace: String,
    provider: Process,
}

impl World {
    async fn new(name: &str) -> Result<Self> {
        let (cluster, domain) = (Cluster::shared().await?, format!("{name}.test"));
        let command = || {
            let mut command = Command::new(env!("CARGO_BIN_EXE_provider-postgres"));
            command.args(["--api-domain", &domain]);
            command
        };
        let crds: Vec<CustomResourceDefinition> =
            serde_saphyr::from_multiple(str::from_utf8(&command().arg("crds").output()?.stdout)?)?;
        cluster.install_crds(&crds).await?;
        let (mut provider, identity) = (command(), cluster.provider_identity(name, &crds).await?);
        provider
            .args(["--debug", "--poll=1s", "--retry=50ms", "--metrics-bind-address=0"])
            .env("KUBECONFIG", identity.kubeconfig());
        let (server, namespace) = (Postgres::start().await?, cluster.namespace(name).await?);
        Ok(Self { cluster, server, domain, namespace, provider: Process::spawn(provider)? })
    }

    /// A world with a config that signs in as `username`.
    async fn connected(name: &str, username: &str) -> Result<Self> {
        let world = Self::new(name).await?;
        world.set_secret("postgres", json!({"password": ADMIN_PASSWORD, "ca.crt": world.server.authority})).await?;
        let password = json!({"name": "postgres", "key": "password"});
        let spec = json!({"host": "localhost", "port": world.server.port, "username": username, "passwordSecretRef": password});
        world.apply(json!({"kind": "ProviderConfig", "metadata": {"name": "default"}, "spec": spec})).await?;
        Ok(world)
    }

    fn api(&self) -> String {
        format!("postgres.m.{}/v1alpha1", self.domain)
    }

    async fn apply(&self, mut object: Value) -> Result<()> {
        (object["apiVersion"], object["metadata"]["namespace"]) = (json!(self.api()), json!(self.namespace));
        self.cluster.apply(&object.to_string()).await
    }

    async fn add(&self, kind: &str, name: &str, external_name: Option<&str>, parameters: Value) -> Result<()> {
        let annotations = external_name.map_or(json!({}), |name| json!({"crossplane.io/external-name": name}));
        let secret = json!({"name": format!("{name}-{}", kind.to_lowercase())});
        let config = json!({"kind": "ProviderConfig", "name": "default"});
        let spec =
            json!({"forProvider": parameters, "providerConfigRef": config, "writeConnectionSecretToRef": secret});
        self.apply(json!({"kind": kind, "metadata": {"name": name, "annotations": annotations}, "spec": spec})).await
    }

    async fn set_secret(&self, name: &str, data: Value) -> Result<()> {
        let metadata = json!({"name": name, "namespace": self.namespace});
        self.cluster
            .apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data}).to_string())
            .await
    }

    async fn password(&self, secret: &str) -> Result<String> {
        let secret = self.cluster.get("v1", "Secret", Some(&self.namespace), secret).await?.context("no Secret")?;
        Ok(String::from_utf8(BASE64_STANDARD.decode(secret["data"]["password"].as_str().context("no password")?)?)?)
    }

    /// Waits for a condition such as `Ready=True`, whose message has `text`.
    async fn says(&self, kind: &str, name: &str, condition: &str, text: &str) -> Result<()> {
        let (type_, status) = condition.split_once('=').context("no status")?;
        eventually(&format!("{kind} {name} has {condition} with {text:?}"), async || {
            let object = json!(self.cluster.get(&self.api(), kind, Some(&self.namespace), name).await?);
            let is_it =
                |it: &Value| it["type"] == type_ && it["status"] == status && it["message"].to_string().contains(text);
            let conditions = &object["status"]["conditions"];
            ensure!(conditions.as_array().is_some_and(|all| all.iter().any(is_it)), "{conditions}");
            Ok(())
        })
        .await
    }

    /// Runs a subcommand in its namespace, as an administrator. `arguments` are split at spaces.
    async fn run(&self, arguments: &str, input: &str) -> Result<Finished> {
        let mut command = Command::new(env!("CARGO_BIN_EXE_provider-postgres"));
        command.args(arguments.split(' ')).args(["--api-domain", &self.domain, "-n", &self.namespace]);
        command.env("KUBECONFIG", self.cluster.kubeconfig());
        Finished::run(command, input).await
    }

    /// Deletes every object at once, and waits until all are gone.
    async fn delete_all(&self) -> Result<()> {
        eventually("every object is gone", async || {
            let mut left = Vec::new();
            for kind in ["ProviderConfig"].into_iter().chain(KINDS) {
                for object in self.cluster.list(&self.api(), kind, Some(&self.namespace)).await? {
                    let name = object["metadata"]["name"].as_str().context("no name")?;
                    self.cluster.remove(&self.api(), kind, Some(&self.namespace), name).await?;
                    left.push(object["status"]["conditions"].clone());
                }
            }
            ensure!(left.is_empty(), "{}", json!(left));
            Ok(())
        })
        .await
    }
}

#[tokio::test]
async fn the_example_converges_in_the_wrong_order_and_leaves_nothing() -> Result<()> {
    let world = World::new("example").await?;
    let example = include_str!("../../example.yaml").replace("5432", &world.server.port.to_string());
    let objects: Vec<Value> = serde_saphyr::from_multiple(&example)?;
    for object in &objects {
        world.apply(object.clone()).await?;
    }
    world.set_secret("postgres", json!({"password": ADMIN_PASSWORD})).await?;
    world.says("ProviderConfig", "default", "Ready=False", "UnknownIssuer").await?;
    world
        .set_secret("postgres", json!({"password": format!("{ADMIN_PASSWORD}\n"), "ca.crt": world.server.authority}))
        .await?;
    world.says("Grant", "shop-readers", "Synced=False", "Role reports is not Ready yet").await?;
    world.set_secret("reports-password", json!({"password": "first-password"})).await?;
    for object in &objects {
        let [kind, name] = [&object["kind"], &object["metadata"]["name"]].map(|it| it.as_str().unwrap_or_default());
        world.says(kind, name, "Ready=True", "").await?;
    }
    let server = &world.server;
    assert_eq!(server.run("SELECT has_database_privilege('public', 'shop', 'CONNECT')").await?, ["f"]);
    server.sign_in("shop", &world.password("shop").await?, "shop").await?.batch_execute("SELECT 'a'::citext").await?;
    world.set_secret("reports-password", json!({"password": "second-password"})).await?;
    eventually("the new password works", async || server.sign_in("reports", "second-password", "shop").await.map(drop))
        .await?;
    let is_encrypted =
        "SELECT bool_and(ssl) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE usename = 'provisioner'";
    assert_eq!(server.run(is_encrypted).await?, ["t"]);

    for secret in ["postgres", "reports-password"] {
        world.cluster.remove("v1", "Secret", Some(&world.namespace), secret).await?;
    }
    world.delete_all().await?;
    assert_eq!(server.run(ROLES).await?, [""; 0]);
    assert_eq!(server.run("SELECT datname FROM pg_database WHERE NOT datistemplate").await?, ["postgres"]);
    let secrets = async || world.cluster.list("v1", "Secret", Some(&world.namespace)).await;
    eventually("no Secret is left", async || that(secrets().await?.is_empty())).await?;
    assert!(![server.log(), world.provider.output()].concat().contains("second-password"));
    Ok(())
}

#[tokio::test]
async fn names_and_passwords_stay_text_and_a_long_name_is_refused() -> Result<()> {
    let world = World::connected("text", "postgres").await?;
    let (name, password) = (r#"a"; DROP ROLE provisioner; --/é'\"#, r#"p'; DROP ROLE provisioner; -- \ ﬁé"#);
    world.set_secret("given", json!({"password": password})).await?;
    world.add("Role", "odd", Some(name), json!({"passwordSecretRef": {"name": "given", "key": "password"}})).await?;
    world.add("Database", "odd", Some(name), json!({"ownerRef": {"name": "odd"}})).await?;
    world.add("Extension", "odd", None, json!({"extension": "citext", "databaseRef": {"name": "odd"}})).await?;
    let grant = json!({"roleRefs": [{"name": "odd"}], "databaseRef": {"name": "odd"}, "privileges": ["CREATE"]});
    world.add("Grant", "odd", None, grant).await?;
    for kind in KINDS {
        world.says(kind, "odd", "UpToDate=True", "").await?;
    }
    world.server.sign_in(name, password, name).await?;

    let longest = "r".repeat(63);
    world.server.run(&format!("CREATE ROLE {longest}")).await?;
    world.add("Role", &format!("{longest}x"), None, json!({})).await?;
    world
        .says("Role", &format!("{longest}x"), "Synced=False", "has 64 bytes: a name in PostgreSQL needs 1 to 63")
        .await?;
    world.add("Grant", "long", None, json!({"roles": [format!("{longest}x")], "memberOf": "pg_monitor"})).await?;
    world.says("Grant", "long", "Synced=False", "spec.forProvider.roles has 64 bytes").await?;
    world.delete_all().await?;
    assert_eq!(world.server.run(ROLES).await?, [longest]);
    assert_eq!(world.server.run("SELECT count(*) FROM pg_roles WHERE rolname = 'provisioner'").await?, ["1"]);
    Ok(())
}

#[tokio::test]
async fn drift_is_corrected_and_what_others_made_is_spared() -> Result<()> {
    let world = World::connected("drift", "postgres").await?;
    let server = &world.server;
    world.add("Role", "app", None, json!({"createDb": false})).await?;
    world.add("Database", "data", None, json!({})).await?;
    world
        .add(
            "Grant",
            "app",
            None,
            json!({"roleRefs": [{"name": "app"}], "databaseRef": {"name": "data"}, "privileges": ["CREATE"]}),
        )
        .await?;
    world.says("Grant", "app", "Ready=True", "").await?;

    server.run("ALTER ROLE app CREATEDB PASSWORD 'changed-by-hand'; GRANT CREATE ON DATABASE data TO app").await?;
    eventually("the role is as its spec and its Secret say", async || {
        server.sign_in("app", &world.password("app-role").await?, "postgres").await?;
        that(server.run("SELECT rolcreatedb FROM pg_roles WHERE rolname = 'app'").await? == ["f"])
    })
    .await?;
    world.cluster.remove(&world.api(), "Grant", Some(&world.namespace), "app").await?;
    eventually("the grant's role is gone", async || that(server.run(ROLES).await? == ["app"])).await?;
    assert_eq!(server.run("SELECT has_database_privilege('app', 'data', 'CREATE')").await?, ["t"]);

    // Someone puts a database of their own in the place of ours.
    world.provider.pause()?;
    server.run("DROP DATABASE data").await?;
    server.run("CREATE DATABASE data").await?;
    world.provider.resume()?;
    world.says("Database", "data", "Synced=False", "someone else took the name").await?;
    world.delete_all().await?;
    assert_eq!(server.run("SELECT count(*) FROM pg_database WHERE datname = 'data'").await?, ["1"]);
    Ok(())
}

#[tokio::test]
async fn a_lesser_role_keeps_the_secret_true_and_copes_with_locks_and_other_owners() -> Result<()> {
    let world = World::connected("lesser", "provisioner").await?;
    let server = &world.server;
    let given = json!({"passwordSecretRef": {"name": "given", "key": "password"}});
    world.set_secret("given", json!({"password": "given-password"})).await?;
    for (parameters, is_given) in [(given.clone(), true), (json!({"login": true}), false), (given, true)] {
        world.add("Role", "app", None, parameters).await?;
        eventually("the Secret has the password that the spec asks for, and it works", async || {
            let password = world.password("app-role").await?;
            that((password == "given-password") == is_given)?;
            server.sign_in("app", &password, "postgres").await.map(drop)
        })
        .await?;
    }

    let holder = server.sign_in("app", "given-password", "postgres").await?;
    holder.batch_execute("BEGIN; ALTER ROLE app PASSWORD 'never-committed'").await?;
    world.set_secret("given", json!({"password": "next-password"})).await?;
    world.says("Role", "app", "Synced=False", "lock timeout").await?;
    drop(holder);
    world.says("Role", "app", "Synced=True", "").await?;

    // The provider made the role `app`, but has never acted as it.
    server.run("CREATE DATABASE theirs OWNER app").await?;
    world.add("Database", "theirs", Some("theirs"), json!({})).await?;
    world.add("Role", "guest", None, json!({})).await?;
    world
        .add(
            "Grant",
            "guest",
            None,
            json!({"roleRefs": [{"name": "guest"}], "databaseRef": {"name": "theirs"}, "privileges": ["CREATE"]}),
        )
        .await?;
    world.says("Grant", "guest", "UpToDate=True", "").await?;
    assert_eq!(server.run("SELECT has_database_privilege('public', 'theirs', 'CONNECT')").await?, ["t"]);

    world.add("Extension", "text", None, json!({"extension": "citext", "databaseRef": {"name": "theirs"}})).await?;
    world.says("Extension", "text", "Ready=True", "").await?;
    let moved =
        world.add("Extension", "text", None, json!({"extension": "citext", "databaseRef": {"name": "other"}})).await;
    assert!(format!("{moved:?}").contains("spec.forProvider.database"), "{moved:?}");
    world.delete_all().await?;
    assert_eq!(server.run(ROLES).await?, [""; 0]);
    Ok(())
}

#[tokio::test]
async fn what_exists_is_checked_imported_and_compared() -> Result<()> {
    let world = World::connected("subcommands", "postgres").await?;
    let server = &world.server;
    for statement in [
        "CREATE ROLE \"Shop Owner\" LOGIN PASSWORD 'kept' CONNECTION LIMIT 5",
        "CREATE DATABASE shop OWNER \"Shop Owner\"",
        "CREATE ROLE grant_1 ROLE \"Shop Owner\"",
        "GRANT CONNECT ON DATABASE shop TO grant_1",
    ] {
        server.run(statement).await?;
    }
    server.run_in("shop", "CREATE EXTENSION pgcrypto").await?;
    let check = world.run("check", "").await?;
    assert!(check.code == 0 && check.stdout.contains("The role can create databases"), "{check:?}");

    let import = world.run("import --manage", "").await?;
    assert!(import.code == 0 && import.stdout.contains("ownerRef:\n      name: shop-owner\n"), "{import:?}");
    let before = world.run("diff -f -", &import.stdout).await?;
    assert!(before.code == 1 && before.stdout.ends_with("\n5 to import.\n"), "{before:?}");
    world.cluster.apply(&import.stdout).await?;
    eventually("the diff is empty", async || {
        let diff = world.run("diff -f -", &import.stdout).await?;
        ensure!(diff.code == 0, "{diff:?}");
        Ok(())
    })
    .await?;
    server.sign_in("Shop Owner", "kept", "shop").await?;
    let edited = world.run("diff -f -", &import.stdout.replace("connectionLimit: 5", "connectionLimit: 6")).await?;
    assert!(edited.code == 1 && edited.stdout.contains("connectionLimit: 5 -> 6"), "{edited:?}");
    Ok(())
}
