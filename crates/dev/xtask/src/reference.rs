//! Renders the Markdown field reference from CRDs.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

/// One field. Sorting by path puts `spec` before `status`, and a field before its children.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Row {
    path: String,
    type_: String,
    description: String,
}

/// What a kind is for, in the order of the page.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Role {
    Managed,
    Config,
    /// Such as a claim or a composite.
    Other,
}

impl Role {
    fn of(kind: &str, crd: &Value) -> Self {
        let spec = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"];
        match spec["properties"].get("forProvider") {
            Some(_) => Self::Managed,
            None if kind.starts_with("ProviderConfig") => Self::Config,
            None => Self::Other,
        }
    }
}

pub(crate) fn render(crds: &[Value]) -> String {
    // The namespaced and cluster-scoped forms of a kind share a section. So do all provider configs of a group.
    let mut families = BTreeMap::<_, Vec<_>>::new();
    let mut crds: Vec<_> = crds.iter().collect();
    crds.sort_by_key(|crd| text(&crd["metadata"]["name"]));
    for crd in crds {
        let (names, group) = (&crd["spec"]["names"], text(&crd["spec"]["group"]).replace(".m.", "."));
        let kind = text(&names["kind"]).replace("ClusterProviderConfig", "ProviderConfig");
        families.entry((Role::of(&kind, crd), kind, group)).or_default().push(crd);
    }
    let managed: Vec<_> =
        families.iter().filter(|(key, _)| key.0 == Role::Managed).map(|(_, family)| rows_of(family)).collect();
    let is_shared = |row: &&Row| managed.len() > 1 && managed.iter().all(|rows| rows.contains(row));
    let shared: BTreeSet<_> = managed.iter().flatten().filter(is_shared).cloned().collect();

    let mut page = String::from("# Field reference\n\nGenerated from the CRDs by `make generate`. Do not edit.\n");
    if !shared.is_empty() {
        page += &format!("\n## Every managed resource\n\n{}", table(&shared));
    }
    for ((role, kind, group), family) in &families {
        let is_managed = *role == Role::Managed;
        let title =
            if is_managed { format!("{kind} ({})", group.split('.').next().unwrap_or("")) } else { kind.clone() };
        page += &format!("\n## {title}\n\n");
        for spec in family.iter().map(|crd| &crd["spec"]) {
            let (version, scope) = (&spec["versions"][0], text(&spec["scope"]).to_lowercase());
            let (kind, about) =
                (text(&spec["names"]["kind"]), text(&version["schema"]["openAPIV3Schema"]["description"]));
            page += &format!("- `{kind}` in `{}/{}`, {scope}. {about}\n", text(&spec["group"]), text(&version["name"]));
        }
        let own = if is_managed { &rows_of(family) - &shared } else { rows_of(family) };
        page += &if own.is_empty() { String::new() } else { format!("\n{}", table(&own)) };
    }
    page
}

/// The fields of all these CRDs. A field that exists in only one scope is marked with that scope.
fn rows_of(family: &[&Value]) -> BTreeSet<Row> {
    let mut scopes = BTreeMap::<_, Vec<_>>::new();
    for spec in family.iter().map(|crd| &crd["spec"]) {
        let mut rows = Vec::new();
        collect("", &spec["versions"][0]["schema"]["openAPIV3Schema"], &mut rows);
        rows.into_iter().for_each(|row| scopes.entry(row).or_default().push(text(&spec["scope"])));
    }
    let noted = scopes.into_iter().map(|(row, scopes)| match scopes[0] {
        _ if scopes.len() == family.len() => row,
        "Cluster" => Row { description: format!("*Cluster-scoped.* {}", row.description), ..row },
        _ => Row { description: format!("*Namespaced.* {}", row.description), ..row },
    });
    noted.collect()
}

fn collect(prefix: &str, schema: &Value, rows: &mut Vec<Row>) {
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        if prefix.is_empty() && ["apiVersion", "kind", "metadata"].contains(&name.as_str()) {
            continue;
        }
        let is_list = field["type"] == "array";
        let item = if is_list { &field["items"] } else { field };
        let choices =
            item["enum"].as_array().map(|all| all.iter().map(|it| format!("`{}`", text(it))).collect::<Vec<_>>());
        let mut type_ = choices.map_or_else(|| text(&item["type"]).into(), |choices| choices.join(", "));
        type_ = if is_list { format!("list of {type_}") } else { type_ };
        if schema["required"].as_array().is_some_and(|required| required.iter().any(|it| it == name)) {
            type_ += "; required";
        }
        type_.extend(field.get("default").map(|default| format!("; default `{default}`")));
        let description = text(&field["description"]).replace('\n', " ").replace('|', "\\|");
        rows.push(Row { path: format!("{prefix}{name}"), type_, description });
        collect(&format!("{prefix}{name}{}.", if is_list { "[]" } else { "" }), item, rows);
    }
}

fn table(rows: &BTreeSet<Row>) -> String {
    let lines = rows.iter().map(|Row { path, type_, description }| format!("| `{path}` | {type_} | {description} |\n"));
    format!("| Field | Type | Description |\n|---|---|---|\n{}", lines.collect::<String>())
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_field_is_listed_once_and_says_if_only_one_scope_has_it() {
        let crd = |group, scope, properties: Value| {
            let version = json!({"name": "v1", "schema": {"openAPIV3Schema": {"properties": properties}}});
            json!({"spec": {"group": group, "scope": scope, "names": {"kind": "Jar"}, "versions": [version]}})
        };
        let tags = json!({"type": "array", "items": {"type": "string"}, "description": "a | b"});
        let page = render(&[
            crd("shelf.example.org", "Cluster", json!({"tags": tags, "lid": {"type": "boolean", "default": true}})),
            crd("shelf.m.example.org", "Namespaced", json!({"tags": tags})),
        ]);
        let rows = "| `lid` | boolean; default `true` | *Cluster-scoped.*  |\n| `tags` | list of string | a \\| b |\n";
        assert!(page.ends_with(rows), "{page}");
    }

    #[test]
    fn a_kind_that_is_not_managed_comes_last_and_shares_no_fields() {
        let crd = |kind, field: &str| {
            let schema = json!({"openAPIV3Schema": {"properties": {"spec": {"properties": {field: {}}}}}});
            json!({"spec": {"group": "shelf.example.org", "names": {"kind": kind}, "versions": [{"schema": schema}]}})
        };
        let page = render(&[crd("Claim", "size"), crd("Jar", "forProvider"), crd("Tin", "forProvider")]);
        let titles: Vec<_> = page.lines().filter_map(|line| line.strip_prefix("## ")).collect();
        assert_eq!(titles, ["Every managed resource", "Jar (shelf)", "Tin (shelf)", "Claim"]);
        assert_eq!([page.matches("`spec.forProvider`").count(), page.matches("`spec`").count()], [1, 2]);
    }
}
