//! What a provider that serves a share knows about the objects of other shares.
//!
//! It caches none of them. Each question is answered by a live list, which the reconciles that ask together share.

mod claims;
mod kinds;
pub(crate) mod labels;
mod lists;
mod own;
mod tally;

use std::sync::Arc;

use self::{claims::Claims, kinds::ManagedKind, own::OwnObjects, tally::Tallies};
pub(crate) use self::{kinds::LiveKind, lists::Lists};
use crate::{
    Options,
    erased::AnyConnector,
    family::{Family, Scope},
};

/// Exists only if the provider serves less than the whole cluster.
pub(crate) struct OtherShares {
    /// The provider's scopes, including one that this share does not serve.
    pub(crate) scopes: &'static [Scope],
    pub(crate) own: Arc<OwnObjects>,
    pub(crate) claims: Claims,
    pub(crate) tallies: Tallies,
}

impl OtherShares {
    pub(crate) fn new(
        client: &kube::Client,
        options: &Options,
        family: &Family,
        scopes: &'static [Scope],
        connectors: &[Arc<dyn AnyConnector>],
    ) -> Self {
        let kinds = connectors.iter().enumerate().flat_map(|(position, connector)| {
            let kind = |scope| LiveKind::new(client, connector.resource(family, scope));
            scopes.iter().map(move |&scope| ManagedKind { connector: position, scope, live: kind(scope) })
        });
        let (kinds, own) = (kinds.collect::<Arc<[_]>>(), Arc::<OwnObjects>::default());
        let claims = Claims::new(kinds.clone(), own.clone(), options.retry);
        Self { scopes, own, claims, tallies: Tallies::new(kinds, options.retry) }
    }
}
