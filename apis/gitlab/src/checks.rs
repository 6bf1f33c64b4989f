//! CEL rules that refuse a spec which can never work, so that a server-side dry run reports it.

use serde_json::{Value, json};

fn check(rule: &str, message: &str) -> Value {
    json!({"rule": rule, "message": message})
}

/// For the path of a project or a group.
pub fn path() -> Value {
    json!([
        check(
            "!self.contains(':') && !self.contains('@')",
            "this is a URL or an SSH address: give only the path, such as team/app",
        ),
        check("!self.endsWith('.git')", "remove .git from the end of the path"),
        check(
            "size(self) <= 1024 && !self.startsWith('/') && !self.endsWith('/') && !self.contains('//') && !self.contains(' ')",
            "write the path like team/app, in at most 1024 characters, with no space and no slash at either end",
        ),
    ])
}

/// For the parameters of a runner whose owner is a `noun`: `project` or `group`.
pub(crate) fn owner(noun: &str) -> Value {
    let by_id = format!("has(self.{noun}Id) || has(self.{noun}IdRef) || has(self.{noun}IdSelector)");
    let by_path = format!("has(self.{noun}Path) && self.{noun}Path != ''");
    let ways = format!("{noun}Id, {noun}IdRef or {noun}IdSelector");
    json!([
        check(&format!("{by_id} || ({by_path})"), &format!("name the {noun}: set {noun}Path, {ways}")),
        check(
            &format!("!({by_id}) || !({by_path})"),
            &format!("{noun}Path cannot be set together with {ways}: remove one")
        ),
    ])
}

pub(crate) fn id() -> Value {
    json!([check("self >= 1", "give the ID that GitLab shows, which is 1 or more")])
}

pub(crate) fn timeout() -> Value {
    let rule = "self == 0 || (self >= 600 && self <= 2147483647)";
    json!([check(rule, "give 600 to 2147483647 seconds, or 0 for no limit")])
}

/// For a text or a list with at most `limit` of these `units`.
pub fn size(limit: usize, units: &str) -> Value {
    json!([check(&format!("size(self) <= {limit}"), &format!("shorten it to at most {limit} {units}"))])
}

/// For the parameters of a token that may be renewed.
pub(crate) fn renewal() -> Value {
    let rule =
        "!has(self.renewBeforeDays) || !has(self.renewalPeriodDays) || self.renewBeforeDays < self.renewalPeriodDays";
    json!([check(rule, "make renewBeforeDays less than renewalPeriodDays")])
}
