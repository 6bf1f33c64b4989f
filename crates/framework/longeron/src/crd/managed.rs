//! The CRD of a managed kind.

use anyhow::{Context, Result};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceColumnDefinition, CustomResourceDefinition,
};
use longeron_core::ManagedKind;
use longeron_core::wire::{Action, Conditions, DeletionPolicy, Record, Status, keys};
use longeron_kube::internal::crd::{
    checks,
    definition::{Definition, age_column, column, condition_column},
    fields::{defaulted, described, integer, object, string, time},
    schema,
};
use serde_json::{Value, json};

use super::{declaration, paths, reference, rules};
use crate::family::{ConfigKind, Family, Scope};

/// The CRD of `K` in one of its two scopes.
pub(crate) fn managed<K: ManagedKind>(family: &Family, scope: Scope) -> Result<CustomResourceDefinition> {
    let spec = spec::<K>(scope).with_context(|| format!("cannot describe the spec of {}", K::KIND))?;
    let status = status::<K>().with_context(|| format!("cannot describe the status of {}", K::KIND))?;
    let mut schema = object(K::DESCRIPTION, &["spec"], [("spec", spec), ("status", status)]);
    // An object that only observes applies none of its settings, so none of them can be wrong.
    schema[checks::EXEMPTION] = "self.spec.managementPolicies == ['Observe']".into();
    let checked = rules::add(&mut schema, K::RULES, K::REFERENCES).and_then(|()| declaration::check_kind::<K>(&schema));
    checked.with_context(|| format!("the declaration of {} has a mistake", K::KIND))?;
    let definition = Definition {
        resource: family.managed::<K>(scope),
        scope,
        categories: vec!["crossplane", "managed", family.name],
        columns: columns::<K>(),
        schema,
    };
    declaration::with_versions(definition.build()?, K::OTHER_VERSIONS)
}

fn spec<K: ManagedKind>(scope: Scope) -> Result<Value> {
    let mut parameters = schema::of_object::<K::Parameters>()?;
    for reference in K::REFERENCES {
        reference::inject(&mut parameters, reference, scope)?;
    }
    if scope == Scope::Namespaced {
        paths::default_namespaces(&mut parameters);
    }
    let mut fields = vec![
        ("forProvider", described("The settings that the external resource should have.", parameters)),
        ("managementPolicies", management_policies()?),
        ("providerConfigRef", provider_config_ref(scope)),
        ("writeConnectionSecretToRef", secret_ref::<K>(scope)),
    ];
    if scope == Scope::Cluster {
        fields.push(("deletionPolicy", deletion_policy()?));
    }
    Ok(object("What you want to exist, and how the provider is to manage it.", &["forProvider"], fields))
}

fn management_policies() -> Result<Value> {
    let description = "What the provider may do to the external resource. `[\"*\"]` allows everything, `[Observe]` only \
                       reads it, and `[]` pauses this object. A list without `Delete` leaves the external resource in \
                       place when this object is deleted.";
    Ok(defaulted(json!([Action::All]), described(description, schema::of::<Vec<Action>>()?)))
}

fn deletion_policy() -> Result<Value> {
    let description = "Whether deleting this object deletes the external resource (`Delete`) or leaves it (`Orphan`). \
                       It counts only while `managementPolicies` is `[\"*\"]`.";
    Ok(defaulted(json!(DeletionPolicy::default()), described(description, schema::of::<DeletionPolicy>()?)))
}

fn provider_config_ref(scope: Scope) -> Value {
    let default = match scope {
        Scope::Cluster => json!({"name": "default"}),
        Scope::Namespaced => json!({"kind": ConfigKind::Cluster.kind(), "name": "default"}),
    };
    defaulted(default, reference::provider_config("The provider config that says where and how to connect.", scope))
}

fn secret_ref<K: ManagedKind>(scope: Scope) -> Value {
    let description = match K::TOKEN {
        Some(token) => format!(
            "The Secret that receives the token, under the key `{}`, and any other connection details. Nothing is \
             created without it, because the token is shown only once.",
            token.key
        ),
        None => "The Secret that receives the connection details. Without it they are not kept.".into(),
    };
    match scope {
        Scope::Cluster => {
            let fields = [("name", string("The Secret's name.")), ("namespace", string("The Secret's namespace."))];
            object(&description, &["name", "namespace"], fields)
        }
        Scope::Namespaced => {
            object(&description, &["name"], [("name", string("The Secret's name, in this object's namespace."))])
        }
    }
}

fn status<K: ManagedKind>() -> Result<Value> {
    let mut state = described("The external resource, as it was last seen.", schema::of_status::<K::State>()?);
    let mut fields = vec![
        ("conditions", schema::of::<Conditions>()?),
        ("external", schema::of_status::<Record>()?),
        ("observedGeneration", integer("The `metadata.generation` that the provider last acted on.")),
        (
            "reported",
            described("The conditions and Events that the last observation gave.", schema::of::<Vec<String>>()?),
        ),
        ("lastHandledReconcileAt", echo(keys::RECONCILE_REQUESTED)),
    ];
    if K::TOKEN.is_some() {
        state["properties"][Status::TOKEN_CREATED_AT] = time("When the current token was issued.");
        state["properties"][Status::TOKEN_EXPIRES_AT] = time("When the current token stops working, if it ever does.");
        fields.push(("tokenRenewAt", time("When the provider will replace the token.")));
        fields.push(("lastHandledRotateAt", echo(keys::ROTATE_REQUESTED)));
    }
    if K::TOKEN.is_some_and(|token| token.has_renew_at) {
        fields.push(("renewAt", time("The same as `tokenRenewAt`.")));
    }
    fields.push(("atProvider", state));
    Ok(object("What the provider last found and did.", &[], fields))
}

fn echo(annotation: &str) -> Value {
    string(&format!("The last value of the annotation `{annotation}` that the provider has answered."))
}

fn columns<K: ManagedKind>() -> Vec<CustomResourceColumnDefinition> {
    let mut columns = vec![condition_column("Ready"), condition_column("Synced")];
    if K::TOKEN.is_some() {
        // A `date` column shows an age, and `<invalid>` for a time that is yet to come.
        columns.push(column("TOKEN-RENEW-AT", "string", ".status.tokenRenewAt"));
        columns.push(column("TOKEN-EXPIRES-AT", "string", &format!(".status.atProvider.{}", Status::TOKEN_EXPIRES_AT)));
    }
    columns.extend(K::COLUMNS.iter().map(|own| column(own.name, "string", own.path)));
    let external_name = format!(".metadata.annotations.{}", keys::EXTERNAL_NAME.replace('.', "\\."));
    columns.extend([column("EXTERNAL-NAME", "string", &external_name), age_column()]);
    columns
}
