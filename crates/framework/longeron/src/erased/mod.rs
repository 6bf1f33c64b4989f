//! Erases a provider's types, so that the reconciler is compiled only once, and contains the provider's panics and
//! delays.

mod connect;

use std::{
    any::Any,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, anyhow, ensure};
use async_trait::async_trait;
use chrono::TimeDelta;
use futures::FutureExt;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::core::ApiResource;
use longeron_core::{
    ConnectionDetails, Diff, ErrorClass, ManagedKind, Marker, Operation, Reference, Replacement, Time,
    plan::{Deleted, Present, SpecInfo},
    wire::Managed,
};
use longeron_kube::internal::{cluster::merge::stored, salvage, text::describe};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(crate) use self::connect::{AnyConnect, Connection};
use crate::{
    Area, Connector, Created, Discovered, Findings, Inputs, Issued, Observed, Progress, Resource, Search, crd,
    family::{Family, Scope},
};

pub(crate) type AnyClient = Arc<dyn Any + Send + Sync>;

/// Runs a provider's code, turning a panic or an overrun into an error of unknown outcome.
pub(crate) async fn guarded<T>(limit: Duration, call: impl Future<Output = Result<T>>) -> Result<T> {
    match tokio::time::timeout(limit, AssertUnwindSafe(call).catch_unwind()).await {
        Ok(result) => result.unwrap_or_else(|_| Err(panicked())),
        Err(_) => Err(anyhow!("no answer within {limit:?}")),
    }
}

fn contained<T>(call: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(call)).unwrap_or_else(|_| Err(panicked()))
}

// The panic's own text may hold a secret.
fn panicked() -> anyhow::Error {
    anyhow!("the provider panicked, which is a bug: its log says where")
}

fn decode<'de, T: Deserialize<'de>>(field: &str, from: impl serde::Deserializer<'de>) -> Result<T> {
    serde_path_to_error::deserialize(from).map_err(|error| {
        let path = format!("{field}.{}", error.path());
        ErrorClass::Invalid.wrap(anyhow!("{} is not valid: {}", path.trim_end_matches('.'), error.inner()))
    })
}

fn client<T: 'static>(client: &AnyClient) -> Result<&T> {
    client.downcast_ref().context("the client is of another provider")
}

/// The managed resource that a connector is called for.
pub(crate) struct Subject<'a> {
    pub(crate) object: &'a Managed,
    pub(crate) external_name: &'a str,
    pub(crate) state: Option<&'a Value>,
    pub(crate) published: Option<&'a ConnectionDetails>,
    pub(crate) inputs: Option<&'a Inputs>,
    pub(crate) are_inputs_applied: bool,
    pub(crate) is_named_by_user: bool,
    pub(crate) is_verified: bool,
    pub(crate) is_created: bool,
    pub(crate) may_use_instance: bool,
    pub(crate) is_new: bool,
    pub(crate) is_routine: bool,
}

/// What a create or an update returned.
pub(crate) struct Written {
    pub(crate) name: String,
    pub(crate) state: Option<Value>,
    pub(crate) details: ConnectionDetails,
    pub(crate) token_expires_at: Option<Time>,
    /// The operation, if the server is still working on the request.
    pub(crate) operation: Option<String>,
}

/// [`Discovered`], on JSON.
pub(crate) struct AnyDiscovered {
    pub(crate) external_name: String,
    pub(crate) aliases: Vec<String>,
    /// The text to name its object after.
    pub(crate) name: String,
    pub(crate) parameters: Value,
    pub(crate) marker: Option<Marker>,
}

/// [`Progress`], on JSON.
pub(crate) enum AnyProgress {
    Running,
    Created(Written),
    Ended,
    Failed(String),
}

