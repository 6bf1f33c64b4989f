//! A Crossplane provider for PostgreSQL's roles, databases, grants and extensions.

mod config;
mod database;
mod extension;
mod grant;
mod password;
mod role;
mod server;
mod sql;

use std::process::ExitCode;

use longeron::Provider;

fn main() -> ExitCode {
    Provider::new("postgres", "example.org", config::Postgres)
        .serve(role::Role)
        .serve(database::Database)
        .serve(grant::Grant)
        .serve(extension::Extension)
        .main()
}
