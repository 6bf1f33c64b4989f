//! `diff`, `import` and `check`.

mod check;
mod diff;
mod import;
mod truth;

use anyhow::{Context, Result};
use longeron_testkit::Finished;
use longeron_tests::World;
use serde_json::Value;

/// Runs a subcommand in the world's namespace, with the provider's rights. `arguments` are split at spaces.
async fn run(world: &World, arguments: &str, input: &str) -> Result<Finished> {
    let mut command = world.provider.command(&[])?;
    command.args(arguments.split(' ')).args(["-n", &world.namespace]);
    Finished::run(command, input).await
}

fn yaml<'a>(manifests: impl IntoIterator<Item = &'a Value>) -> String {
    manifests.into_iter().map(|manifest| format!("---\n{manifest}\n")).collect()
}

/// The objects in what `diff -o json` printed.
fn objects(diff: &Finished) -> Result<Vec<Value>> {
    let mut report: Value = serde_json::from_str(&diff.stdout).with_context(|| format!("{diff:?}"))?;
    Ok(serde_json::from_value(report["objects"].take())?)
}

/// The verbs for each object, such as `import update`.
fn verbs(diff: &Finished) -> Result<Vec<String>> {
    let of = |object: &Value| {
        let actions = object["actions"].as_array().into_iter().flatten();
        actions.filter_map(|action| action["action"].as_str()).collect::<Vec<_>>().join(" ")
    };
    Ok(objects(diff)?.iter().map(of).collect())
}

/// Requires this exit code, and each of `texts` in the output.
#[track_caller]
fn assert_says(finished: &Finished, code: i32, texts: &[&str]) {
    let all = format!("{}{}", finished.stdout, finished.stderr);
    let missing: Vec<_> = texts.iter().filter(|text| !all.contains(**text)).collect();
    assert!(finished.code == code && missing.is_empty(), "exit code {}, and no {missing:?} in:\n{all}", finished.code);
}
