//! CI/CD variables. A variable is known by its owner, its key and its environment scope.

mod desired;
mod discovery;
mod name;

use std::marker::PhantomData;

use anyhow::{Result, anyhow, ensure};
use gitlab_api_types::team::{Level, OwnerRef, Variable, VariableParameters, VariableState};
use gitlab_client::{Client, Collection, Endpoint, Owner, PathKind, Reason};
use longeron::{
    Area, Connector, Created, Creator, Deleted, Diff, Discovered, ErrorClass, Marker, Observed, Prerequisite, Resource,
    Source, Time, Updated, async_trait,
};
use serde_json::{Value, json};

use self::{desired::Desired, name::Name};
use crate::{
    json::{as_state, decode},
    owner,
    report::{before_create, invalid, unreadable},
};

const MAX_DESCRIPTION: usize = 255;

/// Manages the CI/CD variables at one [`Level`].
#[derive(Debug)]
pub struct Variables<L>(PhantomData<L>);

impl<L> Default for Variables<L> {
    fn default() -> Self {
        Self(PhantomData)
    }
}

#[async_trait]
impl<L: Level> Connector for Variables<L> {
    type Kind = Variable<L>;
    type Client = Client;

    async fn observe(&self, client: &Client, resource: &Resource<Self::Kind>) -> Result<Option<Observed<Self::Kind>>> {
        let name = match Name::parse(&resource.external_name) {
            Ok(name) => name,
            Err(why) => return Ok(unreadable(&why)),
        };
        let row = owner::read(client, name.owner, &name.endpoint().polled(resource.is_routine)).await?;
        row.map(|row| interpret(resource, &name, &row)).transpose()
    }

    async fn observe_new(
        &self,
        client: &Client,
        resource: &Resource<Self::Kind>,
    ) -> Result<Option<Observed<Self::Kind>>> {
        let name = Name::parse(&resource.external_name)?;
        match describe(client, &name, resource.parameters.settings.description.as_deref().unwrap_or_default()).await {
            Ok(row) => interpret(resource, &name, &row).map(Some),
            Err(error) if matches!(error.reason(), Reason::Throttled(_)) => Err(error.into()),
            // The marker is then removed in a step of its own, which reports any failure.
            Err(_) => self.observe(client, resource).await,
        }
    }

    async fn observe_many(
        &self,
        client: &Client,
        resources: &[Resource<Self::Kind>],
    ) -> Result<Vec<Option<Observed<Self::Kind>>>> {
        let names: Vec<_> = resources.iter().map(|it| Name::parse(&it.external_name).ok()).collect();
        let owners: Vec<_> = names.iter().map(|name| name.as_ref().map(|name| name.owner)).collect();
        let is_match = |index: usize, row: &Value| names[index].as_ref().is_some_and(|name| name.matches(row));
        let list = |owner| Some(Endpoint::of(owner, Collection::Variables));
        let rows = owner::find_rows(client, &owners, &list, &is_match).await;
        let answers = resources.iter().zip(names).zip(rows);
        Ok(answers.map(|((resource, name), row)| interpret(resource, &name?, &row?).ok()).collect())
    }

    async fn create(
        &self,
        client: &Client,
        resource: &Resource<Self::Kind>,
        marker: &Marker,
    ) -> Result<Created<Self::Kind>> {
        let (name, settings) = (Name::of(&resource.parameters).map_err(invalid)?, &resource.parameters.settings);
        if name.to_string() != resource.external_name {
            return Err(invalid(anyhow!(
                "the spec describes {name}, and not the external name: remove the annotation"
            )));
        }
        let mut body = Desired::new(settings, &resource.inputs).body(None).map_err(refused)?;
        body["description"] =
            marker.append_to(settings.description.as_deref().unwrap_or_default(), MAX_DESCRIPTION).into();
        add(client, &name, body).await.map(|()| Created::new(&resource.external_name))
    }

    async fn update(&self, client: &Client, resource: &Resource<Self::Kind>, _: &Diff) -> Result<Updated<Self::Kind>> {
        let desired = Desired::new(&resource.parameters.settings, &resource.inputs);
        let body = desired.body(resource.state.as_ref()).map_err(refused)?;
        let name = Name::parse(&resource.external_name)?;
        let row = client.put(&name.endpoint(), &body).await?;
        let mut updated = Updated::default();
        updated.state = Some(state(&name, &row, desired.inline_digest())?.0);
        Ok(updated)
    }

    async fn delete_and_confirm(&self, client: &Client, resource: &Resource<Self::Kind>) -> Result<Deleted> {
        owner::remove(client, &Name::parse(&resource.external_name)?.endpoint()).await
    }

    async fn unmark(&self, client: &Client, resource: &Resource<Self::Kind>) -> Result<()> {
        let seen = resource.state.as_ref().map(|state| &state.description);
        let description = resource.parameters.settings.description.as_ref().or(seen).map_or("", String::as_str);
        let name = Name::parse(&resource.external_name)?;
        state(&name, &describe(client, &name, description).await?, None).map(drop)
    }

    async fn discover(&self, client: &Client, area: &Area) -> Result<Vec<Discovered<Self::Kind>>> {
        let Some((owner, place)) = owner::of_area(area, Some(L::GROUP)) else { return Ok(Vec::new()) };
        let rows: Vec<Value> = client.patient().list(&Endpoint::of(owner, Collection::Variables)).await?;
        rows.iter().map(|row| discovery::discovered(owner, place.clone(), row)).collect()
    }

