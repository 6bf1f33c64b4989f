//! Mistakes in a declaration show when the CRDs are generated, with their fix.

use std::marker::PhantomData;

use anyhow::Result;
use longeron::*;
use provider_cloud::{ApiKey, Bucket, Client, Cloud, Machine};

/// A connector for any kind, which is never called.
struct Idle<K>(PhantomData<K>);

#[async_trait]
impl<K: ManagedKind> Connector for Idle<K> {
    type Kind = K;
    type Client = Client;

    async fn observe(&self, _: &Client, _: &Resource<K>) -> Result<Option<Observed<K>>> {
        Ok(None)
    }

    async fn create(&self, _: &Client, _: &Resource<K>, _: &Marker) -> Result<Created<K>> {
        Ok(Created::new("1"))
    }

    async fn update(&self, _: &Client, _: &Resource<K>, _: &Diff) -> Result<Updated<K>> {
        Ok(Updated::default())
    }

    async fn delete(&self, _: &Client, _: &Resource<K>) -> Result<()> {
        Ok(())
    }
}

/// The error for a kind that has a machine's fields and this constant, in a provider that also serves buckets.
macro_rules! error_of {
    ($constant:item) => {{
        struct Faulty;
        impl ManagedKind for Faulty {
            type Parameters = <Machine as ManagedKind>::Parameters;
            type State = ();
            const KIND: &str = "Faulty";
            const PLURAL: &str = "faulties";
            const DESCRIPTION: &str = "";
            $constant
        }
        error(Provider::new("cloud", "example.org", Cloud).serve(Bucket).serve(Idle::<Faulty>(PhantomData)))
    }};
}

fn error(provider: Provider<Cloud>) -> String {
    provider.crds(&Options::default()).err().map(|error| format!("{error:#}")).unwrap_or_default()
}

#[test]
fn each_mistake_is_named_with_its_fix() {
    type References = &'static [Reference];
    for (error, fix) in [
        (
            error_of!(
                const REFERENCES: References = &[Reference::to::<Bucket>("mounts.uri")];
            ),
            "one of [path, url]",
        ),
        (
            error_of!(
                const REFERENCES: References = &[Reference::to::<Bucket>("keys")];
            ),
            "add .list()",
        ),
        (
            error_of!(
                const REFERENCES: References = &[Reference::to::<Bucket>("cores")];
            ),
            "add .integer()",
        ),
        (
            error_of!(
                const REFERENCES: References = &[Reference::to::<ApiKey>("image")];
            ),
            "pass its connector to serve",
        ),
        (
            error_of!(
                const REFERENCES: References = &[Reference::to::<Bucket>("image").from_status("is_full")];
            ),
            "one of [isFull, url]",
        ),
        (
            error_of!(
                const REFERENCES: References = &[Reference::to::<Bucket>("image").from_status("isFull")];
            ),
            "another field",
        ),
        (
            error_of!(
                const RULES: &[Rule] = &[Rule::Immutable("size")];
            ),
            "use its name in JSON",
        ),
        (
            error_of!(
                const RULES: &[Rule] = &[Rule::Immutable("mounts.path")];
            ),
            "Connector::validate",
        ),
        (
            error_of!(
                const RULES: &[Rule] = &[Rule::MaxBytes("cores", 1)];
            ),
            "cores is not text",
        ),
        (
            error_of!(
                const COLUMNS: &[Column] = &[Column::new("CPU", ".spec.forProvider.cpus")];
            ),
            "the column CPU",
        ),
        (
            error_of!(
                const OTHER_VERSIONS: &[Version] = &[Version::new("v1alpha1")];
            ),
            "twice",
        ),
        (
            error_of!(
                const VERSION: &str = "V1";
            ),
            "lower case",
        ),
        (error(provider_cloud::provider().serve(Bucket)), "Bucket is served twice"),
    ] {
        assert!(error.contains(fix), "{fix}: {error}");
    }
    assert_eq!(
        error_of!(
            const COLUMNS: &[Column] = &[Column::new("PATH", ".spec.forProvider.mounts[0].path")];
        ),
        ""
    );
}
