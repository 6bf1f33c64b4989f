//! Connects with each provider config, and tests its credential.

use std::collections::BTreeSet;

use anyhow::Result;
use chrono::Utc;
use futures::{StreamExt, stream};
use longeron_core::Time;
use longeron_kube::internal::{
    cluster::Object,
    text::{describe, hide},
};
use serde_json::Value;

use super::{Arguments, Section};
use crate::{
    Check,
    commands::{
        Snapshot,
        snapshot::{Listing, assume},
    },
    config_key::ConfigKey,
    configs::NOTICE,
    crd::ACCESS,
    erased::guarded,
    family::{ConfigKind, Scope},
    sources::Input,
};

const CONFIGS_AT_ONCE: usize = 16;

pub(super) async fn check(snapshot: &Snapshot, arguments: &Arguments) -> Result<Vec<Section>> {
    let namespaces = BTreeSet::from([snapshot.namespace(arguments.namespace.as_deref()).to_owned()]);
    let (mut configs, mut general) = (Vec::new(), Vec::new());
    for (kind, store) in ConfigKind::used_by(snapshot.scopes).filter_map(|it| Some((it, snapshot.configs.store(it)?))) {
        let scope = if kind == ConfigKind::Namespaced { Scope::Namespaced } else { Scope::Cluster };
        let Listing { objects, gap, .. } = Listing::read(store, scope, &namespaces).await?;
        general.extend(gap.map(|error| Check::warning(format!("Some were not checked: {error}"))));
        for whole in &objects {
            configs.push((kind, assume(store, whole)?));
        }
    }
    configs.retain(|(_, config)| {
        let is_elsewhere =
            arguments.namespace.as_ref().zip(config.meta.namespace.as_ref()).is_some_and(|(a, b)| a != b);
        !is_elsewhere && arguments.provider_config.as_ref().is_none_or(|name| *name == config.meta.name)
    });
    if configs.is_empty() {
        general.push(Check::failure("None was found: create one, or check --provider-config and --namespace."));
    }
    let sections = stream::iter(&configs).map(async |(kind, config)| {
        let key = ConfigKey { kind: *kind, key: config.key() };
        (key.to_string(), test(snapshot, &key, config).await)
    });
    let mut sections: Vec<_> = sections.buffered(CONFIGS_AT_ONCE).collect().await;
    sections.extend((!general.is_empty()).then(|| ("Provider configs".into(), general)));
    Ok(sections)
}

async fn test(snapshot: &Snapshot, key: &ConfigKey, config: &Object) -> Vec<Check> {
    let sources = snapshot.configs.sources(key, config);
    let local = sources.iter().flatten().filter(|source| Input::of(source).is_none());
    let mut checks: Vec<_> = local
        .map(|it| Check::warning(format!("It reads {it}. This test uses yours, and not the provider's.")))
        .collect();
    if key.kind == ConfigKind::Cluster && config.spec::<Value>().is_ok_and(|spec| spec[ACCESS].is_null()) {
        checks.push(Check::warning(
            "It has no spec.access, so every namespace may create with it, and none may import: add rules.",
        ));
    }
    let session = match snapshot.session(key).await {
        Ok(session) => session,
        Err(error) => return [checks, vec![Check::failure(error.to_string())]].concat(),
    };
    let (connect, client, limit) = (&snapshot.connect, &session.client, snapshot.shared.options.call_timeout);
    let explain = |error: anyhow::Error| describe(&error, session.inputs.secrets());
    if let Err(error) = guarded(limit, connect.check(client)).await {
        checks.push(Check::failure(format!("Cannot use {}: {}", session.server, explain(error))));
        return checks;
    }
    checks.push(Check::ok(format!("{} answers, and accepts the credential.", session.server).trim_start()));
    match guarded(limit, connect.diagnose(config.spec_text(), client)).await {
        Ok(found) => checks
            .extend(found.into_iter().map(|it| Check { message: hide(&it.message, session.inputs.secrets()), ..it })),
        Err(error) => checks.push(Check::failure(explain(error))),
    }
    match guarded(limit, connect.credential_expiry(client)).await {
        Ok(at) => checks.push(expiry(at, Utc::now())),
        Err(error) => checks.push(Check::warning(format!("The credential's expiry is not known: {}", explain(error)))),
    }
    checks
}

fn expiry(at: Option<Time>, now: Time) -> Check {
    match at.map(|at| (at.date_naive(), at - now <= NOTICE)) {
        None => Check::ok("The server gives no expiry for the credential."),
        Some((day, false)) => Check::ok(format!("The credential expires on {day}.")),
        Some((day, true)) => Check::warning(format!("The credential expires on {day}: replace it before then.")),
    }
}
