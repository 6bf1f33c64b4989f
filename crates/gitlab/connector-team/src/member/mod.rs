//! Direct memberships. No request here reaches a membership that is inherited.

mod name;

use std::marker::PhantomData;

use anyhow::{Context, Result, anyhow, ensure};
use chrono::Utc;
use gitlab_api_types::team::{Level, Member, MemberParameters, MemberSettings, MemberState};
use gitlab_client::{Client, Collection, Endpoint, Owner};
use longeron::{
    Area, Connector, Created, Creator, Deleted, Deletion, Diff, Discovered, ErrorClass, Identity, Marker, Observed,
    Prerequisite, Resource, Time, Updated, async_trait,
};
use serde_json::{Value, json};

use self::name::{Name, User, last_day};
use crate::{
    json::{as_state, decode},
    owner,
    report::{before_create, invalid, unreadable},
};

/// Manages the direct memberships at one [`Level`].
#[derive(Debug)]
pub struct Members<L>(PhantomData<L>);

impl<L> Default for Members<L> {
    fn default() -> Self {
        Self(PhantomData)
    }
}

#[async_trait]
impl<L: Level> Connector for Members<L> {
    type Kind = Member<L>;
    type Client = Client;

    async fn observe(&self, client: &Client, resource: &Resource<Self::Kind>) -> Result<Option<Observed<Self::Kind>>> {
        let name = match Name::parse(&resource.external_name) {
            Ok(name) => name,
            Err(why) => return Ok(unreadable(&why)),
        };
        let Some(member) = endpoint(client, &name, resource.state.as_ref()).await? else { return Ok(None) };
        let Some(row) = owner::read(client, name.owner, &member.polled(resource.is_routine)).await? else {
            return Ok(None);
        };
        let mut observed = interpret(resource, &name, &row)?;
        // Only a stranger is asked about: the config may have another credential than when the member was added.
        if let Some(creator) =
            row["created_by"]["id"].as_u64().filter(|_| !resource.is_verified && !resource.is_created)
            && !resource.is_routine
            && creator != client.user_id().await?
        {
            observed.creator = Creator::SomeoneElse;
        }
        Ok(Some(observed))
    }

    async fn observe_many(
        &self,
        client: &Client,
        resources: &[Resource<Self::Kind>],
    ) -> Result<Vec<Option<Observed<Self::Kind>>>> {
        let known = |it: &Resource<Self::Kind>| {
            let name = Name::parse(&it.external_name).ok()?;
            Some((name.user_id(it.state.as_ref())?, name))
        };
        let known: Vec<_> = resources.iter().map(known).collect();
        let owners: Vec<_> = known.iter().map(|it| it.as_ref().map(|(_, name)| name.owner)).collect();
        let is_match = |index: usize, row: &Value| known[index].as_ref().is_some_and(|(id, _)| row["id"] == *id);
        let rows = owner::find_rows(client, &owners, &|owner| Some(members(owner)), &is_match).await;
        let answers = resources.iter().zip(known).zip(rows);
        Ok(answers.map(|((resource, known), row)| interpret(resource, &known?.1, &row?).ok()).collect())
    }

    async fn create(
        &self,
        client: &Client,
        resource: &Resource<Self::Kind>,
        _: &Marker,
    ) -> Result<Created<Self::Kind>> {
        let (name, body) = body_to_add(client, resource).await?;
        let row = client.post(&members(name.owner), &body).await?;
        let mut created = Created::new(&resource.external_name);
        created.state = Some(state(&name, &row)?);
        Ok(created)
    }

    async fn update(&self, client: &Client, resource: &Resource<Self::Kind>, _: &Diff) -> Result<Updated<Self::Kind>> {
        let member = existing(client, &resource.external_name, resource.state.as_ref()).await?;
        client.put::<Value>(&member, &body(client, &resource.parameters.settings)?).await?;
        Ok(Updated::default())
    }

    async fn delete_and_confirm(&self, client: &Client, resource: &Resource<Self::Kind>) -> Result<Deleted> {
        let member = existing(client, &resource.external_name, resource.state.as_ref()).await?;
        // By default GitLab also removes the user from every subgroup and project of a group.
        owner::remove(client, &member.with("skip_subresources", true)).await
    }

