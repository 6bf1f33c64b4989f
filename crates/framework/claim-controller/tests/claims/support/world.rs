//! One test's namespace, and its claims, composites and Secrets.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::future::try_join_all;
use longeron_testkit::{ApiRequest, eventually};
use serde_json::{Value, json};

use super::{CLAIM_REF, GENERATED_NAME, Installation, Kinds, Object, QUIET, SECRETS, Shape, annotations, merged};

/// The names of its objects all begin with the namespace's, which keeps cluster-scoped ones apart too.
pub(crate) struct World<'a> {
    pub(crate) kinds: Kinds<'a>,
    pub(crate) namespace: String,
    /// The claim of a test that needs only one. It is not applied yet.
    pub(crate) claim: Object<'a>,
}

/// Runs `test` for all three shapes at once.
pub(crate) async fn each_shape(test: impl AsyncFn(World<'static>) -> Result<()>) -> Result<()> {
    shapes(&Shape::ALL, test).await
}

/// Runs `test` for these shapes at once.
pub(crate) async fn shapes(shapes: &[Shape], test: impl AsyncFn(World<'static>) -> Result<()>) -> Result<()> {
    let installation = Installation::shared().await?;
    let run = async |shape: &Shape| {
        let world = World::new(Kinds::shared(installation, *shape)).await?;
        test(world).await.with_context(|| format!("with a {shape:?} composite"))
    };
    try_join_all(shapes.iter().map(run)).await.map(drop)
}

impl<'a> World<'a> {
    pub(crate) async fn new(kinds: Kinds<'a>) -> Result<Self> {
        let namespace = kinds.installation.cluster.namespace(&kinds.name).await?;
        let claim = Object::new(kinds.installation, &kinds.api_version, "Database", Some(&namespace), &namespace);
        Ok(Self { kinds, namespace, claim })
    }

    /// Another namespace, with the same kinds.
    pub(crate) async fn neighbour(&self) -> Result<Self> {
        Self::new(self.kinds.clone()).await
    }

    pub(crate) fn another_claim(&self, suffix: &str) -> Object<'a> {
        let mut claim = self.claim.clone();
        claim.name = format!("{}-{suffix}", self.namespace);
        claim
    }

    pub(crate) fn composite(&self, suffix: &str) -> Object<'a> {
        self.kinds.composite(&format!("{}-{suffix}", self.namespace))
    }

    /// Applies the claim, and returns its composite.
    pub(crate) async fn bind(&self, fields: Value) -> Result<Object<'a>> {
        self.claim.apply(merged(json!({"spec": {}}), fields)).await?;
        self.bound(&self.claim).await
    }

    /// Waits until `claim` is synced and a composite and it name each other, and returns that composite.
    pub(crate) async fn bound(&self, claim: &Object<'_>) -> Result<Object<'a>> {
        claim.condition("Synced", "True", "ReconcileSuccess").await?;
        claim.becomes(annotations(json!({GENERATED_NAME: null}))).await?;
        let composite = self.named_by(claim).await?;
        composite.until("names its claim", |it| self.back_reference(it) == claim.reference()).await?;
        Ok(composite)
    }

    /// Waits until `claim` has a `resourceRef`. The composite may not exist.
    pub(crate) async fn named_by(&self, claim: &Object<'_>) -> Result<Object<'a>> {
        let claim = claim.until("has a resourceRef", |it| it["spec"]["resourceRef"].is_object()).await?;
        let reference = &claim["spec"]["resourceRef"];
        let composite = self.kinds.composite(reference["name"].as_str().context("no name")?);
        ensure!(*reference == composite.reference(), "the resourceRef is {reference}");
        Ok(composite)
    }

    /// The claim that `composite` names, in the place where its shape must have it.
    pub(crate) fn back_reference(&self, composite: &Value) -> Value {
        if self.kinds.shape == Shape::Legacy {
            return composite["spec"]["claimRef"].clone();
        }
        let text = composite["metadata"]["annotations"][CLAIM_REF].as_str();
        text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
    }

    /// The fields of a composite that is bound to `claim`.
    pub(crate) fn naming(&self, claim: &Object<'_>) -> Value {
        let labels = json!({"crossplane.io/claim-name": claim.name, "crossplane.io/claim-namespace": self.namespace});
        let back_reference = match self.kinds.shape {
            Shape::Legacy => json!({"spec": {"claimRef": claim.reference()}}),
            Shape::Plain | Shape::V2 => annotations(json!({CLAIM_REF: claim.reference().to_string()})),
        };
        merged(json!({"metadata": {"labels": labels}, "spec": {}}), back_reference)
    }

    /// Fails unless these are its only composites, after the controller has had time to make another.
    pub(crate) async fn has_only(&self, expected: &[&Object<'_>]) -> Result<()> {
        tokio::time::sleep(QUIET).await;
        let all = self.kinds.installation.cluster.list(&self.kinds.api_version, "XDatabase", None).await?;
        let names = all.iter().filter_map(|it| it["metadata"]["name"].as_str());
        let names: BTreeSet<_> = names.filter(|name| name.starts_with(&self.namespace)).collect();
        let expected: BTreeSet<_> = expected.iter().map(|it| it.name.as_str()).collect();
        ensure!(names == expected, "the composites are {names:?}, and should be {expected:?}");
        Ok(())
    }

    /// The Secret in its namespace that claims ask for with [`asking`](Self::asking).
    pub(crate) fn secret(&self) -> Object<'a> {
        Object::new(self.kinds.installation, "v1", "Secret", Some(&self.namespace), &self.namespace)
    }

    /// The fields of a claim that asks for a Secret.
    pub(crate) fn asking(&self) -> Value {
        json!({"spec": {"writeConnectionSecretToRef": {"name": self.secret().name}}})
    }

    /// The Secret that a composite's controller writes.
    pub(crate) fn source(&self) -> Object<'a> {
        Object::new(self.kinds.installation, "v1", "Secret", Some(SECRETS), &format!("{}-source", self.namespace))
    }

    /// As the composite's controller: writes its Secret, names it in the spec, and reports it ready.
    pub(crate) async fn publish(&self, composite: &Object<'_>, password: &str) -> Result<()> {
        let metadata = json!({"ownerReferences": [composite.as_controller().await?]});
        let fields = json!({"metadata": metadata, "type": "connection.crossplane.io/v1alpha1"});
        self.source().apply(merged(fields, Self::holding(password))).await?;
        self.name_source(composite).await
    }

    /// Like [`publish`](Self::publish), without writing the Secret.
    pub(crate) async fn name_source(&self, composite: &Object<'_>) -> Result<()> {
        let reference = json!({"name": self.source().name, "namespace": SECRETS});
        composite.patch(json!({"spec": {"writeConnectionSecretToRef": reference}})).await?;
        composite.report(&[["Ready", "True", "Available"]]).await
    }

    /// The fields of a Secret that contains `password`.
    pub(crate) fn holding(password: &str) -> Value {
        json!({"data": {"password": BASE64_STANDARD.encode(password)}})
    }

    /// Whether `request` is for one of its objects.
    pub(crate) fn concerns(&self, request: &ApiRequest) -> bool {
        [&request.namespace, &request.name].into_iter().flatten().any(|name| name.starts_with(&self.namespace))
    }

    /// The controller's writes to its objects.
    pub(crate) fn writes(&self) -> Result<Vec<ApiRequest>> {
        Ok(self.kinds.installation.requests()?.into_iter().filter(|it| it.is_write() && self.concerns(it)).collect())
    }

    /// Waits until the controller has stopped writing to its objects, and returns the writes so far.
    pub(crate) async fn settled(&self) -> Result<Vec<ApiRequest>> {
        eventually("the writes stop", async || {
            let before = self.writes()?;
            self.writes_only(&before).await.map(|()| before)
        })
        .await
    }

    /// Fails if for a while there is any write but those made `before`.
    pub(crate) async fn writes_only(&self, before: &[ApiRequest]) -> Result<()> {
        // Nothing leaves the log, so one look at the end is enough.
        tokio::time::sleep(QUIET).await;
        let more = self.writes()?.split_off(before.len());
        ensure!(more.is_empty(), "the controller wrote again: {more:#?}");
        Ok(())
    }
}
