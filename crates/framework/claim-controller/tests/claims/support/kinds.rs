//! A composite kind, and the offer of a claim for it.

use anyhow::Result;
use k8s_openapi::api::authorization::v1::SubjectAccessReview;
use kube::api::{Api, PostParams};
use longeron_testkit::{eventually, that};
use serde_json::{Value, json};

use super::{Installation, Object, merged};

/// Where a CRD with one version has the schema of its spec.
pub(crate) const SPEC_SCHEMA: &str = "/spec/versions/0/schema/openAPIV3Schema/properties/spec";

/// The machinery that a composite has beside its own fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shape {
    /// Any operator's CRD. This one can name a connection Secret.
    Plain,
    /// What Crossplane generates for a `LegacyCluster` XRD.
    Legacy,
    /// What Crossplane generates for a `Cluster` XRD.
    V2,
}

impl Shape {
    pub(crate) const ALL: [Self; 3] = [Self::Plain, Self::Legacy, Self::V2];

    /// A composite that has these composition selection fields.
    pub(crate) fn selecting(self, fields: Value) -> Value {
        if self == Self::V2 { json!({"spec": {"crossplane": fields}}) } else { json!({"spec": fields}) }
    }
}

/// `XDatabase` and `Database` in one API group. The plurals are unique too, since the audit log is read by plural.
#[derive(Clone)]
pub(crate) struct Kinds<'a> {
    pub(crate) installation: &'a Installation,
    pub(crate) shape: Shape,
    /// The offer's name.
    pub(crate) name: String,
    pub(crate) group: String,
    pub(crate) api_version: String,
    pub(crate) claims: String,
    pub(crate) composites: String,
}

impl<'a> Kinds<'a> {
    /// Kinds that are not installed yet.
    pub(crate) fn new(installation: &'a Installation, name: &str, shape: Shape) -> Self {
        let group = format!("{name}.example.org");
        let (claims, composites) = (format!("{name}-databases"), format!("{name}-xdatabases"));
        Self { installation, shape, name: name.into(), api_version: format!("{group}/v1"), group, claims, composites }
    }

    /// For a test that changes the offer, a CRD or the rights.
    pub(crate) async fn own(name: &str, shape: Shape) -> Result<Self> {
        Ok(Self::new(Installation::shared().await?, name, shape))
    }

    /// For any other test: the API server delays each create by two seconds while a CRD is new.
    pub(crate) fn shared(installation: &'a Installation, shape: Shape) -> Self {
        Self::new(installation, &format!("{shape:?}").to_lowercase(), shape)
    }

    /// Installs everything, and waits until claims can be made.
    pub(crate) async fn offered(self) -> Result<Self> {
        self.install(&self.crd(), json!({})).await?;
        self.served().await.map(|()| self)
    }

    /// Installs the rights, `crd`, and the offer with these additions to its spec.
    pub(crate) async fn install(&self, crd: &Value, spec: Value) -> Result<()> {
        self.grant(&[]).await?;
        self.apply(crd).await?;
        self.make_offer(spec).await
    }

    pub(crate) async fn served(&self) -> Result<()> {
        self.offer().condition("Ready", "True", "Offered").await?;
        let list = async || self.installation.cluster.list(&self.api_version, "Database", None).await;
        eventually("claims can be listed", list).await.map(drop)
    }

    pub(crate) async fn make_offer(&self, spec: Value) -> Result<()> {
        let usual = json!({
            "compositeRef": {"apiVersion": self.api_version, "kind": "XDatabase"},
            "claimNames": {"kind": "Database", "plural": self.claims},
        });
        self.offer().apply(json!({"spec": merged(usual, spec)})).await
    }

    /// Grants what an offer needs but for the verbs `withheld`. There is no controller here to aggregate roles.
    pub(crate) async fn grant(&self, withheld: &[&str]) -> Result<()> {
        let rule = |resource: &str, verbs: &[&str]| {
            let verbs: Vec<_> = verbs.iter().filter(|verb| !withheld.contains(verb)).collect();
            json!({"apiGroups": [self.group], "resources": [resource], "verbs": verbs})
        };
        let rules = [
            rule(&self.claims, &["get", "list", "watch", "patch"]),
            rule(&format!("{}/status", self.claims), &["patch"]),
            rule(&self.composites, &["get", "list", "watch", "create", "patch", "delete"]),
        ];
        let rbac = |kind| self.object("rbac.authorization.k8s.io/v1", kind, &self.name);
        rbac("ClusterRole").apply(json!({"rules": rules})).await?;
        let subjects = [json!({"kind": "User", "name": self.installation.identity.username()})];
        let binding = json!({"roleRef": {"kind": "ClusterRole", "name": self.name}, "subjects": subjects});
        rbac("ClusterRoleBinding").apply(binding).await
    }

