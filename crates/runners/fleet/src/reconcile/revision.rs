//! What replicas are made from.

use std::sync::Arc;

use anyhow::Result;
use longeron_core::{ErrorClass, wire::digest};
use longeron_kube::internal::cluster::Object;
use serde_json::{Map, Value, json};

use crate::{
    Data, Login, PodTemplate, keys,
    replica::{Replica, RevisionHash},
    template,
};

/// What the spec now asks for.
pub(super) struct Revision {
    pub(super) template: PodTemplate,
    pub(super) hash: RevisionHash,
    /// The user's `spec.template.spec`.
    overrides: Map<String, Value>,
    account: Option<Arc<Object>>,
}

impl Revision {
    /// The hash includes the ServiceAccount's UID, because the pods' tokens are bound to it.
    pub(super) fn new(
        first_uid: &str,
        login: &Login,
        template: PodTemplate,
        overrides: Map<String, Value>,
        account: Option<Arc<Object>>,
    ) -> Self {
        let mut revision = Self { template, hash: RevisionHash::of(login), overrides, account };
        let (settings, account) = (&revision.template.settings, revision.account.as_ref().map(|it| &it.meta.uid));
        let mut hashed = json!([first_uid, login.identity, settings, account, revision.pod_spec("")]);
        hashed.sort_all_objects();
        revision.hash.template = digest(hashed.to_string().as_bytes());
        revision
    }

    /// Fails if no pod of this revision could work.
    pub(super) fn check(&self) -> Result<()> {
        let checked = template::check_secret_mounts(&(self.template.pod)(""), &self.pod_spec(""));
        checked.map_err(|error| ErrorClass::Invalid.wrap(error))
    }

    pub(super) fn pod_spec(&self, secret: &str) -> Value {
        let mut spec = template::render((self.template.pod)(secret), &self.overrides, self.template.one_job);
        self.account.iter().for_each(|account| spec["serviceAccountName"] = json!(account.meta.name));
        spec
    }
}

/// Where a new replica's template comes from.
#[derive(Clone, Copy)]
pub(super) enum Source<'a> {
    Current(&'a Revision),
    /// An old replica, whose Secret is the only record of its template.
    Fallback(&'a Replica),
}

impl<'a> Source<'a> {
    pub(super) fn hash(self) -> &'a RevisionHash {
        match self {
            Self::Current(revision) => &revision.hash,
            Self::Fallback(old) => &old.hash,
        }
    }

    pub(super) fn pod_spec(self, secret: &str) -> Value {
        match self {
            Self::Current(revision) => revision.pod_spec(secret),
            Self::Fallback(old) => template::copy(old.pod_spec().unwrap_or_default(), &old.name, secret),
        }
    }

    /// The content of the replica's Secret. A copy also gets the old Secret's files, which its pod may mount. Where
    /// both have a file, such as a proxy's login, the new one wins: the replica was just registered with it.
    pub(super) fn data(self, is_autoscaled: bool, secret: &str, registered: Data) -> Data {
        let mut data = match self {
            Self::Current(revision) if !revision.template.one_job || is_autoscaled => return registered,
            Self::Current(_) => registered,
            Self::Fallback(old) => old.data().into_iter().chain(registered).collect(),
        };
        data.insert(keys::POD_SPEC.into(), self.pod_spec(secret).to_string());
        data
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Another hash for the same spec would roll every fleet on upgrade.
    #[test]
    fn the_hash_and_the_stored_pod_spec_are_those_of_the_released_sample() {
        const NAME: &str = "fixed-github-0edab13f-0";
        let sample = include_str!("../../../../../tests/samples/format1/kubernetes.jsonl");
        let find = |kind: &str, name: &str| {
            let of_kind = sample.lines().filter(|it| serde_json::from_str::<Value>(it).unwrap()["kind"] == kind);
            of_kind.map(|it| Object::parse(it).unwrap()).find(|it| it.meta.name == name).unwrap()
        };
        let (secret, account) = (find("Secret", NAME), find("ServiceAccount", "fixed-github-agent"));
        let stored = String::from_utf8(secret.secret_data().remove(keys::POD_SPEC).unwrap()).unwrap();
        let mut default: Map<_, _> = serde_json::from_str(&stored).unwrap();
        default.retain(|field, _| field != "restartPolicy" && field != "serviceAccountName");
        let template = PodTemplate {
            settings: "{}".into(),
            one_job: true,
            reports_jobs: true,
            ..PodTemplate::new(move |secret| template::copy(default.clone().into(), NAME, secret))
        };
        let login = Login { identity: "http://github.test/acme/app 1".into(), credential: String::new() };
        let first_uid = secret.meta.labels.get(keys::UID).unwrap();
        let revision = Revision::new(first_uid, &login, template, Map::new(), Some(account.into()));
        assert_eq!(Some(&*revision.hash.to_string()), secret.meta.annotation(keys::MADE_FROM));
        assert_eq!(crate::replica::names("fixed-github", &revision.hash).next().unwrap(), NAME);
        assert_eq!(Source::Current(&revision).data(false, NAME, Data::new())[keys::POD_SPEC], stored);
    }
}
