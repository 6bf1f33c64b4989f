//! The Kubernetes API types of `provider-gitlab`. No I/O.
//!
//! They accept every object that crossplane-contrib/provider-gitlab stores for the same kinds. So the schemas stay
//! loose, and the connectors explain a spec that cannot work. Doc comments on fields become the CRDs' descriptions.
//!
//! The framework adds the `...Ref` and `...Selector` siblings of each reference, and the token's dates in `atProvider`.

#[doc(hidden)]
pub mod checks;
mod config;
pub mod groups;
pub mod instance;
pub mod projects;
mod runner;
pub mod team;

pub use config::{CaBundle, ConfigCredentials, ProviderConfigSpec, ProxySpec};
pub use runner::{AccessLevel, RunnerSettings, RunnerState, TOKEN};
