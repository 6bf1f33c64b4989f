//! Which tokens are an object's own. Only these are ever changed or deleted.

use anyhow::Result;
use bootstrap_api_types::BootstrapToken;
use longeron::Resource;
use secrecy::ExposeSecret;

use crate::{
    Target,
    look::TOKEN,
    token::{self, NAME, OWNER, Owner, Stored},
};

type Object = Resource<BootstrapToken>;

/// An object's tokens.
pub(crate) struct Owned {
    /// What they are labelled with. After a restore, it has the UID that the object had before.
    pub(crate) owner: Owner,
    tokens: Vec<Stored>,
}

impl Owned {
    /// The tokens that have the object's UID or, if there are none, those that it had before a restore.
    pub(crate) async fn find(target: &Target, object: &Object) -> Result<Self> {
        let mut tokens = target.tokens_with(OWNER, &object.uid).await?;
        // The old ones may have been restored after it made a new one.
        if tokens.is_empty() || object.is_deleting {
            let earlier = from_before_a_restore(target, object).await?;
            tokens.extend(earlier.into_iter().filter(|it| it.owner.as_ref() != Some(&object.uid)));
        }
        let uid = tokens.first().and_then(|it| it.owner.as_ref()).unwrap_or(&object.uid);
        Ok(Self { owner: Owner::new(uid, &object.name), tokens })
    }

    pub(crate) fn tokens(&self) -> &[Stored] {
        &self.tokens
    }

    pub(crate) fn get(&self, id: &str) -> Option<&Stored> {
        self.tokens.iter().find(|it| it.id == id)
    }

    /// The token that rotations from `id` have led to, if `id` and perhaps some after it are gone.
    pub(crate) fn successor_of(&self, id: &str, earlier: &[String]) -> Option<String> {
        let later: Vec<_> = self.tokens.iter().filter(|it| !earlier.contains(&it.id)).collect();
        token::first_successor(&self.owner.uid, id, &later)
    }
}

/// A token is the object's if it carries the object's name and the object's saved ID leads to it. Neither is enough alone.
async fn from_before_a_restore(target: &Target, object: &Object) -> Result<Vec<Stored>> {
    let id = &object.external_name;
    if !token::is_id(id) {
        return Ok(Vec::new());
    }
    let mut named = target.tokens_with(NAME, &Owner::new(&object.uid, &object.name).name).await?;
    let earlier = object.state.iter().flat_map(|state| &state.previous_token_ids);
    let saved: Vec<_> = earlier.chain([id]).collect();
    let mut owners: Vec<_> = named.iter().filter_map(|it| it.owner.clone()).collect();
    owners.sort();
    owners.dedup();
    owners.retain(|owner| {
        let tokens: Vec<_> = named.iter().filter(|it| it.owner.as_ref() == Some(owner)).collect();
        tokens.iter().any(|it| saved.contains(&&it.id)) || token::first_successor(owner, id, &tokens).is_some()
    });
    named.retain(|it| it.owner.as_ref().is_some_and(|owner| owners.contains(owner)));
    if named.is_empty() { unnamed(target, object).await } else { Ok(named) }
}

/// A token that version 0.1 made carries no name. It is the object's if the connection Secret holds its value.
async fn unnamed(target: &Target, object: &Object) -> Result<Vec<Stored>> {
    let id = &object.external_name;
    let Some(published) = object.published.get(TOKEN).and_then(|it| token::secret_of(it, id)) else {
        return Ok(Vec::new());
    };
    let is_published = |it: &Stored| it.secret().is_some_and(|it| it.expose_secret() == published.expose_secret());
    match target.token(id).await?.filter(|it| !it.is_named && is_published(it)).and_then(|it| it.owner) {
        Some(owner) => target.tokens_with(OWNER, &owner).await,
        None => Ok(Vec::new()),
    }
}
