//! A crash-safe reconciler and runtime for Crossplane providers.

mod connector;
mod family;

pub use async_trait::async_trait;
pub use connector::{Connect, Connector, Created, Findings, Inputs, Issued, Observed, Resource, Search, Updated};
pub use longeron_core::{
    Column, ConnectionDetails, CredentialSource, Credentials, Diff, EnvSelector, ErrorClass, FsSelector, KeySelector,
    Lifetime, ManagedKind, Marker, Reference, Renewal, RenewalRule, Source, Time, TokenSpec,
};
pub use {kube, prometheus_client};
