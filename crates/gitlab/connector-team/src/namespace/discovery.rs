//! The parameters of a group or a project that exists.
//!
//! A setting is left out if it has the value that GitLab gives a new one by default. A spec leaves alone what it leaves
//! out, so a default that an administrator has changed costs only a line more or less.

use anyhow::Result;
use gitlab_client::{Client, Owner, PathKind};
use longeron::Discovered;
use serde_json::{Value, json};

use super::{Namespace, shown::Shown};
use crate::json::{as_state, decode, without_defaults};

const FEATURES: [&str; 8] =
    ["builds", "containerRegistry", "forking", "issues", "mergeRequests", "repository", "snippets", "wiki"];

pub(super) async fn discover<K: Namespace>(client: &Client, owner: Owner) -> Result<Vec<Discovered<K>>> {
    let (shown, parameters) = match owner {
        Owner::Instance => return Ok(Vec::new()),
        Owner::Group(id) => {
            let shown = Shown::read(client, PathKind::Group, id.0).await?;
            let parameters = of_group(&as_state(&shown.reply));
            (shown, parameters)
        }
        Owner::Project(id) => {
            let mut shown = Shown::read(client, PathKind::Project, id.0).await?;
            shown.read_push_rule(client, false).await?;
            let parameters = of_project(&as_state(&shown.reply));
            (shown, parameters)
        }
    };
    let mut found = Discovered::new(shown.id.to_string(), "", decode(&parameters)?);
    found.marker = shown.marker;
    Ok(vec![found])
}

fn of_group(state: &Value) -> Value {
    let defaults = json!({
        "path": null, "name": null, "parentId": null, "description": "", "visibility": "private",
        "autoDevopsEnabled": null, "emailsEnabled": true, "lfsEnabled": true, "membershipLock": false,
        "mentionsDisabled": false, "projectCreationLevel": "developer", "subgroupCreationLevel": "maintainer",
        "requestAccessEnabled": true, "requireTwoFactorAuthentication": false, "twoFactorGracePeriod": 48,
        "shareWithGroupLock": false, "sharedRunnersMinutesLimit": null, "extraSharedRunnersMinutesLimit": 0,
        "sharedWithGroups": [],
    });
    without_defaults(state, &defaults, json!({}))
}

/// A mirror's address is left out, because GitLab hides its password.
fn of_project(state: &Value) -> Value {
    let general = json!({
        "path": null, "name": null, "description": "", "visibility": "private", "topics": [], "defaultBranch": "main",
        "packagesEnabled": true, "lfsEnabled": true, "serviceDeskEnabled": false, "requestAccessEnabled": true,
        "externalAuthorizationClassificationLabel": "", "autocloseReferencedIssues": true, "issuesTemplate": "",
        "mirror": false, "mirrorOverwritesDivergedBranches": false, "mirrorTriggerBuilds": false,
        "onlyMirrorProtectedBranches": false, "pagesAccessLevel": if state["visibility"] == "public" { "enabled" } else { "private" },
    });
    let merging = json!({
        "mergeRequestsTemplate": "", "mergeMethod": "merge", "approvalsBeforeMerge": 0,
        "onlyAllowMergeIfPipelineSucceeds": false, "allowMergeOnSkippedPipeline": false,
        "onlyAllowMergeIfAllDiscussionsAreResolved": false, "resolveOutdatedDiffDiscussions": false,
        "removeSourceBranchAfterMerge": true, "printingMergeRequestLinkEnabled": true, "suggestionCommitMessage": "",
        "mergePipelinesEnabled": false, "mergeTrainsEnabled": false, "mergeTrainsSkipTrainAllowed": false,
    });
    let pipelines = json!({
        "ciConfigPath": "", "ciDefaultGitDepth": 20, "ciForwardDeploymentEnabled": true, "buildGitStrategy": "fetch",
        "buildTimeout": 3600, "autoCancelPendingPipelines": "enabled", "autoDevopsEnabled": true,
        "autoDevopsDeployStrategy": "continuous", "sharedRunnersEnabled": true, "publicJobs": true,
    });
    let features = FEATURES.into_iter().map(|feature| (format!("{feature}AccessLevel"), "enabled")).collect();
    let place = json!({"namespaceId": state["namespace"]["id"], "emailsDisabled": (state["emailsEnabled"] == false).then_some(true)});
    let mut all =
        [general, merging, pipelines, features].iter().fold(place, |all, it| without_defaults(state, it, all));

    let mut cleanup = state["containerExpirationPolicy"].clone();
    if let Some(pattern) = cleanup.get("nameRegex").cloned() {
        cleanup["nameRegexDelete"] = pattern;
    }
    let cleanup_defaults = json!({
        "enabled": false, "cadence": "1d", "keepN": 10, "olderThan": "90d", "nameRegexDelete": ".*", "nameRegexKeep": "",
    });
    let rule_defaults = json!({
        "authorEmailRegex": "", "branchNameRegex": "", "commitMessageRegex": "", "commitMessageNegativeRegex": "",
        "fileNameRegex": "", "maxFileSize": 0, "commitCommitterCheck": false, "commitCommitterNameCheck": false,
        "memberCheck": false, "denyDeleteTag": false, "preventSecrets": false, "rejectNonDcoCommits": false,
        "rejectUnsignedCommits": false,
    });
    for (field, shown, defaults) in [
        ("containerExpirationPolicyAttributes", &cleanup, cleanup_defaults),
        ("pushRules", &state["pushRule"], rule_defaults),
    ] {
        all[field] = json!(Some(without_defaults(shown, &defaults, json!({}))).filter(|it| *it != json!({})));
    }
    all
}