    async fn discover(&self, client: &Client, area: &Area) -> Result<Vec<Discovered<Self::Kind>>> {
        let Some((owner, place)) = owner::of_area(area, Some(L::GROUP)) else { return Ok(Vec::new()) };
        let rows: Vec<Value> = client.patient().list(&members(owner)).await?;
        rows.iter().filter(|row| !is_bot_of(owner, row)).map(|row| discovered(owner, place.clone(), row)).collect()
    }

    async fn check_create(&self, client: &Client, resource: &Resource<Self::Kind>) -> Result<()> {
        body_to_add(client, resource).await?;
        owner::target(resource.parameters.level.owner())?.check_shown(client).await
    }

    async fn check_update(&self, client: &Client, resource: &Resource<Self::Kind>) -> Result<()> {
        body(client, &resource.parameters.settings).map(drop)
    }

    fn validate(&self, MemberParameters { level, settings }: &MemberParameters<L>) -> Result<()> {
        Name::of(level.owner(), settings).and_then(|_| last_day(settings)).map(drop)
    }

    fn external_name(&self, resource: &Resource<Self::Kind>) -> Option<String> {
        Name::of(resource.parameters.level.owner(), &resource.parameters.settings).ok().map(|name| name.to_string())
    }

    async fn delete(&self, client: &Client, resource: &Resource<Self::Kind>) -> Result<()> {
        self.delete_and_confirm(client, resource).await.map(drop)
    }

    fn server_time(&self, client: &Client) -> Option<Time> {
        client.server_time()
    }

    fn placement(&self, parameters: &MemberParameters<L>) -> String {
        owner::placement_of(parameters.level.owner())
    }

    fn prerequisites(&self, parameters: &MemberParameters<L>) -> Vec<Prerequisite> {
        owner::prerequisites(parameters.level.owner())
    }

    async fn locate(&self, client: &Client, resource: &Resource<Self::Kind>) -> Result<Option<String>> {
        owner::target(resource.parameters.level.owner())?.locate(client, owner::lookup_age(resource.is_routine)).await
    }
}

fn interpret<L: Level>(resource: &Resource<Member<L>>, name: &Name, row: &Value) -> Result<Observed<Member<L>>> {
    let (MemberParameters { level, settings }, state) = (&resource.parameters, state(name, row)?);
    let diff = Diff::new().compare("accessLevel", Some(&Some(settings.access_level)), &state.access_level).compare(
        "expiresAt",
        last_day(settings).ok().flatten().as_ref(),
        &state.expires_at.map(|time| time.date_naive()),
    );
    let misplaced = match Name::of(level.owner(), settings) {
        Ok(desired) if name.is_same(&desired, &state) => None,
        Ok(desired) => Some(format!(
            "this is the membership {name}, but the spec describes {desired}: a membership cannot pass to another \
             user, group or project, so change the spec back and create another object"
        )),
        Err(why) => Some(why.to_string()),
    };
    let identity = Identity::new(None, state.created_at);
    let mut observed = Observed::new(state).with_diff(diff);
    (observed.misplaced, observed.identity) = (misplaced, Some(identity));
    if !resource.is_created && settings.remove_imported != Some(true) {
        observed.deletion = Deletion::Leave(format!(
            "the membership {name} existed before this object, so it stays: spec.forProvider.removeImported was not set"
        ));
    }
    Ok(observed)
}

/// Whether the member is a bot that comes and goes with one of the owner's access tokens or security policies.
fn is_bot_of(owner: Owner, row: &Value) -> bool {
    let prefix = format!("{}_bot", owner::placement(owner).replace('/', "_"));
    row["username"].as_str().is_some_and(|name| name.trim_start_matches("gitlab_security_policy_").starts_with(&prefix))
}

