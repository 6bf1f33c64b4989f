//! The groups that a group is shared with.

use std::collections::BTreeMap;

use anyhow::Result;
use chrono::NaiveDate;
use gitlab_api_types::team::GroupShare;
use gitlab_client::{Client, Collection, Endpoint, Owner};
use longeron::ErrorClass;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{json::decode, owner};

pub(super) const FIELD: &str = "sharedWithGroups";

/// The terms of each share, by the other group's ID.
pub(super) type Shares = BTreeMap<i64, Terms>;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Terms {
    group_access_level: i64,
    expires_at: Option<NaiveDate>,
}

/// Leaves out a share that has ended, which GitLab removes by itself.
pub(super) fn desired(shares: &[GroupShare], today: NaiveDate) -> Shares {
    let terms = |it: &GroupShare| Terms {
        group_access_level: it.group_access_level,
        expires_at: it.expires_at.map(|time| time.date_naive()),
    };
    let all = shares.iter().filter_map(|share| Some((share.group_id?, terms(share))));
    all.filter(|(_, terms)| terms.expires_at.is_none_or(|day| day > today)).collect()
}

pub(super) fn shown(reply: &Value) -> Result<Shares> {
    let rows: Vec<Value> = decode(&reply["shared_with_groups"])?;
    rows.iter().map(|row| Ok((decode(&row["group_id"])?, decode(row)?))).collect()
}

/// GitLab cannot edit a share. So one with other terms is removed and added again, or put back if GitLab refuses those.
pub(super) async fn apply(client: &Client, group: Owner, desired: &Shares, shown: &Shares) -> Result<()> {
    let shares = Endpoint::of(group, Collection::Shares);
    let add = async |id: i64, terms: &Terms| {
        let body = json!({"group_id": id, "group_access": terms.group_access_level, "expires_at": terms.expires_at});
        client.post::<Value>(&shares, &body).await
    };
    for id in shown.keys().filter(|id| !desired.contains_key(id)) {
        owner::remove(client, &shares.clone().item(id)).await?;
    }
    for (id, terms) in desired.iter().filter(|(id, terms)| shown.get(id) != Some(terms)) {
        if shown.contains_key(id) {
            owner::remove(client, &shares.clone().item(id)).await?;
        }
        if let Err(error) = add(*id, terms).await {
            if let Some(former) = shown.get(id).filter(|_| error.class() == ErrorClass::Rejected) {
                add(*id, former).await?;
            }
            return Err(error.into());
        }
    }
    Ok(())
}
