//! Whether GitLab accepts the largest form of each GraphQL query that the provider sends.

use std::rc::Rc;

use gitlab_client::{SampleQuery, sample_queries};
use serde_json::{Value, json};

use super::assumption::Assumption;
use super::graphql::send;
use crate::{Context, Problem, Verdict};

/// The limit on complexity for a user who is not an administrator.
const USER_LIMIT: u64 = 250;
const METER: &str = "queryComplexity { score limit }";

pub(super) fn assumptions() -> Vec<Assumption> {
    let assumption = |sample: SampleQuery| {
        let name = format!("query-{}", sample.name.to_lowercase().replace(' ', "-").replace('\'', ""));
        let sample = Rc::new(sample);
        let check = async move |cx: &Context<'_>| is_accepted(cx, &sample).await;
        Assumption::new(name, "it is valid, and within the complexity limit", check)
    };
    sample_queries().into_iter().map(assumption).collect()
}

async fn is_accepted(cx: &Context<'_>, sample: &SampleQuery) -> Verdict {
    if let Some(since @ (major, minor)) = sample.since
        && cx.version().await? < since
    {
        return Err(Problem::NotChecked(format!("it needs GitLab {major}.{minor}")));
    }
    let variables = within_scratch(cx, sample).await?;
    // A query that is invalid or too complex gets no data at all. Errors beside data are about permissions.
    let reply = send(cx, &sample.text, &variables).await?;
    if !reply.at("/data").is_some_and(Value::is_object) {
        return Err(reply.unexpected());
    }

    let meter = send(cx, &format!("{{ {METER} }}"), &json!({})).await?;
    let (Ok(limit), Ok(meter_score)) =
        (meter.number("/data/queryComplexity/limit"), meter.number("/data/queryComplexity/score"))
    else {
        return Ok(Some("GitLab does not show this token its limit".into()));
    };
    if limit <= USER_LIMIT {
        return Ok(Some(format!("the limit is {limit}")));
    }
    // An administrator has a higher limit, so for other users only the score can tell.
    let metered = send(cx, &sample.text.replacen('{', &format!("{{ {METER} "), 1), &variables).await?;
    let score = metered.number("/data/queryComplexity/score")?.saturating_sub(meter_score);
    let seen = format!("it scores {score}, and a user's limit is {USER_LIMIT}");
    if score <= USER_LIMIT { Ok(Some(seen)) } else { Err(Problem::Broken(seen)) }
}

/// The sample's variables, with every runner ID and path replaced by the run's own, so that it names nothing else.
async fn within_scratch(cx: &Context<'_>, sample: &SampleQuery) -> Result<Value, Problem> {
    let runner = cx.shared_runner().await?;
    let mut variables = sample.variables.clone();
    for (name, value) in variables.as_object_mut().into_iter().flatten() {
        let is_of = |type_: &str| sample.text.contains(&format!("${name}: {type_}"));
        if is_of("CiRunnerID") {
            *value = runner.global_id().into();
        } else if is_of("ID") {
            *value = cx.project.path.as_str().into();
        }
    }
    Ok(variables)
}
