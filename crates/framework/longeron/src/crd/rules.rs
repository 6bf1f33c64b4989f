//! Writes a kind's [rules](Rule) in CEL.

use anyhow::{Context, Result, bail, ensure};
use longeron_core::{Reference, Rule};
use longeron_kube::internal::crd::checks;
use serde_json::{Value, json};

use super::paths;

const PARAMETERS: &str = ".spec.forProvider";

/// Adds `rules` to the schema of a managed kind.
pub(super) fn add(root: &mut Value, rules: &[Rule], references: &[Reference]) -> Result<()> {
    for rule in rules {
        let parameters = &mut root["properties"]["spec"]["properties"]["forProvider"];
        let fields = Fields { parameters, references };
        let (rule, message) = fields.cel(rule).with_context(|| format!("the rule {rule:?} is not valid"))?;
        let (list, check) = match message {
            Message::Check(message) => (&mut parameters[checks::KEY], json!({"rule": rule, "message": message})),
            Message::Immutable(path) => {
                let message = "this cannot change once the external resource exists: put the old value back";
                let check = json!({"rule": rule, "message": message, "fieldPath": format!("{PARAMETERS}.{path}")});
                (&mut root["x-kubernetes-validations"], check)
            }
        };
        *list = list.as_array().into_iter().flatten().cloned().chain([check]).collect();
    }
    Ok(())
}

enum Message {
    /// For a rule whose `self` is the parameters.
    Check(String),
    /// For a rule whose `self` is the whole object, about the parameter at this path.
    Immutable(&'static str),
}

struct Fields<'a> {
    parameters: &'a Value,
    references: &'a [Reference],
}

impl Fields<'_> {
    fn cel(&self, rule: &Rule) -> Result<(String, Message)> {
        let count = |names: &[&str]| {
            ensure!(names.len() > 1, "name at least two fields");
            let terms = names.iter().map(|path| Ok(format!("({} ? 1 : 0)", self.is_given("", path)?)));
            Ok(terms.collect::<Result<Vec<_>>>()?.join(" + "))
        };
        let (rule, message) = match *rule {
            Rule::Immutable(path) => return Ok((self.immutable(path)?, Message::Immutable(path))),
            Rule::ExactlyOneOf(names) => {
                (format!("{} == 1", count(names)?), format!("set exactly one of {}", names.join(", ")))
            }
            Rule::AtMostOneOf(names) => {
                (format!("{} <= 1", count(names)?), format!("set at most one of {}", names.join(", ")))
            }
            Rule::Requires(path, other) => (
                format!("!{} || {}", self.is_given("", path)?, self.is_given("", other)?),
                format!("{path} needs {other}: set both, or remove {path}"),
            ),
            Rule::MaxBytes(path, limit) => {
                ensure!(self.find(path)?["type"] == "string", "{path} is not text");
                let rule =
                    format!("!{} || size(bytes({})) <= {limit}", has("", path), checks::select(&format!(".{path}")));
                (rule, format!("shorten {path} to at most {limit} bytes"))
            }
            _ => bail!("this release of the framework does not know it"),
        };
        Ok((rule, Message::Check(message)))
    }

    fn find(&self, path: &str) -> Result<&Value> {
        ensure!(!paths::passes_list(self.parameters, path), "{path} is inside a list: check it in Connector::validate");
        paths::find(self.parameters, path)
    }

    /// Whether the parameter at `path`, or a reference to fill it in, is set under `prefix`.
    fn is_given(&self, prefix: &str, path: &str) -> Result<String> {
        self.find(path)?;
        let siblings = self.references.iter().filter(|it| it.field == path).flat_map(Reference::siblings);
        let ways = [path.into()].into_iter().chain(siblings.map(|name| format!("{}{name}", parent(path))));
        Ok(format!("({})", ways.map(|path: String| has(prefix, &path)).collect::<Vec<_>>().join(" || ")))
    }

    /// A tool that applies the manifest again may remove a value that a reference had filled in.
    fn immutable(&self, path: &str) -> Result<String> {
        let old = |rule: String| checks::rebase(&rule, "oldSelf");
        let (is_given, value) = (self.is_given(PARAMETERS, path)?, checks::select(&format!("{PARAMETERS}.{path}")));
        let (exists, is_set) = (old(has("", "status.external.name")), has(PARAMETERS, path));
        let mut is_kept = format!("({is_set} ? {value} == {} : {is_given})", old(value.clone()));
        // An edit of `xRef` would change the value too.
        for reference in self.references.iter().filter(|it| it.field == path && !it.is_list) {
            let target = format!("{}{}.name", parent(path), reference.siblings()[0]);
            let (is_named, name) = (has(PARAMETERS, &target), checks::select(&format!("{PARAMETERS}.{target}")));
            is_kept += &format!(" && (!{is_named} || !{} || {name} == {})", old(is_named.clone()), old(name.clone()));
        }
        Ok(format!("!{exists} || !{} || ({is_kept})", old(is_set)))
    }
}

/// `path` up to its last step, with the dot.
fn parent(path: &str) -> &str {
    &path[..path.rfind('.').map_or(0, |dot| dot + 1)]
}

/// Whether every step of `path` is set under `prefix`.
fn has(prefix: &str, path: &str) -> String {
    let ends = path.match_indices('.').map(|(end, _)| end).chain([path.len()]);
    let steps: Vec<_> =
        ends.map(|end| format!("has({})", checks::select(&format!("{prefix}.{}", &path[..end])))).collect();
    format!("({})", steps.join(" && "))
}