fn discovered<L: Level>(owner: Owner, mut parameters: Value, row: &Value) -> Result<Discovered<Member<L>>> {
    let username: String = decode(&row["username"])?;
    let id = decode(&row["id"])?;
    let mut names = [User::Named(username.to_lowercase()), User::Id(id)].map(|user| Name { owner, user }.to_string());
    // Only an administrator can look a blocked user up by name.
    if row["state"] == "active" {
        parameters["userName"] = json!(username);
    } else {
        parameters["userID"] = json!(id);
        names.reverse();
    }
    (parameters["accessLevel"], parameters["expiresAt"]) = (row["access_level"].clone(), row["expires_at"].clone());
    let [name, alias] = names;
    let mut found = Discovered::new(name, username, decode(&parameters)?);
    found.aliases.push(alias);
    Ok(found)
}

fn state(name: &Name, row: &Value) -> Result<MemberState> {
    let mut state = as_state(row);
    ensure!(row["id"].is_u64(), "GitLab's reply names no user: check baseURL, and any proxy");
    (state["userID"], state["id"]) = (row["id"].clone(), name.to_string().into());
    decode(&state)
}

async fn body_to_add<L: Level>(client: &Client, resource: &Resource<Member<L>>) -> Result<(Name, Value)> {
    let MemberParameters { level, settings } = &resource.parameters;
    let (desired, name) = (Name::of(level.owner(), settings)?, Name::parse(&resource.external_name).map_err(invalid)?);
    if name != desired {
        return Err(invalid(anyhow!(
            "the external name is {name}, but the spec describes {desired}: remove the annotation"
        )));
    }
    let mut body = body(client, settings)?;
    let user = look_up(client, &name, None).await.map_err(before_create)?;
    let missing =
        || ErrorClass::Rejected.wrap(anyhow!("GitLab has no user with the name in spec.forProvider.userName"));
    body["user_id"] = user.ok_or_else(missing)?.into();
    Ok((name, body))
}

fn body(client: &Client, settings: &MemberSettings) -> Result<Value> {
    let (mut body, today) =
        (json!({"access_level": settings.access_level}), client.server_time().unwrap_or_else(Utc::now));
    match last_day(settings).map_err(invalid)? {
        Some(Some(day)) if day <= today.date_naive() => {
            return Err(invalid(anyhow!(
                "the membership ended on {day}: change spec.forProvider.expiresAt, or delete this object"
            )));
        }
        Some(day) => body["expires_at"] = json!(day),
        None => {}
    }
    Ok(body)
}

fn members(owner: Owner) -> Endpoint {
    Endpoint::of(owner, Collection::Members)
}

/// The user's ID. `None` if GitLab has no user of that name.
async fn look_up(client: &Client, name: &Name, last: Option<&MemberState>) -> Result<Option<u64>> {
    let (None, User::Named(username)) = (name.user_id(last), &name.user) else { return Ok(name.user_id(last)) };
    let users: Vec<Value> = client.get(&Endpoint::users_named(username)).await?;
    let is_named = |user: &&Value| user["username"].as_str().is_some_and(|it| it.eq_ignore_ascii_case(username));
    users.iter().find(is_named).map(|user| decode(&user["id"])).transpose()
}

async fn endpoint(client: &Client, name: &Name, last: Option<&MemberState>) -> Result<Option<Endpoint>> {
    Ok(look_up(client, name, last).await?.map(|id| members(name.owner).item(id)))
}

/// The endpoint of a membership that has just been observed.
async fn existing(client: &Client, external_name: &str, last: Option<&MemberState>) -> Result<Endpoint> {
    endpoint(client, &Name::parse(external_name)?, last).await?.context("GitLab no longer has the user")
}

#[cfg(test)]
mod tests {
    use gitlab_api_types::team::InGroup;
    use gitlab_client::PathKind;

    use super::*;

    #[test]
    fn a_blocked_member_is_imported_by_id() {
        for (state, name) in [("active", "group/7/@alice"), ("blocked", "group/7/42")] {
            let row = json!({"id": 42, "username": "Alice", "state": state, "access_level": 30});
            let found = discovered::<InGroup>(PathKind::Group.with_id(7), json!({"groupId": 7}), &row).unwrap();
            let MemberParameters { level, settings } = &found.parameters;
            assert_eq!([found.external_name, Name::of(level.owner(), settings).unwrap().to_string()], [name; 2]);
        }
    }
}
