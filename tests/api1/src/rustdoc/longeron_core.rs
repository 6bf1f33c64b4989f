fn main() {
use longeron_core::ManagedKind;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize, JsonSchema)]
struct Size {
    /// Capacity in GiB.
    gibibytes: u64,
}

struct Bucket;

impl ManagedKind for Bucket {
    type Parameters = Size;
    type State = Size;
    const KIND: &str = "Bucket";
    const PLURAL: &str = "buckets";
    const DESCRIPTION: &str = "A storage bucket.";
}
}
