//! `import`: prints manifests for external resources that exist.

mod manifests;
mod names;

use std::{collections::BTreeSet, process::ExitCode, sync::Arc};

use anyhow::{Context, Result, bail, ensure};
use clap::{Arg, ArgAction, ArgGroup, ArgMatches};
use futures::{StreamExt, future::join_all, stream};
use longeron_core::{
    access::{Access, Place, Request, Verdict},
    wire::{Managed, Meta},
};
use longeron_kube::internal::{cluster::Key, text::describe};

use self::manifests::{Found, Output};
use super::{
    Snapshot, print, printable,
    snapshot::{Listing, assume},
};
use crate::{
    Area, AreaFlag,
    config_key::ConfigKey,
    configs::Session,
    connector::Undiscoverable,
    erased::guarded,
    family::{ConfigKind, Scope},
    reconciler::KindContext,
};

/// How many areas are searched at a time.
const AREAS_AT_ONCE: usize = 4;

#[derive(Clone, Debug, clap::Args)]
#[command(about = None, long_about = None)]
pub(crate) struct Arguments {
    /// The provider config to connect with: a ProviderConfig in the namespace, or else a ClusterProviderConfig
    #[arg(long, value_name = "NAME", default_value = "default")]
    provider_config: String,
    /// The namespace of the manifests [default: that of the current context]
    #[arg(short, long)]
    namespace: Option<String>,
    /// Print the cluster-scoped kinds, and use the cluster-scoped ProviderConfig
    #[arg(long)]
    cluster_scoped: bool,
    /// Let the objects update and delete what they import. Without this, they only observe it
    #[arg(long)]
    manage: bool,
    /// The provider's own flags that were given, with their values.
    #[arg(skip)]
    areas: Vec<(&'static str, String)>,
}

/// Adds the provider's own flags to the subcommand.
pub(crate) fn with_area_flags(command: clap::Command, flags: &[AreaFlag]) -> clap::Command {
    let argument = |AreaFlag { name, value_name, help }: &AreaFlag| {
        let argument = Arg::new(name).long(name).help(help).action(ArgAction::Append).display_order(0);
        match value_name {
            Some(value_name) => argument.value_name(value_name),
            None => argument.num_args(0).default_missing_value(""),
        }
    };
    let group = ArgGroup::new("area").args(flags.iter().map(|it| it.name)).multiple(true).required(!flags.is_empty());
    command.args(flags.iter().map(argument)).group(group)
}

impl Arguments {
    pub(crate) fn read_area_flags(&mut self, matches: &ArgMatches, flags: &[AreaFlag]) {
        let values = |flag: &AreaFlag| matches.get_many::<String>(flag.name).into_iter().flatten().cloned();
        self.areas = flags.iter().flat_map(|flag| values(flag).map(|value| (flag.name, value))).collect();
    }
}

pub(crate) async fn run(snapshot: Snapshot, arguments: &Arguments) -> Result<ExitCode> {
    let is_cluster_scoped = arguments.cluster_scoped || !snapshot.scopes.contains(&Scope::Namespaced);
    let scope = if is_cluster_scoped { Scope::Cluster } else { Scope::Namespaced };
    let namespace = snapshot.namespace(arguments.namespace.as_deref());
    let config = find_config(&snapshot, scope, namespace, &arguments.provider_config).await?;
    let session = snapshot.session(&config).await?;
    read_objects(&snapshot, scope, namespace).await?;

    eprintln!("Looking for what to search on {}.", printable(&session.server));
    let call = snapshot.connect.areas(&session.client, &arguments.areas);
    let areas = guarded(snapshot.shared.options.operation_timeout, call).await;
    let areas = areas.map_err(|error| anyhow::anyhow!(describe(&error, session.inputs.secrets())))?;
    let (found, failures) = discover(&snapshot, scope, &session, &areas).await;

    let output = Output { snapshot: &snapshot, scope, namespace, config: &config, manages: arguments.manage };
    let (yaml, summary) = output.write(&session.server, found)?;
    print(&yaml)?;
    summary.iter().chain(&failures).for_each(|line| eprintln!("{}", printable(line)));
    if let Some(why) = import_refusal(&snapshot, &session, namespace) {
        eprintln!("These manifests would be refused, because {why}");
    }
    ensure!(failures.is_empty(), "the output lacks what could not be listed: mend that, or leave it out with --kinds");
    Ok(ExitCode::SUCCESS)
}

/// Why the config's access rules let the namespace import nothing at all.
fn import_refusal(snapshot: &Snapshot, session: &Session, namespace: &str) -> Option<String> {
    let meta = Meta { namespace: Some(namespace.into()), ..Meta::default() };
    let user = Managed { meta, spec: Default::default(), status: Default::default() };
    let refusal = |(_, context): &(_, Arc<KindContext>)| match session.access(&user, &context.kind.name) {
        Access::Shared(grant) => match grant.check(Request::Import, &Place::default()) {
            Verdict::Refused(why) => Some(why),
            _ => None,
        },
        _ => None,
    };
    snapshot
        .kinds
        .iter()
        .filter(|(scope, _)| *scope == Scope::Namespaced)
        .map(refusal)
        .collect::<Option<Vec<_>>>()?
        .pop()
}

async fn find_config(snapshot: &Snapshot, scope: Scope, namespace: &str, name: &str) -> Result<ConfigKey> {
    let candidates = match scope {
        Scope::Cluster => &[(ConfigKind::Legacy, None)][..],
        Scope::Namespaced => &[(ConfigKind::Namespaced, Some(namespace)), (ConfigKind::Cluster, None)],
    };
    let keys: Vec<_> = candidates.iter().map(|&(kind, at)| ConfigKey { kind, key: Key::new(at, name) }).collect();
    for key in &keys {
        let store = snapshot.configs.store(key.kind).context("the provider has no such kind of config")?;
        if store.find(&key.key).await.with_context(|| format!("cannot read {key}"))?.is_some() {
            return Ok(key.clone());
        }
    }
    let names: Vec<_> = keys.iter().map(ToString::to_string).collect();
    bail!("there is no {}: check --provider-config, --namespace and --cluster-scoped", names.join(" and no "))
}

/// Caches the objects that may already manage something.
async fn read_objects(snapshot: &Snapshot, wanted: Scope, namespace: &str) -> Result<()> {
    let (namespaces, mut gaps) = (BTreeSet::from([namespace.to_owned()]), Vec::new());
    let listings = snapshot.kinds.iter().map(|(scope, context)| Listing::read(&context.store, *scope, &namespaces));
    for ((scope, context), listing) in snapshot.kinds.iter().zip(join_all(listings).await) {
        let Listing { objects, gap, is_refused } = listing?;
        match gap {
            Some(error) if is_refused && *scope == wanted => {
                bail!("{error}: get that right, or leave it out with --kinds")
            }
            gap => gaps.extend(gap),
        }
        objects.iter().try_for_each(|whole| assume(&context.store, whole).map(drop))?;
    }
    if let Some(first) = gaps.first() {
        eprintln!("What an object manages is not skipped if you may not list that object: {first}");
    }
    Ok(())
}

/// Everything in `areas`, in their order, and a line about each list that failed.
async fn discover(
    snapshot: &Snapshot,
    scope: Scope,
    session: &Arc<Session>,
    areas: &[Area],
) -> (Vec<Found>, Vec<String>) {
    let kinds: Vec<_> = snapshot.kinds.iter().filter(|(own, _)| *own == scope).map(|(_, context)| context).collect();
    let limit = snapshot.shared.options.operation_timeout;
    let search = async |area| {
        (area, join_all(kinds.iter().map(|it| guarded(limit, it.connector.discover(&session.client, area)))).await)
    };
    let mut results = stream::iter(areas).map(search).buffered(AREAS_AT_ONCE).enumerate();
    let (mut found, mut failures) = (Vec::new(), Vec::new());
    while let Some((position, (area, lists))) = results.next().await {
        let (before, path) = (found.len(), if area.path.is_empty() { &session.server } else { &area.path });
        for (&context, listed) in kinds.iter().zip(lists) {
            match listed {
                Ok(all) => {
                    found.extend(all.into_iter().map(|resource| Found { context: context.clone(), position, resource }))
                }
                Err(error) if error.is::<Undiscoverable>() && position > 0 => {}
                Err(error) if error.is::<Undiscoverable>() => eprintln!("Leaving out {}: {error}", context.kind.name),
                Err(error) => {
                    let why = describe(&error, session.inputs.secrets());
                    failures.push(format!("Cannot list {} in {path}: {why}", context.kind.name));
                }
            }
        }
        eprintln!("[{}/{}] {}: {} found", position + 1, areas.len(), printable(path), found.len() - before);
    }
    (found, failures)
}
