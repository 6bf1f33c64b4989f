//! The two kinds of fleet, and their CRDs.

use anyhow::{Context, Result, anyhow};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, CustomResourceSubresourceScale,
};
use kube::core::ApiResource;
use longeron_core::{ErrorClass, wire::digest};
use longeron_kube::internal::{
    cluster::{Object, resource},
    crd::{
        definition::{Definition, Scope, age_column, column},
        fields::object,
        schema,
    },
    salvage,
};
use runners_api_types::{
    GROUP, VERSION,
    fleet::{AutoscalingSpec, DeploymentSpec, FleetSpec},
    status::FleetStatus,
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{plan::Size, schedule::Sizing};

const MAX_LABEL_VALUE: usize = 63;
const MAX_TEMPLATE_KIB: usize = 128;
const MAX_TEMPLATE_DEPTH: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Deployment,
    Autoscaling,
}

impl Kind {
    pub(crate) const ALL: [Self; 2] = [Self::Deployment, Self::Autoscaling];

    pub(crate) fn resource(self) -> ApiResource {
        match self {
            Self::Deployment => resource(GROUP, VERSION, "RunnerDeployment", "runnerdeployments"),
            Self::Autoscaling => resource(GROUP, VERSION, "AutoscalingRunnerSet", "autoscalingrunnersets"),
        }
    }

    /// The name for a fleet's ServiceAccount, Role, RoleBinding and PodDisruptionBudget, with `suffix` after it.
    ///
    /// It fits a label value. A fleet's name that is too long for that is cut, and a digest keeps it unique.
    pub(crate) fn child_name(self, fleet: &str, suffix: &str) -> String {
        let suffix = format!("-{}{suffix}", if self == Self::Deployment { "agent" } else { "autoscaled" });
        if fleet.len() + suffix.len() <= MAX_LABEL_VALUE {
            return format!("{fleet}{suffix}");
        }
        let suffix = format!("-{}{suffix}", &digest(fleet.as_bytes())[..8]);
        let stem = &fleet[..fleet.floor_char_boundary(MAX_LABEL_VALUE - suffix.len())];
        format!("{}{suffix}", stem.trim_end_matches(['.', '-']))
    }

    /// Decodes the spec. A template past its limits is left out, so that the fleet can still be drained and deleted.
    pub(crate) fn decode(self, object: &Object) -> Result<(Sizing, FleetSpec)> {
        match self {
            Self::Deployment => spec_of(object).map(|spec: DeploymentSpec| {
                let schedules = spec.schedules.into_iter().flatten().map(|it| (it.period, it.size.replicas)).collect();
                (Sizing { usual: Size::Fixed(spec.replicas as usize), schedules }, spec.fleet)
            }),
            Self::Autoscaling => spec_of(object).map(|spec: AutoscalingSpec| {
                let usual = Size::Autoscaled { min: spec.min_runners as usize, max: spec.max_runners as usize };
                let schedules = spec.schedules.into_iter().flatten().map(|it| (it.period, it.size.min_runners));
                (Sizing { usual, schedules: schedules.collect() }, spec.fleet)
            }),
        }
    }

    pub(crate) fn crd(self) -> Result<CustomResourceDefinition> {
        let count = |name, field| column(name, "integer", field);
        let (description, mut spec, mut columns) = match self {
            Self::Deployment => (
                "A fixed number of runner pods, which roll on every change and finish their jobs before they go.",
                schema::of_object::<DeploymentSpec>()?,
                vec![count("DESIRED", ".status.desiredReplicas"), count("UP-TO-DATE", ".status.updatedReplicas")],
            ),
            Self::Autoscaling => (
                "One runner pod for each job, from zero.",
                schema::of_object::<AutoscalingSpec>()?,
                vec![
                    count("MIN", ".spec.minRunners"),
                    count("MAX", ".spec.maxRunners"),
                    count("QUEUED", ".status.queuedJobs"),
                    count("BUSY", ".status.busyReplicas"),
                ],
            ),
        };
        columns.insert(0, column("PHASE", "string", ".status.phase"));
        columns.extend([count("AVAILABLE", ".status.availableReplicas"), age_column()]);
        validate(&mut spec, "has(self.gitlab) != has(self.github)", "give exactly one of gitlab and github");
        validate(
            &mut spec,
            "has(self.gitlab) == has(oldSelf.gitlab)",
            "a fleet cannot move between GitLab and GitHub: make another",
        );
        validate(
            &mut spec,
            "!self.docker || !has(self.gitlab) || !has(self.gitlab.restrictedJobs) || !self.gitlab.restrictedJobs",
            "docker needs privileged pods: remove it or gitlab.restrictedJobs",
        );
        validate(
            &mut spec,
            "!self.docker || !has(self.github) || !has(self.github.containerMode)",
            "give either docker or github.containerMode",
        );
        let mut schema =
            object(description, &["spec"], [("spec", spec), ("status", schema::of_status::<FleetStatus>()?)]);
        validate(&mut schema, "size(self.metadata.name) <= 63", "the name goes in a label: use up to 63 characters");
        let (resource, categories) = (self.resource(), vec!["longeron", "fleets"]);
        let mut crd = Definition { resource, scope: Scope::Namespaced, categories, columns, schema }.build()?;
        for version in crd.spec.versions.iter_mut().filter(|_| self == Self::Deployment) {
            version.subresources.get_or_insert_default().scale = Some(CustomResourceSubresourceScale {
                spec_replicas_path: ".spec.replicas".into(),
                status_replicas_path: ".status.replicas".into(),
                label_selector_path: Some(".status.selector".into()),
            });
        }
        Ok(crd)
    }
}

fn spec_of<T: DeserializeOwned>(object: &Object) -> Result<T> {
    const UNKNOWN: &str = "this version of the controller cannot read the spec";
    match check_template(object) {
        Ok(()) => object.spec().context(UNKNOWN),
        Err(_) => salvage::without(object.spec_text(), &["template", "spec"]).context(UNKNOWN),
    }
}

/// Fails if the fleet's pod template is past a limit. A CRD cannot state them, since the template has no schema.
pub(crate) fn check_template(fleet: &Object) -> Result<()> {
    let template = salvage::field(fleet.spec_text(), "template").unwrap_or_default();
    let why = if template.len() > MAX_TEMPLATE_KIB << 10 {
        anyhow!("spec.template is larger than {MAX_TEMPLATE_KIB} KiB: move large values to a ConfigMap")
    } else if salvage::depth(template) > MAX_TEMPLATE_DEPTH {
        anyhow!("spec.template nests more than {MAX_TEMPLATE_DEPTH} levels deep, which no pod does")
    } else {
        return Ok(());
    };
    Err(ErrorClass::Invalid.wrap(why))
}

fn validate(schema: &mut Value, rule: &str, message: &str) {
    let (rules, rule) = (&mut schema["x-kubernetes-validations"], json!({"rule": rule, "message": message}));
    *rules = rules.as_array().into_iter().flatten().cloned().chain([rule]).collect();
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_child_s_name_fits_a_label_value_and_is_its_fleet_s_alone() {
        assert_eq!(Kind::Deployment.child_name("ci", ""), "ci-agent");
        assert_eq!(Kind::Autoscaling.child_name("ci", "-handover"), "ci-autoscaled-handover");
        let names = ["a", "b"].map(|last| Kind::Autoscaling.child_name(&("ab.".repeat(20) + last), "-handover"));
        assert!(names[0] != names[1] && names.iter().all(|name| name.len() <= 63 && !name.contains(".-")), "{names:?}");
    }
}
