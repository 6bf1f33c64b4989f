//! Checks that a provider, or any other controller, survives a fault at every write that it makes.
//!
//! One proxy sits in front of the API server, and another in front of the external service, which may speak HTTP or
//! [another protocol](External::tcp). The suite records the
//! writes of a clean run of each [`Story`]. Then it runs the story again for each *fault point*, which is one write and
//! one way for that write to go wrong:
//!
//! - it is refused;
//! - it is committed, and the reply is lost;
//! - the provider is killed just before it, or just after;
//! - it stalls just before or just after, while a second provider starts and works on the same objects;
//! - if it goes to the external service, it is answered with 504 and lands later.
//!
//! Each story also runs with watch events delayed, with watches cut, with watches expired, and with two providers
//! throughout. Every run must end as the clean one did, with one external resource and connection details that work.
//! No secret may show in logs, Events or the object, and the provider must then stop writing.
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
//!
//! # Running a sample
//!
//! A full run takes minutes. Two environment variables select a quicker one that still covers every story:
//!
//! - `LONGERON_FAULT_SAMPLE=N` runs each story's clean run, `N` of its fault points and one of its four other runs, and
//!   two of the ten restores. `N` must be a positive number.
//! - `LONGERON_SEED` is a whole number that decides which ones are chosen. The default is 1.
//!
//! The [`Report`] shows the seed, how many fault points exist, and how many ran.

mod disruption;
mod environments;
mod faults;
mod processes;
mod protocol;
mod provider;
mod proxy;
mod report;
mod run;
mod sample;
mod scenario;
mod secret_leaks;
mod story;
mod tcp;

pub use faults::Faults;
pub use provider::{Service, Site, Suite};
pub use report::Report;
pub use scenario::{Controller, External, Scenario, Stage};
pub use story::Story;
