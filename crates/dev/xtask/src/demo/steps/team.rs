//! A group with a project, a member, a variable and two tokens, and a deletion that waits for a project made by hand.

use anyhow::{Context, Result, ensure};
use longeron_testkit::that;
use serde_json::Value;
use sim_gitlab::Owner;

use crate::demo::examples::Examples;
use crate::demo::runner::Runner;
use crate::demo::stack::Stack;
use crate::narrate::{checked, say};
use crate::objects::find_condition;

const GROUP: &str = "acme/payments";

pub(super) async fn lifecycle(stack: &Stack, examples: &Examples) -> Result<()> {
    let (gitlab, yaml) = (&stack.gitlab, |object: &Value| object.to_string());
    let (secrets, managed): (Vec<_>, Vec<_>) = examples.team.iter().partition(|object| object["kind"] == "Secret");
    say(format_args!("We apply {}.", examples.team_path.display()));
    for object in &examples.team {
        stack.cluster.apply(&yaml(object)).await?;
    }
    for object in managed.iter().map(|manifest| Runner::new(stack, (*manifest).clone())) {
        stack.eventually(&format!("{object} is Ready"), async || object.check_ready().await).await?;
    }
    stack.show_kubectl("get managed").await?;
    let group = gitlab.call("GET", &format!("/groups/{}", GROUP.replace('/', "%2F")), Value::Null)?["id"].as_u64();
    let value = gitlab.variable(group.map(Owner::Group), "SIGNING_KEY", "*").context("GitLab lacks the variable")?;
    ensure!(secrets.iter().any(|secret| secret["stringData"]["key"] == value), "the variable has another value");
    ensure!(gitlab.live_tokens().len() == 2, "GitLab has {} tokens", gitlab.live_tokens().len());
    checked(format_args!("GitLab has {GROUP}, with a project, a member, a variable from a Secret and two tokens"));

    let notes = gitlab.add_project(format!("{GROUP}/notes"));
    say(format_args!("Someone makes {GROUP}/notes by hand, and we delete every object."));
    for object in &examples.team {
        stack.cluster.delete(&yaml(object)).await?;
    }
    let stored = async |manifest: &Value| {
        let text = |pointer| manifest.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
        stack
            .cluster
            .get(text("/apiVersion"), text("/kind"), Some(text("/metadata/namespace")), text("/metadata/name"))
            .await
    };
    let group = managed.iter().find(|object| object["kind"] == "Group").context("the team has no Group")?;
    let waiting = stack.eventually("the Group waits for that project alone", async || {
        let object = stored(group).await?.context("it is gone")?;
        let message = find_condition(&object, "Ready")["message"].as_str().unwrap_or_default().to_owned();
        that(message.contains(&format!("holds {GROUP}/notes:"))).map(|()| message)
    });
    checked(format_args!("the Group waits: {}", waiting.await?));

    gitlab.move_project(notes, "acme/notes");
    for object in &managed {
        stack.eventually("every object is gone", async || that(stored(object).await?.is_none())).await?;
    }
    ensure!(gitlab.groups() == ["acme"] && gitlab.live_tokens().is_empty(), "GitLab still has {:?}", gitlab.groups());
    checked("once the project is moved out, the group goes, and no token is left");
    Ok(())
}
