//! The part of the cluster that one process serves.
//!
//! In a share, an object that a cache lacks may belong to another share. So a controller that would conclude "gone" or
//! "unused" from a miss must ask the API server.

mod namespaces;
mod reports;
mod selector;
#[cfg(test)]
mod tests;

use std::fmt;

use anyhow::{Context, Result};
use clap::{ArgMatches, Args, Command, FromArgMatches, error::ErrorKind};
use longeron_core::wire::{Meta, digest};

pub use self::{
    namespaces::Namespaces,
    reports::Reports,
    selector::{Labels, Selector},
};
use super::cluster::Filter;

/// Which objects a process serves, as `--namespaces` and `--selector` give it. By default, it is the whole cluster.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Share {
    namespaces: Namespaces,
    selector: Selector,
}

impl Share {
    /// The share that these values of `--namespaces` and `--selector` give.
    ///
    /// # Errors
    ///
    /// If a value is not valid. The error says what would be accepted.
    pub fn new(namespaces: Option<&str>, selector: Option<&str>) -> Result<Self> {
        let namespaces = namespaces.map(str::parse).transpose().context("invalid value for --namespaces")?;
        let selector = selector.map(str::parse).transpose().context("invalid value for --selector")?;
        Ok(Self { namespaces: namespaces.unwrap_or_default(), selector: selector.unwrap_or_default() })
    }

    /// Whether it is the whole cluster.
    pub fn is_whole(&self) -> bool {
        self.namespaces.is_all() && self.selector.is_empty()
    }

    /// Its namespaces.
    pub fn namespaces(&self) -> &Namespaces {
        &self.namespaces
    }

    /// Its label selector.
    pub fn selector(&self) -> &Selector {
        &self.selector
    }

    /// Whether the object's namespace and labels put it in this share.
    pub fn contains(&self, object: &Meta) -> bool {
        self.namespaces.contains(object.namespace.as_deref()) && self.selector.matches(&object.labels)
    }

    /// The name of its Lease, where `whole` is the name for the whole cluster.
    pub fn lease(&self, whole: &str) -> String {
        if self.is_whole() { whole.into() } else { format!("{whole}-{}", digest(self.to_string().as_bytes())) }
    }

    /// Its objects of a namespaced kind.
    pub fn objects(&self) -> Filter {
        Filter::All.within(&self.namespaces).matching(&self.selector)
    }

    /// Narrows `filter` to the objects that have the selector's labels, and that name one of the namespaces in `label`.
    pub fn labelled(&self, filter: Filter, label: &str) -> Filter {
        filter.matching(&self.selector).matching(&self.namespaces.in_label(label))
    }

    /// A filter that needs rights in the whole cluster. A share that lists its namespaces may have none, and then runs
    /// without these objects.
    pub fn if_allowed(&self, filter: Filter) -> Filter {
        if self.namespaces.listed().is_some() { filter.optional() } else { filter }
    }
}

/// The flags, in one spelling for all equal shares. The Lease's name comes from this text, so it must not change.
impl fmt::Display for Share {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let namespaces = (!self.namespaces.is_all()).then(|| format!("--namespaces='{}'", self.namespaces));
        let selector = (!self.selector.is_empty()).then(|| format!("--selector='{}'", self.selector));
        f.write_str(&namespaces.into_iter().chain(selector).collect::<Vec<_>>().join(" "))
    }
}

// Each value is checked by itself, so that clap can name it. The values of a repeated flag are then joined.
#[derive(Args)]
struct ShareFlags {
    /// Serve only these namespaces, as in a,b. Or serve cluster-scoped objects and all other namespaces, as in '!a,!b'
    #[arg(long, value_name = "NAMES", value_parser = |text: &str| text.parse::<Namespaces>().map(|_| text.to_owned()))]
    namespaces: Vec<String>,
    /// Serve only the objects that match this label selector, as in shard=a or 'shard notin (a,b)'
    #[arg(long, value_name = "SELECTOR", value_parser = |text: &str| text.parse::<Selector>().map(|_| text.to_owned()))]
    selector: Vec<String>,
}

impl Args for Share {
    fn augment_args(command: Command) -> Command {
        ShareFlags::augment_args(command)
    }

    fn augment_args_for_update(command: Command) -> Command {
        ShareFlags::augment_args_for_update(command)
    }
}

impl FromArgMatches for Share {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let ShareFlags { namespaces, selector } = ShareFlags::from_arg_matches(matches)?;
        let [namespaces, selector] = [namespaces, selector].map(|all| (!all.is_empty()).then(|| all.join(",")));
        Self::new(namespaces.as_deref(), selector.as_deref())
            .map_err(|error| clap::Error::raw(ErrorKind::ValueValidation, format!("{error:#}\n")))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|share| *self = share)
    }
}
