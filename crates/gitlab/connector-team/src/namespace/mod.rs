//! Groups and projects, which GitLab calls namespaces. They are known by ID alone, never by path.

mod creation;
mod deletion;
mod discovery;
mod observation;
mod settings;
mod shares;
mod shown;
mod spec;
mod update;

use std::marker::PhantomData;

use anyhow::Result;
use chrono::{NaiveDate, Utc};
use gitlab_api_types::team::{Group, Project};
use gitlab_client::{Client, Endpoint, Owner, PathKind};
use longeron::{
    Area, Connector, Created, Deleted, Diff, Discovered, Findings, Inputs, Marker, Observed, Prerequisite, Resource,
    Search, Source, Time, Updated, async_trait,
};
use serde_json::{Value, json};
pub use spec::Namespace;

use self::{
    settings::Settings,
    shown::{Shown, group_id},
    spec::{Memory, Spec},
};
use crate::{
    json::decode,
    owner,
    report::{id_in, unreadable},
};

/// Manages groups.
pub type Groups = Namespaces<Group>;
/// Manages projects.
pub type Projects = Namespaces<Project>;

/// Manages groups or projects.
#[derive(Debug)]
pub struct Namespaces<K>(PhantomData<K>);

impl<K> Default for Namespaces<K> {
    fn default() -> Self {
        Self(PhantomData)
    }
}

/// A [`Resource`] of either kind.
struct Subject<'a> {
    name: &'a str,
    spec: Spec<'a>,
    settings: Settings,
    memory: Memory,
    inputs: &'a Inputs,
    are_inputs_applied: bool,
    may_use_instance: bool,
    is_created: bool,
    is_verified: bool,
    is_deleting: bool,
    is_routine: bool,
}

impl<'a> Subject<'a> {
    fn new<K: Namespace>(resource: &'a Resource<K>) -> Self {
        let spec = K::spec(&resource.parameters);
        Self {
            name: &resource.name,
            settings: Settings::new(&spec.parameters, resource.may_use_instance),
            spec,
            memory: resource.state.as_ref().map(K::memory).unwrap_or_default(),
            inputs: &resource.inputs,
            are_inputs_applied: resource.are_inputs_applied,
            may_use_instance: resource.may_use_instance,
            is_created: resource.is_created,
            is_verified: resource.is_verified,
            is_deleting: resource.is_deleting,
            is_routine: resource.is_routine,
        }
    }

    fn import_url(&self) -> Result<Option<&str>> {
        self.spec.import_source.as_ref().map_or(Ok(self.spec.import_url), |source| self.inputs.text(source).map(Some))
    }

    /// The reconciler reports a Secret that is missing, and a create or an update reports one that is not text.
    fn import_url_if_read(&self) -> Option<&str> {
        self.import_url().ok().flatten()
    }
}

#[async_trait]
impl<K: Namespace> Connector for Namespaces<K> {
    type Kind = K;
    type Client = Client;

    async fn observe(&self, client: &Client, resource: &Resource<K>) -> Result<Option<Observed<K>>> {
        let (id, subject) = match id_in(&resource.external_name) {
            Ok(id) => (id, Subject::new(resource)),
            Err(why) => return Ok(unreadable(&why)),
        };
        let Some(shown) = observation::read(client, &subject, id).await? else { return Ok(None) };
        let deletion = match resource.is_deleting {
            true => deletion::decide(client, &subject.spec, &shown, subject.memory.is_marked_for_deletion).await?,
            false => longeron::Deletion::Proceed,
        };
        let mut observed = observation::interpret(client, resource, &subject, shown, false)?;
        observed.deletion = deletion;
        Ok(Some(observed))
    }

