//! Builds and pushes Crossplane provider packages, plain images and Helm charts, with no Docker or Helm.
//!
//! A package is one OCI image that is both what Crossplane reads and what it runs. [`Build`] writes it as an `.xpkg`
//! file, the same bytes for the same inputs, and [`Push`] sends one or several of those to a registry. Both refuse
//! what Crossplane would refuse, and say how to fix it. [`Build::image`] and [`Push::images`] do the same for a
//! controller that is no provider, and [`Chart`] and [`Push::chart`] for the chart that installs it.
//!
//! ```no_run
//! use longeron_xpkg::{Build, Push};
//!
//! # async fn publish() -> anyhow::Result<()> {
//! let files = Build::new("package", ["target/provider"]).examples("examples").write("dist/provider.xpkg")?;
//! let digest = Push::new(files, "registry.example.com/acme/provider:v1.0.0".parse()?).send(|_| {}).await?;
//! # Ok(())
//! # }
//! ```

mod admission;
mod archive;
mod builder;
mod chart;
mod credentials;
mod elf;
mod endpoint;
mod file;
mod image;
mod layer;
mod lint;
mod push;
mod range;
mod reference;
mod registry;
mod roots;
mod yaml;

pub use builder::{Build, admission_manifest};
pub use chart::Chart;
pub use push::{Event, Push};
pub use reference::Reference;
