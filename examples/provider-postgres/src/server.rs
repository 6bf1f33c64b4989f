//! Sends statements to one server, and says what each failure means.

use std::sync::Arc;

use anyhow::{Result, anyhow};
use longeron::ErrorClass;
use postgres_protocol::escape::escape_identifier;
use rustls::ClientConfig;
use tokio::sync::Mutex;
use tokio_postgres::{
    Client, Config, Error, Row,
    error::{Severity, SqlState},
    types::{ToSql, Type},
};
use tokio_postgres_rustls::MakeRustlsConnect;

pub struct Server {
    pub host: String,
    pub port: u16,
    settings: Config,
    tls: MakeRustlsConnect,
    /// Reads share one connection. Each write has its own, since it may wait for a lock.
    reader: Mutex<Option<Arc<Client>>>,
}

impl Server {
    pub fn new(host: String, port: u16, settings: Config, tls: ClientConfig) -> Self {
        Self { host, port, settings, tls: MakeRustlsConnect::new(tls), reader: Mutex::default() }
    }

    /// `None` if the database does not exist.
    async fn connect(&self, database: Option<&str>) -> Result<Option<Client>> {
        let mut settings = self.settings.clone();
        database.inspect(|name| _ = settings.dbname(*name));
        match settings.connect(self.tls.clone()).await {
            Ok((client, connection)) => {
                // It ends when the client is dropped, and the client reports its errors.
                tokio::spawn(connection);
                Ok(Some(client))
            }
            Err(error) if database.is_some() && error.code() == Some(&SqlState::INVALID_CATALOG_NAME) => Ok(None),
            Err(error) => Err(ErrorClass::Rejected
                .wrap(explain(error).context(format!("cannot connect to {}:{}", self.host, self.port)))),
        }
    }

    async fn connect_to_existing(&self, database: Option<&str>) -> Result<Client> {
        let missing =
            || ErrorClass::Rejected.wrap(anyhow!("the database {} does not exist", database.unwrap_or_default()));
        self.connect(database).await?.ok_or_else(missing)
    }

    /// Reads from the catalogs that all databases share. Every parameter is text.
    pub async fn query(&self, sql: &str, parameters: &[&str]) -> Result<Vec<Row>> {
        let client = {
            let mut reader = self.reader.lock().await;
            match reader.as_ref().filter(|client| !client.is_closed()) {
                Some(client) => client.clone(),
                None => reader.insert(Arc::new(self.connect_to_existing(None).await?)).clone(),
            }
        };
        query(&client, sql, parameters).await
    }

    /// Reads from one database, which has no rows if it does not exist. A lasting connection would keep it from being dropped.
    pub async fn query_in(&self, database: &str, sql: &str, parameters: &[&str]) -> Result<Vec<Row>> {
        match self.connect(Some(database)).await? {
            Some(client) => query(&client, sql, parameters).await,
            None => Ok(Vec::new()),
        }
    }

    /// Lets our role act as `role`, if it may. Unless it is a superuser, it needs that to touch what `role` owns.
    pub async fn join(&self, role: &str) -> Result<()> {
        let query = "SELECT 1 FROM pg_roles WHERE rolname = $1 AND NOT pg_has_role(oid, 'USAGE') \
                     AND pg_has_role(oid, 'MEMBER WITH ADMIN OPTION')";
        if self.query(query, &[role]).await?.is_empty() {
            return Ok(());
        }
        self.execute(&[format!("GRANT {} TO CURRENT_USER", escape_identifier(role))]).await
    }

    /// As [`join`](Self::join), for whoever owns `database` now.
    pub async fn join_owner_of(&self, database: &str) -> Result<()> {
        for row in self.query("SELECT pg_get_userbyid(datdba) FROM pg_database WHERE datname = $1", &[database]).await?
        {
            self.join(row.try_get(0)?).await?;
        }
        Ok(())
    }

    /// Runs `statements` in one transaction.
    pub async fn execute(&self, statements: &[String]) -> Result<()> {
        self.execute_in(None, statements).await
    }

    /// As [`execute`](Self::execute), in this database or else in the config's.
    pub async fn execute_in(&self, database: Option<&str>, statements: &[String]) -> Result<()> {
        let executed = self.connect_to_existing(database).await?.batch_execute(&statements.join("; ")).await;
        executed.map_err(|error| match error.as_db_error().and_then(|it| it.parsed_severity()) {
            // The server has rolled the transaction back. After any other failure there is no telling.
            Some(Severity::Error) => ErrorClass::Rejected.wrap(explain(error)),
            _ => explain(error),
        })
    }
}

async fn query(client: &Client, sql: &str, parameters: &[&str]) -> Result<Vec<Row>> {
    let parameters: Vec<_> = parameters.iter().map(|it| (it as &(dyn ToSql + Sync), Type::TEXT)).collect();
    client.query_typed(sql, &parameters).await.map_err(explain)
}

/// The server's own words, on one line.
fn explain(error: Error) -> anyhow::Error {
    let Some(said) = error.as_db_error() else { return error.into() };
    let parts: Vec<_> = [Some(said.message()), said.detail(), said.hint()].into_iter().flatten().collect();
    anyhow!(parts.join(": ").replace('\n', ", "))
}