    async fn check_create(&self, client: &Client, resource: &Resource<Self::Kind>) -> Result<()> {
        Desired::new(&resource.parameters.settings, &resource.inputs).body(None).map_err(refused)?;
        owner::target(resource.parameters.level.owner())?.check_shown(client).await?;
        check_licence(client, &Name::of(&resource.parameters)?).await
    }

    async fn check_update(&self, _: &Client, resource: &Resource<Self::Kind>) -> Result<()> {
        let desired = Desired::new(&resource.parameters.settings, &resource.inputs);
        desired.body(resource.state.as_ref()).map(drop).map_err(refused)
    }

    fn sources(&self, resource: &Resource<Self::Kind>) -> Vec<Source> {
        desired::source(&resource.parameters.settings).into_iter().collect()
    }

    fn validate(&self, parameters: &VariableParameters<L>) -> Result<()> {
        Name::of(parameters).map(drop)
    }

    fn external_name(&self, resource: &Resource<Self::Kind>) -> Option<String> {
        Name::of(&resource.parameters).ok().map(|name| name.to_string())
    }

    fn is_instance_wide(&self, parameters: &VariableParameters<L>) -> bool {
        parameters.level.owner() == OwnerRef::Instance
    }

    async fn delete(&self, client: &Client, resource: &Resource<Self::Kind>) -> Result<()> {
        self.delete_and_confirm(client, resource).await.map(drop)
    }

    fn server_time(&self, client: &Client) -> Option<Time> {
        client.server_time()
    }

    fn placement(&self, parameters: &VariableParameters<L>) -> String {
        owner::placement_of(parameters.level.owner())
    }

    fn prerequisites(&self, parameters: &VariableParameters<L>) -> Vec<Prerequisite> {
        owner::prerequisites(parameters.level.owner())
    }

    async fn locate(&self, client: &Client, resource: &Resource<Self::Kind>) -> Result<Option<String>> {
        owner::target(resource.parameters.level.owner())?.locate(client, owner::lookup_age(resource.is_routine)).await
    }
}

fn interpret<L: Level>(resource: &Resource<Variable<L>>, name: &Name, row: &Value) -> Result<Observed<Variable<L>>> {
    let (state, marker) = state(name, row, resource.state.as_ref().and_then(|last| last.value_digest.clone()))?;
    let desired = Desired::new(&resource.parameters.settings, &resource.inputs);
    let diff = desired.diff(&state, row["value"].as_str(), resource.are_inputs_applied);
    let mut observed = Observed::new(state).with_diff(diff);
    observed.misplaced = match Name::of(&resource.parameters) {
        Ok(desired) if desired == *name => None,
        Ok(desired) => Some(format!(
            "this is the variable {name}, but the spec describes {desired}: a variable cannot change its owner, key or \
             environment scope, so change the spec back and create another object"
        )),
        Err(why) => Some(why.to_string()),
    };
    // The marker stays until the create is on record.
    if marker.is_none() && !resource.is_verified && !resource.is_created {
        observed.creator = Creator::SomeoneElse;
    }
    observed.marker = marker;
    Ok(observed)
}

/// GitLab applies an update to a group's variable of another scope if the one that was meant has just been deleted.
fn state(name: &Name, row: &Value, value_digest: Option<String>) -> Result<(VariableState, Option<Marker>)> {
    let scope = &row["environment_scope"];
    ensure!(name.matches(row), "GitLab took the variable with the scope {scope} for {name}: check that variable");
    let state: VariableState = decode(&as_state(row))?;
    let (description, marker) = Marker::strip_from(&state.description);
    let (description, value_digest) = (description.into(), value_digest.filter(|_| state.hidden));
    Ok((VariableState { id: Some(name.to_string()), description, value_digest, ..state }, marker))
}

async fn describe(client: &Client, name: &Name, description: &str) -> Result<Value, gitlab_client::Error> {
    client.put(&name.endpoint(), &json!({"description": description})).await
}

/// Without a licence, GitLab drops the scope of a group's variable in silence, which gives it to every environment.
async fn check_licence(client: &Client, name: &Name) -> Result<()> {
    if let Owner::Group(id) = name.owner
        && name.scope.as_deref() != Some("*")
    {
        let group: Value = client.get(&Endpoint::one(PathKind::Group, id)).await.map_err(before_create)?;
        // The Enterprise Edition shows the first of these always, and the second with a licence.
        if group.get("membership_lock").is_some() && group.get("ip_restriction_ranges").is_none() {
            return Err(unlicensed());
        }
    }
    Ok(())
}

fn unlicensed() -> anyhow::Error {
    refused(anyhow!("spec.forProvider.environmentScope needs GitLab Premium in a group: use *"))
}

async fn add(client: &Client, name: &Name, mut body: Value) -> Result<()> {
    check_licence(client, name).await?;
    body["key"] = name.key.as_str().into();
    name.scope.iter().for_each(|scope| body["environment_scope"] = scope.as_str().into());
    let row: Value = client.post(&name.list(), &body).await?;
    if name.matches(&row) {
        return Ok(());
    }
    let widened = Name { scope: Some("*".into()), ..name.clone() };
    ensure!(widened.matches(&row), "GitLab created another variable than {name}");
    owner::remove(client, &widened.endpoint()).await?;
    Err(unlicensed())
}

/// Not `Invalid`, since a change to the Secret or in GitLab could mend it too.
fn refused(why: anyhow::Error) -> anyhow::Error {
    ErrorClass::Rejected.wrap(why)
}
