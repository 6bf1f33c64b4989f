//! Checks that a provider, or any other controller, survives a fault at every write that it makes.
//!
//! A proxy stands before the API server, and another before the external service. The suite records the writes of a
//! clean run of each [`Story`], then runs the story again for each write and each way for it to go wrong:
//!
//! - it is refused;
//! - it is committed, and the reply is lost;
//! - the provider is killed just before it, or just after;
//! - it stalls just before or just after, while a second provider starts and works on the same objects;
//! - if it goes to the external service, it is answered with 504 and lands later.
//!
//! Each story also runs with watch events delayed, with watches cut, with watches expired, and with two providers
//! throughout. Every run must end as the clean one did, with one external thing and details that work. No secret may
//! show in logs, Events or the object, and the provider must then stop writing.
//!
//! [`Story::Restore`] has no faults. It backs the objects up, loses them and restores them, in ten ways.
//!
//! [`Suite`] has these stories for a managed resource. For any other controller, write a [`Scenario`] and run it
//! with [`Faults`], which is the engine under the suite.
//!
//! ```no_run
//! use std::process::Command;
//!
//! use longeron_testkit::conformance::{Service, Suite};
//!
//! # async fn example<Buckets: Service>(start_buckets: impl AsyncFn() -> anyhow::Result<Buckets>) -> anyhow::Result<()> {
//! let report = Suite::new(|| Command::new("provider-storage")).run(start_buckets).await?;
//! println!("{report}");
//! # Ok(())
//! # }
//! ```

mod cast;
mod dialect;
mod discretion;
mod faults;
mod provider;
mod proxy;
mod run;
mod scenario;
mod trial;

pub use faults::{Faults, Report};
pub use provider::{Service, Site, Story, Suite};
pub use scenario::{Controller, External, Scenario, Stage};
