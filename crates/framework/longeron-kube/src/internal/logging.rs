//! The log: one JSON object per line, on standard error.

use std::panic::{self, PanicHookInfo};
use std::sync::Once;

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::fmt;
use tracing_subscriber::layer::SubscriberExt;

/// Silent at every level: even kube's warnings quote whole replies, Secrets among them.
const SILENCED: &[&str] = &["kube", "kube_client", "kube_core", "kube_runtime"];
/// Limited to warnings, with their `NAME_*` companions: below that they log headers and bodies.
const TRANSPORTS: &[&str] = &["axum", "h2", "hyper", "reqwest", "rustls", "tokio", "tower", "tungstenite"];

/// Starts the log, and sends panics to it. Only the first call counts, and a subscriber that is already set stays.
///
/// `RUST_LOG` is not read and the `log` crate is not forwarded, so that no setting can put a secret in the log.
pub(super) fn init(debug: bool) {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| {
        let level = if debug { LevelFilter::DEBUG } else { LevelFilter::INFO };
        let filter = filter_fn(move |site| *site.level() <= limit(site.target(), level)).with_max_level_hint(level);
        let lines = fmt::layer().json().flatten_event(true).with_span_list(false).with_writer(std::io::stderr);
        if tracing::subscriber::set_global_default(tracing_subscriber::registry().with(lines).with(filter)).is_err() {
            tracing::debug!("logging to the subscriber that was already set");
        }
        panic::set_hook(Box::new(log_panic));
    });
}

/// The most detailed level for `target`. The provider's crates can have any name, so it is the others that are listed.
fn limit(target: &str, level: LevelFilter) -> LevelFilter {
    let krate = target.split(':').next().unwrap_or(target);
    let project = krate.split('_').next().unwrap_or(krate);
    if SILENCED.contains(&krate) {
        LevelFilter::OFF
    } else if TRANSPORTS.contains(&project) {
        LevelFilter::WARN
    } else {
        level
    }
}

/// Leaves out the message, since a failed `unwrap` or assertion prints values that may be secret.
fn log_panic(panic: &PanicHookInfo<'_>) {
    tracing::error!(location = panic.location().map(tracing::field::display), "panicked");
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use serde_json::Value;

    use super::*;

    const LEVEL: &str = "LONGERON_TEST_LOG_LEVEL";

    /// The log is global, so it is started only in a process of its own, by [`log_at`].
    #[test]
    fn child() {
        let Ok(level) = std::env::var(LEVEL) else { return };
        init(level == "debug");
        init(level != "debug");
        tracing::info!("started");
        tracing::debug!(target: "kubevirt_provider::disks", "detail");
        tracing::trace!("hunter2");
        tracing::error!(target: "kube_client::client", "hunter2");
        tracing::debug!(target: "hyper_util::client", "hunter2");
        tracing::debug!(target: "h2::codec", "hunter2");
        tracing::warn!(target: "rustls::conn", "alert");
        assert!(panic::catch_unwind(|| panic!("hunter2")).is_err());
    }

    fn log_at(level: &str) -> Vec<Value> {
        let mut child = Command::new(std::env::current_exe().unwrap());
        child
            .args(["--exact", "internal::logging::tests::child", "--nocapture"])
            .env(LEVEL, level)
            .env("RUST_LOG", "trace");
        let log = String::from_utf8(child.output().unwrap().stderr).unwrap();
        assert!(!log.contains("hunter2"), "{log}");
        log.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    #[test]
    fn debug_adds_the_providers_detail_and_never_a_secret() {
        let messages = |log: Vec<Value>| log.iter().map(|line| line["message"].clone()).collect::<Vec<_>>();
        assert_eq!(messages(log_at("info")), ["started", "alert", "panicked"]);
        assert_eq!(messages(log_at("debug")), ["started", "detail", "alert", "panicked"]);
    }

    #[test]
    fn a_panic_is_logged_with_its_location() {
        let line = log_at("info").pop().unwrap();
        assert!(line["location"].as_str().unwrap().starts_with(file!()), "{line}");
    }
}