/// [`Connector`], on JSON.
#[async_trait]
pub(crate) trait AnyConnector: Send + Sync {
    fn resource(&self, family: &Family, scope: Scope) -> ApiResource;
    fn crd(&self, family: &Family, scope: Scope) -> Result<CustomResourceDefinition>;
    fn references(&self) -> &'static [Reference];
    fn has_operations(&self) -> bool;
    /// `overlap` is the default for a token that has successors.
    fn spec_info(&self, object: &Managed, overlap: Duration) -> SpecInfo;
    /// `spec.forProvider` without the fields that do not decode, if the rest then does.
    fn salvage(&self, parameters: &str) -> Option<Value>;
    fn reads_may_lag(&self) -> bool;
    fn server_time(&self, client: &AnyClient) -> Option<Time>;
    async fn locate(&self, client: &AnyClient, subject: Subject<'_>) -> Result<Option<String>>;
    async fn observe(&self, client: &AnyClient, subject: Subject<'_>) -> Result<Option<Present>>;
    async fn observe_many(&self, client: &AnyClient, subjects: Vec<Subject<'_>>) -> Result<Vec<Option<Present>>>;
    async fn create(&self, client: &AnyClient, subject: Subject<'_>, marker: &Marker) -> Result<Written>;
    async fn create_successor(&self, client: &AnyClient, subject: Subject<'_>, marker: &Marker) -> Result<Written>;
    async fn progress(&self, client: &AnyClient, subject: Subject<'_>, operation: &Operation) -> Result<AnyProgress>;
    async fn update(&self, client: &AnyClient, subject: Subject<'_>, diff: &Diff) -> Result<Written>;
    async fn delete(&self, client: &AnyClient, subject: Subject<'_>) -> Result<Deleted>;
    async fn find(&self, client: &AnyClient, subject: Subject<'_>, search: &Search) -> Result<Findings>;
    async fn unmark(&self, client: &AnyClient, subject: Subject<'_>) -> Result<()>;
    async fn reissue(&self, client: &AnyClient, subject: Subject<'_>) -> Result<Issued>;
    async fn discover(&self, client: &AnyClient, area: &Area) -> Result<Vec<AnyDiscovered>>;
    async fn check_create(&self, client: &AnyClient, subject: Subject<'_>) -> Result<()>;
    async fn check_update(&self, client: &AnyClient, subject: Subject<'_>) -> Result<()>;
    fn assume_deleted(&self, client: &AnyClient, subject: Subject<'_>) -> Result<()>;
}

impl Subject<'_> {
    fn typed<K: ManagedKind>(&self) -> Result<Resource<K>> {
        let meta = &self.object.meta;
        Ok(Resource {
            name: meta.name.clone(),
            namespace: meta.namespace.clone(),
            uid: meta.uid.to_string(),
            external_name: self.external_name.into(),
            parameters: decode("spec.forProvider", &self.object.spec.for_provider)?,
            state: self.state.and_then(|state| K::State::deserialize(state).ok()),
            published: self.published.cloned().unwrap_or_default(),
            token_expires_at: self.state.and(self.object.status.token_expires_at()),
            inputs: self.inputs.cloned().unwrap_or_default(),
            are_inputs_applied: self.are_inputs_applied,
            is_named_by_user: self.is_named_by_user,
            is_verified: self.is_verified,
            is_created: self.is_created,
            placement: self.object.created_at_placement().map(Into::into),
            may_use_instance: self.may_use_instance,
            is_deleting: meta.is_deleting(),
            is_routine: self.is_routine,
        })
    }
}

/// Gives `None` for a state that cannot be encoded. An error would lose the name and the token that came with it.
fn json(value: Option<impl Serialize>) -> Option<Value> {
    stored(&value?).ok().filter(Value::is_object)
}

fn present<K: ManagedKind>(observed: Observed<K>) -> Present {
    Present {
        state: json(Some(observed.state)),
        diff: observed.diff,
        details: observed.details,
        has_irreplaceable_details: observed.has_irreplaceable_details,
        unavailable: observed.unavailable,
        misplaced: observed.misplaced,
        path: observed.path,
        obstacle: observed.obstacle,
        deletion: observed.deletion,
        contents: observed.contents,
        renamed_to: observed.renamed_to.map(Into::into),
        identity: observed.identity,
        server_clock_ahead: TimeDelta::zero(),
        creator: observed.creator,
        other_owner: None,
        marker: observed.marker,
        token_is_current: observed.token_is_current,
        token_expires_at: observed.token_expires_at,
        defaults: json(observed.defaults),
        again_at: observed.again_at,
        conditions: observed.conditions,
        events: observed.events,
    }
}

fn written<K: ManagedKind>(created: Created<K>) -> Result<Written> {
    let Created { external_name: name, state, details, token_expires_at, operation } = created;
    ensure!(!name.is_empty() || operation.is_some(), "the provider returned no external name, which is a bug");
    Ok(Written { name, state: json(state), details, token_expires_at, operation })
}

#[async_trait]
impl<C: Connector> AnyConnector for C {
    fn resource(&self, family: &Family, scope: Scope) -> ApiResource {
        family.managed::<C::Kind>(scope)
    }

    fn crd(&self, family: &Family, scope: Scope) -> Result<CustomResourceDefinition> {
        crd::managed::<C::Kind>(family, scope)
    }

    fn references(&self) -> &'static [Reference] {
        C::Kind::REFERENCES
    }

    fn has_operations(&self) -> bool {
        C::Kind::HAS_OPERATIONS
    }

    fn spec_info(&self, object: &Managed, overlap: Duration) -> SpecInfo {
        let token = C::Kind::TOKEN;
        let subject = Subject {
            object,
            external_name: "",
            state: None,
            published: None,
            inputs: None,
            are_inputs_applied: false,
            is_named_by_user: false,
            is_verified: false,
            is_created: false,
            may_use_instance: false,
            is_new: false,
            is_routine: false,
        };
        let spec_info = contained(|| {
            let resource = subject.typed::<C::Kind>()?;
            let has_successors = token.is_some_and(|token| token.replacement == Replacement::Successor);
            let namespace = object.meta.namespace.as_deref();
            Ok(SpecInfo {
                token: token.filter(|_| self.has_token(&resource.parameters)),
                overlap: self.overlap(&resource.parameters).unwrap_or(overlap),
                sources: Connector::sources(self, &resource).iter().map(|source| source.within(namespace)).collect(),
                unreadable: None,
                undecodable: None,
                warning: None,
                is_instance_wide: self.is_instance_wide(&resource.parameters),
                invalid: self.validate(&resource.parameters).err().map(|error| describe(&error, [])),
                placement: self.placement(&resource.parameters),
                chosen_name: self
                    .external_name(&resource)
                    .filter(|name| !name.is_empty() && !has_successors)
                    .map(Into::into),
                has_implicit_name: C::Kind::HAS_IMPLICIT_NAME,
                prerequisites: self.prerequisites(&resource.parameters),
                renew_before: self.renew_before(&resource.parameters),
            })
        });
        spec_info.unwrap_or_else(|error| SpecInfo {
            token,
            has_implicit_name: C::Kind::HAS_IMPLICIT_NAME,
            undecodable: Some(describe(&error, [])),
            ..SpecInfo::default()
        })
    }

    fn salvage(&self, parameters: &str) -> Option<Value> {
        let kept = salvage::fields::<<C::Kind as ManagedKind>::Parameters>(parameters)?;
        serde_json::from_str(&kept).ok()
    }

    async fn locate(&self, any: &AnyClient, subject: Subject<'_>) -> Result<Option<String>> {
        Connector::locate(self, client(any)?, &subject.typed()?).await
    }

    fn reads_may_lag(&self) -> bool {
        Connector::reads_may_lag(self)
    }

    fn server_time(&self, any: &AnyClient) -> Option<Time> {
        Connector::server_time(self, any.downcast_ref()?)
    }

    async fn observe(&self, any: &AnyClient, subject: Subject<'_>) -> Result<Option<Present>> {
        let (client, resource) = (client(any)?, subject.typed()?);
        let observed = if subject.is_new {
            self.observe_new(client, &resource)
        } else {
            Connector::observe(self, client, &resource)
        };
        Ok(observed.await?.map(present))
    }

    async fn observe_many(&self, any: &AnyClient, subjects: Vec<Subject<'_>>) -> Result<Vec<Option<Present>>> {
        let resources: Vec<_> = subjects.iter().map(Subject::typed).collect::<Result<_>>()?;
        let observed = Connector::observe_many(self, client(any)?, &resources).await?;
        Ok(observed.into_iter().map(|observed| observed.map(present)).collect())
    }

    async fn create(&self, any: &AnyClient, subject: Subject<'_>, marker: &Marker) -> Result<Written> {
        written(Connector::create(self, client(any)?, &subject.typed()?, marker).await?)
    }

    async fn create_successor(&self, any: &AnyClient, subject: Subject<'_>, marker: &Marker) -> Result<Written> {
        written(Connector::create_successor(self, client(any)?, &subject.typed()?, marker).await?)
    }

    async fn progress(&self, any: &AnyClient, subject: Subject<'_>, operation: &Operation) -> Result<AnyProgress> {
        Ok(match Connector::progress(self, client(any)?, &subject.typed()?, operation).await? {
            Progress::Running | Progress::Created(Created { operation: Some(_), .. }) => AnyProgress::Running,
            Progress::Created(created) => AnyProgress::Created(written(created)?),
            Progress::Ended => AnyProgress::Ended,
            Progress::Failed(why) => AnyProgress::Failed(why),
        })
    }

    async fn update(&self, any: &AnyClient, subject: Subject<'_>, diff: &Diff) -> Result<Written> {
        let updated = Connector::update(self, client(any)?, &subject.typed()?, diff).await?;
        let name = subject.external_name.into();
        Ok(Written {
            name,
            state: json(updated.state),
            details: updated.details,
            token_expires_at: None,
            operation: updated.operation,
        })
    }

    async fn delete(&self, any: &AnyClient, subject: Subject<'_>) -> Result<Deleted> {
        Ok(match self.delete_and_confirm(client(any)?, &subject.typed()?).await? {
            Deleted::Pending(_) if !C::Kind::HAS_OPERATIONS => Deleted::Requested,
            answer => answer,
        })
    }

    async fn find(&self, any: &AnyClient, subject: Subject<'_>, search: &Search) -> Result<Findings> {
        Connector::find(self, client(any)?, &subject.typed()?, search).await
    }

    async fn unmark(&self, any: &AnyClient, subject: Subject<'_>) -> Result<()> {
        Connector::unmark(self, client(any)?, &subject.typed()?).await
    }

    async fn reissue(&self, any: &AnyClient, subject: Subject<'_>) -> Result<Issued> {
        Connector::reissue(self, client(any)?, &subject.typed()?).await
    }

    async fn discover(&self, any: &AnyClient, area: &Area) -> Result<Vec<AnyDiscovered>> {
        let erase = |Discovered { external_name, aliases, name, parameters, marker }: Discovered<C::Kind>| {
            let name = format!("{}/{name}", area.path);
            Ok(AnyDiscovered { external_name, aliases, name, parameters: stored(&parameters)?, marker })
        };
        Connector::discover(self, client(any)?, area).await?.into_iter().map(erase).collect()
    }

    async fn check_create(&self, any: &AnyClient, subject: Subject<'_>) -> Result<()> {
        Connector::check_create(self, client(any)?, &subject.typed()?).await
    }

    async fn check_update(&self, any: &AnyClient, subject: Subject<'_>) -> Result<()> {
        Connector::check_update(self, client(any)?, &subject.typed()?).await
    }

    fn assume_deleted(&self, any: &AnyClient, subject: Subject<'_>) -> Result<()> {
        contained(|| {
            Connector::assume_deleted(self, client(any)?, &subject.typed()?);
            Ok(())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_panic_or_an_overrun_is_an_unknown_outcome_that_quotes_nothing() {
        let limit = Duration::from_secs(60);
        let panicked = guarded::<()>(limit, async { panic!("hunter2") }).await.unwrap_err();
        let hung = guarded::<()>(limit, std::future::pending()).await.unwrap_err();
        for error in [panicked, hung] {
            assert_eq!(ErrorClass::of(&error), ErrorClass::Unknown);
            assert!(!format!("{error:#}").contains("hunter2"));
        }
    }
}