    /// Takes away a right on the composites, and waits until the API server enforces that.
    pub(crate) async fn revoke(&self, verb: &str) -> Result<()> {
        self.grant(&[verb]).await?;
        let Installation { cluster, identity, .. } = self.installation;
        let right = json!({"group": self.group, "resource": self.composites, "verb": verb});
        let review =
            serde_json::from_value(json!({"spec": {"user": identity.username(), "resourceAttributes": right}}))?;
        let reviews = Api::<SubjectAccessReview>::all(cluster.client()?);
        eventually("the right is gone", async || {
            that(reviews.create(&PostParams::default(), &review).await?.status.is_some_and(|it| !it.allowed))
        })
        .await
    }

    pub(crate) async fn apply(&self, manifest: &Value) -> Result<()> {
        self.installation.cluster.apply(&manifest.to_string()).await
    }

    pub(crate) fn offer(&self) -> Object<'a> {
        self.object("claims.longeron.dev/v1alpha1", "ClaimOffer", &self.name)
    }

    pub(crate) fn claim_crd(&self) -> Object<'a> {
        self.object("apiextensions.k8s.io/v1", "CustomResourceDefinition", &format!("{}.{}", self.claims, self.group))
    }

    pub(crate) fn composite_crd(&self) -> Object<'a> {
        let name = format!("{}.{}", self.composites, self.group);
        self.object("apiextensions.k8s.io/v1", "CustomResourceDefinition", &name)
    }

    pub(crate) fn xrd(&self) -> Object<'a> {
        self.object("apiextensions.crossplane.io/v1", "CompositeResourceDefinition", &self.composite_crd().name)
    }

    pub(crate) fn composite(&self, name: &str) -> Object<'a> {
        self.object(&self.api_version, "XDatabase", name)
    }

    /// The manifest of the composite's CRD.
    pub(crate) fn crd(&self) -> Value {
        let schema = json!({"type": "object", "properties": {"spec": spec(self.shape), "status": status(self.shape)}});
        let version = json!({
            "name": "v1",
            "served": true,
            "storage": true,
            "subresources": {"status": {}},
            "schema": {"openAPIV3Schema": schema},
        });
        let names = json!({"kind": "XDatabase", "plural": self.composites});
        let spec = json!({"group": self.group, "scope": "Cluster", "names": names, "versions": [version]});
        self.composite_crd().manifest(json!({"spec": spec}))
    }

    fn object(&self, api_version: &str, kind: &'static str, name: &str) -> Object<'a> {
        Object::new(self.installation, api_version, kind, None, name)
    }
}

fn spec(shape: Shape) -> Value {
    let text = json!({"type": "string"});
    let map = json!({"type": "object", "additionalProperties": text});
    let own = json!({
        "size": {"type": "integer", "minimum": 1},
        "tier": {"type": "string", "default": "basic"},
        "region": text,
        "users": {"type": "array", "items": text},
        "options": map,
        "backup": object(json!({"schedule": text, "bucket": text})),
    });
    let selector = json!({"type": "object", "required": ["matchLabels"], "properties": {"matchLabels": map}});
    let composition = json!({
        "compositionRef": required(&["name"]),
        "compositionSelector": selector,
        "compositionRevisionRef": required(&["name"]),
        "compositionRevisionSelector": selector,
        "compositionUpdatePolicy": {"type": "string", "enum": ["Automatic", "Manual"], "default": "Automatic"},
        "resourceRefs": {"type": "array", "items": required(&["apiVersion", "kind", "name"])},
    });
    let secret = json!({"writeConnectionSecretToRef": required(&["name", "namespace"])});
    let claim_ref = json!({"claimRef": required(&["apiVersion", "kind", "namespace", "name"])});
    let machinery = match shape {
        Shape::Plain => secret,
        Shape::Legacy => merged(composition, merged(secret, claim_ref)),
        Shape::V2 => json!({"crossplane": object(composition)}),
    };
    object(merged(own, machinery))
}

fn status(shape: Shape) -> Value {
    let (text, time) = (json!({"type": "string"}), json!({"type": "string", "format": "date-time"}));
    let condition = merged(
        required(&["type", "status", "reason", "lastTransitionTime"]),
        json!({"properties": {"message": text, "observedGeneration": {"type": "integer"}}}),
    );
    let own = json!({"endpoint": text, "replica": text, "conditions": {"type": "array", "items": condition}});
    let legacy = json!({
        "claimConditionTypes": {"type": "array", "items": text},
        "connectionDetails": object(json!({"lastPublishedTime": time})),
    });
    object(if shape == Shape::Legacy { merged(own, legacy) } else { own })
}

fn object(properties: Value) -> Value {
    json!({"type": "object", "properties": properties})
}

/// An object of strings that must all be given.
fn required(fields: &[&str]) -> Value {
    let properties: Value = fields.iter().map(|field| (*field, json!({"type": "string"}))).collect();
    json!({"type": "object", "required": fields, "properties": properties})
}
