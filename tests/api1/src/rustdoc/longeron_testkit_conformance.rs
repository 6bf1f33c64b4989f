fn main() {
use std::process::Command;

use longeron_testkit::conformance::{Service, Suite};

async fn example<Buckets: Service>(start_buckets: impl AsyncFn() -> anyhow::Result<Buckets>) -> anyhow::Result<()> {
let report = Suite::new(|| Command::new("provider-storage")).run(start_buckets).await?;
println!("{report}");
Ok(())
}
}
