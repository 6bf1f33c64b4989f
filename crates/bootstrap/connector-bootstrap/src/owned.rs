//! Finds the tokens that belong to an object. The provider never changes or deletes any other token.

use std::collections::BTreeSet;

use anyhow::Result;
use bootstrap_api_types::BootstrapToken;
use longeron::Resource;
use secrecy::ExposeSecret;

use crate::target::Target;
use crate::token::{self, NAME_LABEL, Owner, TOKEN_KEY, TokenSecret, UID_LABEL};

pub(crate) type Object = Resource<BootstrapToken>;

pub(crate) struct OwnedTokens {
    /// The tokens' labels. After a restore, the UID is the one that the object had before.
    pub(crate) owner: Owner,
    pub(crate) tokens: Vec<TokenSecret>,
}

impl OwnedTokens {
    /// Lists the tokens that have the object's UID or, if there are none, the tokens that it had before a restore.
    pub(crate) async fn list(target: &Target, object: &Object) -> Result<Self> {
        let mut tokens = target.list_tokens(UID_LABEL, &object.uid).await?;
        // Deletion needs both sets, because the old Secrets may have been restored after the object created a new one.
        if tokens.is_empty() || object.is_deleting {
            let earlier = list_from_before_restore(target, object).await?;
            tokens.extend(earlier.into_iter().filter(|it| it.owner_uid.as_ref() != Some(&object.uid)));
        }
        let uid = tokens.first().and_then(|it| it.owner_uid.as_ref()).unwrap_or(&object.uid);
        Ok(Self { owner: Owner::new(uid, &object.name), tokens })
    }

    pub(crate) fn get(&self, id: &str) -> Option<&TokenSecret> {
        self.tokens.iter().find(|it| it.id == id)
    }
}

/// Lists tokens that have the object's name label, if their owner also has an ID that the object saved or rotated to.
async fn list_from_before_restore(target: &Target, object: &Object) -> Result<Vec<TokenSecret>> {
    let id = &object.external_name;
    if !token::is_id(id) {
        return Ok(Vec::new());
    }
    let mut named = target.list_tokens(NAME_LABEL, &Owner::new(&object.uid, &object.name).name_digest).await?;
    let saved: Vec<_> = object.state.iter().flat_map(|state| &state.previous_token_ids).chain([id]).collect();
    let mut owners: BTreeSet<_> = named.iter().filter_map(|it| it.owner_uid.clone()).collect();
    // Following another owner's rotations is slow. It is needless if the ID came from this object's own UID.
    let may_be_restored = !owners.is_empty() && token::first_successor(&object.uid, "", &[id]).is_none();
    owners.retain(|owner| {
        let ids: Vec<_> = named.iter().filter(|it| it.owner_uid.as_ref() == Some(owner)).map(|it| &*it.id).collect();
        saved.iter().any(|id| ids.contains(&id.as_str()))
            || (may_be_restored && token::first_successor(owner, id, &ids).is_some())
    });
    named.retain(|it| it.owner_uid.as_ref().is_some_and(|owner| owners.contains(owner)));
    if named.is_empty() { list_without_name_label(target, object).await } else { Ok(named) }
}

/// A token from version 0.1 has no name label. It belongs to the object if the connection Secret contains its value.
async fn list_without_name_label(target: &Target, object: &Object) -> Result<Vec<TokenSecret>> {
    let id = &object.external_name;
    let Some(published) = object.published.get(TOKEN_KEY).and_then(|it| token::parse_secret(it, id)) else {
        return Ok(Vec::new());
    };
    let is_published = |it: &TokenSecret| it.secret().is_some_and(|it| it.expose_secret() == published.expose_secret());
    match target.get_token(id).await?.filter(|it| !it.has_name_label && is_published(it)).and_then(|it| it.owner_uid) {
        Some(owner) => target.list_tokens(UID_LABEL, &owner).await,
        None => Ok(Vec::new()),
    }
}
