//! Starts and stops a PostgreSQL server of the test's own.

use std::{
    env, fs,
    net::{Ipv4Addr, TcpListener},
    os::unix::{
        fs::{MetadataExt, PermissionsExt, chown},
        process::CommandExt,
    },
    path::PathBuf,
    process::Command,
};

use anyhow::{Context, Result, ensure};
use longeron_testkit::{Process, eventually};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tempfile::TempDir;
use tokio_postgres::{Client, Config, NoTls, SimpleQueryMessage};

/// The password of the superuser `postgres`, and of `provisioner`, which may only create roles and databases.
pub const ADMIN_PASSWORD: &str = "the-admin-password";
/// PostgreSQL refuses to run as root, so root runs it as `nobody`.
const NOBODY: u32 = 65534;

pub struct Postgres {
    pub port: u16,
    /// The authority that signed its certificate for `localhost`, in PEM.
    pub authority: String,
    programs: PathBuf,
    is_root: bool,
    process: Option<Process>,
    directory: TempDir,
}

/// The directory that `POSTGRES_ASSETS` names, or else the one that `hack/postgres-assets` fills.
fn programs() -> Result<PathBuf> {
    if let Some(directory) = env::var_os("POSTGRES_ASSETS") {
        return Ok(directory.into());
    }
    let output = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../hack/postgres-assets")).output();
    let output = output.context("set POSTGRES_ASSETS to the directory that has initdb, postgres and pg_ctl")?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?.trim().into())
}

impl Postgres {
    pub async fn start() -> Result<Self> {
        let directory = tempfile::Builder::new().prefix("longeron-postgres-").tempdir()?;
        let mut parameters = CertificateParams::default();
        parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        parameters.distinguished_name.push(DnType::CommonName, "test authority");
        let (authority, key) = (CertifiedIssuer::self_signed(parameters, KeyPair::generate()?)?, KeyPair::generate()?);
        let certificate = CertificateParams::new(["localhost".into()])?.signed_by(&key, &authority)?;
        let is_root = directory.path().metadata()?.uid() == 0;
        let mut server =
            Self { port: 0, authority: authority.pem(), programs: programs()?, is_root, process: None, directory };
        for (name, contents) in
            [("password", ADMIN_PASSWORD.into()), ("crt", certificate.pem()), ("key", key.serialize_pem())]
        {
            let path = server.directory.path().join(name);
            fs::write(&path, contents)?;
            fs::set_permissions(&path, fs::Permissions::from_mode(0o600))?;
            [&*path, server.directory.path()]
                .iter()
                .try_for_each(|path| chown(path, is_root.then_some(NOBODY), None))?;
        }
        let mut initdb = server.command("initdb");
        initdb.args(
            "--username=postgres --pwfile=password --auth=scram-sha-256 --encoding=UTF8 --locale=C --no-sync"
                .split(' '),
        );
        // Fewer rounds keep an unoptimised client quick.
        initdb.args(["--set", "scram_iterations=16"]);
        let initdb = Process::spawn(initdb)?;
        ensure!(initdb.wait().await?.success(), "initdb failed: {}", initdb.output());
        // Another test may take the port between its choice and its use.
        eventually("PostgreSQL starts", async || server.listen().await).await?;
        server.run(&format!("CREATE ROLE provisioner LOGIN CREATEROLE CREATEDB PASSWORD '{ADMIN_PASSWORD}'")).await?;
        Ok(server)
    }

    async fn listen(&mut self) -> Result<()> {
        if !self.process.as_ref().is_some_and(Process::is_running) {
            self.port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port();
            let mut postgres = self.command("postgres");
            postgres.args(["-F", "-h", "127.0.0.1", "-k", "", "-p", &self.port.to_string()]);
            postgres.args("--ssl=on --ssl_cert_file=../crt --ssl_key_file=../key --log_statement=ddl".split(' '));
            postgres.args("--shared_buffers=16MB --dynamic_shared_memory_type=mmap".split(' '));
            self.process = Some(Process::spawn(postgres)?);
        }
        let log = self.log();
        ensure!(log.contains("ready to accept connections"), "{log}");
        Ok(())
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(self.programs.join(program));
        command.current_dir(self.directory.path()).env_clear().env("PGDATA", "data");
        if self.is_root {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    /// The server's log, which has every statement that changed anything.
    pub fn log(&self) -> String {
        self.process.as_ref().map(Process::output).unwrap_or_default()
    }

    pub async fn sign_in(&self, user: &str, password: &str, database: &str) -> Result<Client> {
        let mut config = Config::new();
        config.host("127.0.0.1").port(self.port).user(user).password(password).dbname(database);
        let (client, connection) = config.connect(NoTls).await?;
        tokio::spawn(connection);
        Ok(client)
    }

    /// Runs `sql` as the superuser, and returns the first column of its rows.
    pub async fn run(&self, sql: &str) -> Result<Vec<String>> {
        self.run_in("postgres", sql).await
    }

    pub async fn run_in(&self, database: &str, sql: &str) -> Result<Vec<String>> {
        let messages = self.sign_in("postgres", ADMIN_PASSWORD, database).await?.simple_query(sql).await?;
        let first =
            |message| if let SimpleQueryMessage::Row(row) = message { row.get(0).map(String::from) } else { None };
        Ok(messages.into_iter().filter_map(first).collect())
    }
}

impl Drop for Postgres {
    /// Unlike a kill, this frees the server's shared memory.
    fn drop(&mut self) {
        let stop = self
            .command("pg_ctl")
            .args(["kill", "QUIT"])
            .args(self.process.as_ref().map(|it| it.pid().to_string()))
            .output();
        for _ in 0..100 {
            if stop.is_err() || !self.process.as_ref().is_some_and(Process::is_running) {
                break;
            }
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
    }
}
