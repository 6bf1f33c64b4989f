//! What a provider author writes.

mod check;
mod connect;
mod discovery;
mod inputs;
#[cfg(doctest)]
mod mistakes;
mod values;

use std::time::Duration;

use anyhow::{Result, anyhow};
use async_trait::async_trait;
pub use check::{Check, Severity};
pub use connect::Connect;
pub(crate) use discovery::Undiscoverable;
pub use discovery::{Area, AreaFlag, Discovered};
pub use inputs::Inputs;
use longeron_core::{
    Diff, ErrorClass, ManagedKind, Marker, Operation, Prerequisite, Replacement, Source, Time, TokenSpec, plan::Deleted,
};
pub use values::{Created, Findings, Issued, Observed, Progress, Resource, Search, Updated};

type Parameters<C> = <<C as Connector>::Kind as ManagedKind>::Parameters;

/// How the token of `K` is replaced.
const fn replacement<K: ManagedKind>() -> Replacement {
    match K::TOKEN {
        Some(TokenSpec { replacement, .. }) => replacement,
        None => Replacement::Never,
    }
}

/// Observes, creates, updates and deletes one kind of external resource.
///
/// A connector returns values and writes nothing to Kubernetes: the reconciler saves whatever it returns. One
/// connector serves both the cluster-scoped and the namespaced kind. Calls for one object never overlap within a
/// process; calls for different objects do.
///
/// # Errors
///
/// An error's text is shown to users, so it should name the field and the fix, and hold no secret. Give it an
/// [`ErrorClass`] when it is certain that nothing happened. A call that panics or outlasts `--call-timeout` counts as
/// an error of unknown outcome, and affects that object alone.
///
/// # Surviving a crash during `create`
///
/// Choose one:
///
/// - If you can choose the name, implement [`external_name`](Self::external_name).
/// - If the server chooses it, put the [`Marker`] on what you create, report it in [`Observed::marker`], and
///   implement [`find`](Self::find) and [`unmark`](Self::unmark).
///
/// With neither, an interrupted create stops the object until a person has checked, as in Crossplane.
///
/// # Methods that a kind needs
///
/// A kind that has a token needs [`reissue`](Self::reissue), or [`find`](Self::find) if the token has successors. A kind
/// that has operations needs [`progress`](Self::progress). `cargo build` fails if such a method is missing.
#[async_trait]
pub trait Connector: Send + Sync + 'static {
    /// The kind that it serves.
    type Kind: ManagedKind;
    /// What the provider's [`Connect`] yields.
    type Client: Send + Sync + 'static;

    /// Looks at the external resource, and changes nothing. Called in every reconcile once there is an external name.
    ///
    /// `None` means that the server itself says there is no such thing: the reconciler then creates another, or lets
    /// a deleted object go, once the resource is older than `--creation-grace`. When you cannot tell, return an error.
    /// Give it the class [`ErrorClass::Hidden`] if the server's reply means either "gone" or "hidden".
    async fn observe(
        &self,
        client: &Self::Client,
        resource: &Resource<Self::Kind>,
    ) -> Result<Option<Observed<Self::Kind>>>;

    /// Is called in place of `observe` once, straight after a create has been recorded.
    ///
    /// To save time, it may remove the marker while it looks. It then reports none.
    async fn observe_new(
        &self,
        client: &Self::Client,
        resource: &Resource<Self::Kind>,
    ) -> Result<Option<Observed<Self::Kind>>> {
        self.observe(client, resource).await
    }

    /// Looks at many external resources in few requests, and answers in their order. Called for polls.
    ///
    /// The resources share a provider config, and those of one [placement](Self::placement) come together. An answer
    /// only ever saves a call: if it is `None` or missing, if it shows anything new, or if this fails, `observe` is
    /// asked about that resource, and decides. So answer exactly as `observe` would, or not at all.
    async fn observe_many(
        &self,
        _client: &Self::Client,
        _resources: &[Resource<Self::Kind>],
    ) -> Result<Vec<Option<Observed<Self::Kind>>>> {
        Ok(Vec::new())
    }

    /// Creates the external resource. Send the request once: the reconciler decides whether a repeat is safe.
    ///
    /// The details are written to the connection Secret before anything else, and shutdown waits for that.
    async fn create(
        &self,
        client: &Self::Client,
        resource: &Resource<Self::Kind>,
        marker: &Marker,
    ) -> Result<Created<Self::Kind>>;

    /// Corrects the `diff` that `observe` just reported. A repeat must be harmless.
    async fn update(
        &self,
        client: &Self::Client,
        resource: &Resource<Self::Kind>,
        diff: &Diff,
    ) -> Result<Updated<Self::Kind>>;

    /// Deletes the external resource, or starts to. Called until `observe` finds it gone, so one that is already gone
    /// is no error. Also called for a surplus one that [`find`](Self::find) turned up.
    async fn delete(&self, client: &Self::Client, resource: &Resource<Self::Kind>) -> Result<()>;

    /// Like [`delete`](Self::delete), and says how the server answered. This is what the reconciler calls.
    ///
    /// Implement it if `observe` cannot always tell that a resource is gone: [`Deleted::Confirmed`] is then the proof.
    /// Implement it too if the delete's own lookup may lag, so that its "not found" is not taken for acceptance.
    async fn delete_and_confirm(&self, client: &Self::Client, resource: &Resource<Self::Kind>) -> Result<Deleted> {
        self.delete(client, resource).await.map(|()| Deleted::Requested)
    }

    /// Asks about an operation that `create`, `update` or `delete_and_confirm` returned, and changes nothing.
    ///
    /// Called, with backoff, until the operation ends or is older than `--operation-timeout`. The operation is stored
    /// on the object, so this goes on after a restart.
    async fn progress(
        &self,
        _client: &Self::Client,
        _resource: &Resource<Self::Kind>,
        _operation: &Operation,
    ) -> Result<Progress<Self::Kind>> {
        const { assert!(!Self::Kind::HAS_OPERATIONS, "the kind has operations: implement Connector::progress") };
        Ok(Progress::Ended)
    }

    /// The Secrets and ConfigMaps that the spec names. Their values are in [`Resource::inputs`].
    ///
    /// A namespaced object may name only those of its own namespace. A change to one starts a reconcile at once. While
    /// one is missing, nothing is created or updated. Values of Secrets that have 8 bytes or more are removed from
    /// messages, but not from a [`Diff`].
    fn sources(&self, _resource: &Resource<Self::Kind>) -> Vec<Source> {
        Vec::new()
    }

    /// Whether a read may fail to show an earlier write, as with database replicas or caches.
    ///
    /// If so, a missing resource and a changed token are believed only `--creation-grace` after our own write.
    fn reads_may_lag(&self) -> bool {
        true
    }

    /// What the server's clock shows now, if that is known without a request.
    ///
    /// It is stored with each attempt to create, and handed to [`find`](Self::find) as [`Search::server_since`].
    fn server_time(&self, _client: &Self::Client) -> Option<Time> {
        None
    }

    /// Refuses parameters that cannot work. That stops creates and updates, but not token renewal or deletion.
    fn validate(&self, _parameters: &Parameters<Self>) -> Result<()> {
        Ok(())
    }

    /// The external name for an object that has none, where the caller chooses it. It is stored before `create`.
    ///
    /// If something already has that name, the object is refused until its user imports that. A name that contains the
    /// object's UID can be nobody else's, and so needs no person even if every annotation is lost.
    fn external_name(&self, _resource: &Resource<Self::Kind>) -> Option<String> {
        None
    }

    /// Where a create with these parameters lands, such as `region/eu`. It is stored with each attempt and handed to
    /// [`find`](Self::find), so that an edit of the spec cannot hide what the attempt made.
    fn placement(&self, _parameters: &Parameters<Self>) -> String {
        String::new()
    }

    /// Whether a resource with these parameters serves the whole external system, and not one part of it.
    ///
    /// Through a `ClusterProviderConfig`, such a resource needs an access rule with `allowInstance`.
    fn is_instance_wide(&self, _parameters: &Parameters<Self>) -> bool {
        false
    }

    /// The other resources of this provider that a resource with these parameters is put in or draws on.
    ///
    /// Through a `ClusterProviderConfig` that has no access rules, each must be managed by an object in the same
    /// namespace. Otherwise nothing is created or updated.
    fn prerequisites(&self, _parameters: &Parameters<Self>) -> Vec<Prerequisite> {
        Vec::new()
    }

    /// The path, such as `acme/app`, that the server gives for the place that the parameters name.
    ///
    /// Called before a create or an import, if the provider config has access rules with `paths`. Also called for an
    /// existing resource unless [`Observed::path`] is set. `None` means that the server shows no such place, or has no
    /// paths: no rule with `paths` then allows the resource.
    async fn locate(&self, _client: &Self::Client, _resource: &Resource<Self::Kind>) -> Result<Option<String>> {
        Ok(None)
    }

    /// Lists the things that carry a marker, after a create of unknown outcome.
    ///
    /// The reconciler keeps those of this object, adopts one and deletes the rest. A list that may have gaps must be
    /// an error, since an empty one leads to another create.
    async fn find(
        &self,
        _client: &Self::Client,
        _resource: &Resource<Self::Kind>,
        _search: &Search,
    ) -> Result<Findings> {
        const {
            let has_successors = matches!(replacement::<Self::Kind>(), Replacement::Successor);
            assert!(!has_successors, "the kind's token has successors: implement Connector::find");
        };
        Ok(Findings::Impossible("this provider cannot search for what it created".into()))
    }

    /// Lists the external resources that are directly in `area`, for the subcommand `import`, and changes nothing.
    ///
    /// `observe` must find no difference from the parameters. Leave out those that hold defaults, give a secret value as
    /// a [`KeySelector`](crate::KeySelector) with no namespace, and give what a [reference](ManagedKind::REFERENCES)
    /// could fill in as its plain value. Without this method, `import` says that it cannot list the kind.
    async fn discover(&self, _client: &Self::Client, _area: &Area) -> Result<Vec<Discovered<Self::Kind>>> {
        Err(Undiscoverable.into())
    }

    /// Fails as `create` would, where this is known from reads alone. Called by `diff` in place of `create`, and before a
    /// refused create is tried again.
    ///
    /// If what it is to be in is not found, give the error the class [`ErrorClass::Hidden`]: that may be about to be created.
    async fn check_create(&self, _client: &Self::Client, _resource: &Resource<Self::Kind>) -> Result<()> {
        Ok(())
    }

    /// Called by `diff` in place of `update`. Fails as that would, where this is known from reads alone.
    async fn check_update(&self, _client: &Self::Client, _resource: &Resource<Self::Kind>) -> Result<()> {
        Ok(())
    }

    /// Called by `diff --delete` in place of `delete`. It must send nothing.
    ///
    /// Implement it only if `observe` has one deletion [wait](Observed::deletion) for another.
    fn assume_deleted(&self, _client: &Self::Client, _resource: &Resource<Self::Kind>) {}

    /// Removes the marker that `observe` just reported, and changes nothing else. A repeat must be harmless.
    async fn unmark(&self, _client: &Self::Client, _resource: &Resource<Self::Kind>) -> Result<()> {
        Ok(())
    }

    /// Replaces the token of a kind that has [one](ManagedKind::TOKEN), on the same external resource.
    ///
    /// Called when the token is due, lost, revoked or asked for, and only once the Secret is known to be writable.
    async fn reissue(&self, _client: &Self::Client, _resource: &Resource<Self::Kind>) -> Result<Issued> {
        const {
            assert!(
                !matches!(replacement::<Self::Kind>(), Replacement::Reissue),
                "the kind has a token: implement Connector::reissue, or use TokenSpec::replaced_by"
            );
        };
        Err(ErrorClass::Invalid.wrap(anyhow!("this provider cannot issue another: delete the object and recreate it")))
    }

    /// Creates the [successor](Replacement::Successor) of the token that `resource` is. By default, as `create` does.
    ///
    /// Called when `reissue` would be. The successor must carry the marker, so the server must choose its name. The old
    /// token is passed to `observe` and `delete` once the [overlap](Self::overlap) has ended.
    async fn create_successor(
        &self,
        client: &Self::Client,
        resource: &Resource<Self::Kind>,
        marker: &Marker,
    ) -> Result<Created<Self::Kind>> {
        self.create(client, resource, marker).await
    }

    /// How long a token goes on working after its successor is published. By default, `--token-overlap`.
    fn overlap(&self, _parameters: &Parameters<Self>) -> Option<Duration> {
        None
    }

    /// Whether a resource with these parameters has the kind's [token](ManagedKind::TOKEN). One whose user gives the
    /// password, for example, has none.
    fn has_token(&self, _parameters: &Parameters<Self>) -> bool {
        true
    }

    /// How long before its expiry the token is to be replaced. By default, with a third of its life left.
    fn renew_before(&self, _parameters: &Parameters<Self>) -> Option<Duration> {
        None
    }
}
