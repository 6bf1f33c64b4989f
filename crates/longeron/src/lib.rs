//! A crash-safe reconciler and runtime for Crossplane providers.

mod connector;
mod crd;
mod family;
mod logging;
mod options;

pub use async_trait::async_trait;
pub use connector::{Connect, Connector, Created, Findings, Inputs, Issued, Observed, Resource, Search, Updated};
pub use longeron_core::{
    Column, ConnectionDetails, CredentialSource, Credentials, Diff, EnvSelector, ErrorClass, FsSelector, KeySelector,
    Lifetime, ManagedKind, Marker, Reference, Renewal, RenewalRule, Source, Time, TokenSpec,
};
pub use options::Options;
pub use {kube, prometheus_client};