    /// Answers only for projects in groups. A list of groups leaves out too much, and no list has push rules.
    async fn observe_many(&self, client: &Client, resources: &[Resource<K>]) -> Result<Vec<Option<Observed<K>>>> {
        let subjects: Vec<_> = resources.iter().map(Subject::new).collect();
        let is_listed =
            |it: &Subject<'_>| it.spec.kind == PathKind::Project && !it.settings.has_push_rules() && !it.is_deleting;
        let groups: Vec<_> =
            subjects.iter().map(|it| it.spec.parent().filter(|_| is_listed(it)).map(Owner::Group)).collect();
        let ids: Vec<_> = resources.iter().map(|it| id_in(&it.external_name).ok()).collect();
        let is_match = |index: usize, row: &Value| ids[index].is_some_and(|id| row["id"] == id);
        let list = |owner| Some(Endpoint::children(group_id(owner)?, PathKind::Project));
        let rows = owner::find_rows(client, &groups, &list, &is_match).await;
        let answer = |((resource, subject), row): ((_, _), Option<Value>)| {
            observation::interpret(client, resource, subject, Shown::new(row?).ok()?, true).ok()
        };
        Ok(resources.iter().zip(&subjects).zip(rows).map(answer).collect())
    }

    async fn create(&self, client: &Client, resource: &Resource<K>, marker: &Marker) -> Result<Created<K>> {
        Ok(Created::new(creation::create(client, &Subject::new(resource), marker).await?.id.to_string()))
    }

    async fn update(&self, client: &Client, resource: &Resource<K>, diff: &Diff) -> Result<Updated<K>> {
        let state = update::update(client, &Subject::new(resource), id_in(&resource.external_name)?, diff).await?;
        let mut updated = Updated::default();
        updated.state = Some(decode(&state)?);
        Ok(updated)
    }

    async fn delete(&self, client: &Client, resource: &Resource<K>) -> Result<()> {
        self.delete_and_confirm(client, resource).await.map(drop)
    }

    async fn delete_and_confirm(&self, client: &Client, resource: &Resource<K>) -> Result<Deleted> {
        let (spec, is_surplus) = (K::spec(&resource.parameters), !resource.is_verified);
        deletion::delete(client, &spec, id_in(&resource.external_name)?, is_surplus).await
    }

    async fn find(&self, client: &Client, resource: &Resource<K>, search: &Search) -> Result<Findings> {
        creation::find(client, &Subject::new(resource), search).await
    }

    /// Keeps the text that GitLab has. If the marker crowded out the spec's, an update follows.
    async fn unmark(&self, client: &Client, resource: &Resource<K>) -> Result<()> {
        let (kind, id) = (K::spec(&resource.parameters).kind, id_in(&resource.external_name)?);
        let body = json!({"description": Shown::read(client, kind, id).await?.reply["description"]});
        Ok(client.put::<Value>(&Endpoint::one(kind, id), &body).await.map(drop)?)
    }

    async fn discover(&self, client: &Client, area: &Area) -> Result<Vec<Discovered<K>>> {
        match owner::of_area(area, K::GROUP) {
            Some((owner, _)) => discovery::discover(&client.patient(), owner).await,
            None => Ok(Vec::new()),
        }
    }

    async fn check_create(&self, client: &Client, resource: &Resource<K>) -> Result<()> {
        creation::check(client, &Subject::new(resource)).await
    }

    async fn check_update(&self, client: &Client, resource: &Resource<K>) -> Result<()> {
        let subject = Subject::new(resource);
        if subject.spec.path.is_none() || subject.spec.parent().is_none() {
            return Ok(());
        }
        creation::check_path(client, &subject, Some(id_in(&resource.external_name)?)).await
    }

    fn assume_deleted(&self, client: &Client, resource: &Resource<K>) {
        let kind = K::spec(&resource.parameters).kind;
        id_in(&resource.external_name).into_iter().for_each(|id| client.assume_deleted(kind.with_id(id)));
    }

    async fn locate(&self, client: &Client, resource: &Resource<K>) -> Result<Option<String>> {
        creation::locate(client, &Subject::new(resource)).await
    }

    fn sources(&self, resource: &Resource<K>) -> Vec<Source> {
        K::spec(&resource.parameters).import_source.into_iter().collect()
    }

    fn server_time(&self, client: &Client) -> Option<Time> {
        client.server_time()
    }

    fn validate(&self, parameters: &K::Parameters) -> Result<()> {
        K::spec(parameters).validate()
    }

    fn placement(&self, parameters: &K::Parameters) -> String {
        creation::placement(&K::spec(parameters))
    }

    fn prerequisites(&self, parameters: &K::Parameters) -> Vec<Prerequisite> {
        K::spec(parameters).prerequisites()
    }
}

fn today(client: &Client) -> NaiveDate {
    client.server_time().unwrap_or_else(Utc::now).date_naive()
}
