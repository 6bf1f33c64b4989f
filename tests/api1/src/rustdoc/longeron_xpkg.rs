fn main() {
use longeron_xpkg::{Build, Push};

async fn publish() -> anyhow::Result<()> {
let files = Build::new("package", ["target/provider"]).examples("examples").write("dist/provider.xpkg")?;
let digest = Push::new(files, "registry.example.com/acme/provider:v1.0.0".parse()?).send(|_| {}).await?;
Ok(())
}
}
