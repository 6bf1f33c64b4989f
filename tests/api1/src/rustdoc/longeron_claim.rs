use std::process::ExitCode;

use clap::Parser;
use longeron_claim::{ApiResource, Child, Children, Composite, Desired, Flags, Manager, Xr};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

#[derive(Deserialize, JsonSchema)]
struct Spec {
    /// Where the files are kept.
    region: String,
}

#[derive(Serialize, JsonSchema)]
struct Status {}

struct Archives(ApiResource);

impl Composite for Archives {
    type Spec = Spec;
    type Status = Status;
    const GROUP: &str = "example.org";
    const KIND: &str = "XArchive";
    const PLURAL: &str = "xarchives";
    const DESCRIPTION: &str = "A place to keep files.";

    fn child_kinds(&self) -> Vec<ApiResource> {
        vec![self.0.clone()]
    }

    fn compose(&self, xr: &Xr<Spec>, children: &Children) -> anyhow::Result<Desired<Status>> {
        let bucket = Child::new(&self.0, json!({"forProvider": {"region": xr.spec.region}}));
        let ready = children.get("bucket").is_some_and(|it| it.trouble("Ready").is_none());
        Ok(Desired::new(Status {}).with_child("bucket", bucket).ready(ready))
    }
}

#[derive(Parser)]
struct Cli {
    #[command(flatten)]
    flags: Flags,
}

fn main() -> ExitCode {
    let archives = Archives(longeron_claim::kind("storage.example.org", "v1", "Bucket", "buckets"));
    Manager::new("archive-controller", Cli::parse().flags)
        .with(longeron_claim::offers())
        .with(longeron_claim::composite(archives, None))
        .main()
}
