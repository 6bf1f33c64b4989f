//! Connectors that lack a method which their kind's declaration needs, and so must not compile.

/// A program that serves a kind with these `declarations`, and whose `create` returns `created`.
macro_rules! program {
    ($attribute:literal, $declarations:literal, $created:literal) => {
        concat!(
            "```",
            $attribute,
            r#"
use longeron::{anyhow::Result, *};

#[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
struct It {}

impl ManagedKind for It {
    type Parameters = It;
    type State = It;
    const KIND: &str = "It";
    const PLURAL: &str = "its";
    const DESCRIPTION: &str = "It.";
"#,
            $declarations,
            r#"
}

#[async_trait]
impl Connect for It {
    type Config = It;
    type Client = ();
    fn sources(&self, _: &It) -> Result<Vec<Source>> { Ok(Vec::new()) }
    async fn connect(&self, _: &It, _: &Inputs) -> Result<()> { Ok(()) }
    fn server(&self, _: &()) -> String { String::new() }
}

#[async_trait]
impl Connector for It {
    type Kind = It;
    type Client = ();
    async fn observe(&self, _: &(), _: &Resource<It>) -> Result<Option<Observed<It>>> { Ok(None) }
    async fn update(&self, _: &(), _: &Resource<It>, _: &Diff) -> Result<Updated<It>> { Ok(Updated::default()) }
    async fn delete(&self, _: &(), _: &Resource<It>) -> Result<()> { Ok(()) }
    async fn create(&self, _: &(), _: &Resource<It>, _: &Marker) -> Result<Created<It>> { Ok("#,
            $created,
            r#") }
}

Provider::new("it", "example.org", It {}).serve(It {});
```"#
        )
    };
}

/// This one compiles, which shows that each of the others fails for its own mistake.
#[doc = program!("", r#"const TOKEN: Option<TokenSpec> = Some(TokenSpec::new("key").replaced_by(Replacement::Never));"#, r#"Created::new("1")"#)]
struct NoMistake;

#[doc = program!("compile_fail", r#"const TOKEN: Option<TokenSpec> = Some(TokenSpec::new("key"));"#, r#"Created::new("1")"#)]
struct TokenWithoutReissue;

#[doc = program!("compile_fail", r#"const TOKEN: Option<TokenSpec> = Some(TokenSpec::new("key").replaced_by(Replacement::Successor));"#, r#"Created::new("1")"#)]
struct SuccessorsWithoutFind;

#[doc = program!("compile_fail", "const HAS_OPERATIONS: bool = true;", r#"Created::pending("1")"#)]
struct OperationsWithoutProgress;

#[doc = program!("compile_fail", "", r#"Created::pending("1")"#)]
struct UndeclaredOperation;
