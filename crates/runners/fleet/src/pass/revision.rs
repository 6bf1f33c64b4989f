//! What members are made from.

use longeron_core::wire::digest;
use serde_json::{Value, json};

use super::access::Account;
use crate::{
    Blueprint, Data, Fleet, Keys, keys,
    member::{Member, Origin},
    pod,
};

/// Leaves room for the revision, a number and a seat's suffix within the 64 characters of a GitHub runner's name.
const MAX_STEM: usize = 38;

/// What the spec now asks for.
pub(super) struct Revision {
    pub(super) blueprint: Blueprint,
    pub(super) origin: Origin,
    account: Option<Account>,
}

impl Revision {
    pub(super) fn new(fleet: &Fleet<'_>, keys: &Keys, blueprint: Blueprint, account: Option<Account>) -> Self {
        let mut revision = Self { blueprint, origin: Origin::of(keys), account };
        let (settings, account) = (&revision.blueprint.settings, revision.account.as_ref().map(|it| &it.uid));
        let mut template = json!([fleet.first_uid(), keys.identity, settings, account, revision.pod_spec(fleet, "")]);
        template.sort_all_objects();
        revision.origin.template = digest(template.to_string().as_bytes());
        revision
    }

    fn pod_spec(&self, fleet: &Fleet<'_>, secret: &str) -> Value {
        let template = fleet.spec.template.as_ref().and_then(|template| template.spec.as_ref());
        let mut spec = pod::render((self.blueprint.pod)(secret), template, self.blueprint.one_job);
        self.account.iter().for_each(|account| spec["serviceAccountName"] = json!(account.name));
        spec
    }
}

/// What a new member is made to match.
#[derive(Clone, Copy)]
pub(super) enum Pattern<'a> {
    Current(&'a Revision),
    /// An old member, whose Secret is the only record of its template.
    Like(&'a Member),
}

impl<'a> Pattern<'a> {
    pub(super) fn origin(self) -> &'a Origin {
        match self {
            Self::Current(revision) => &revision.origin,
            Self::Like(model) => &model.origin,
        }
    }

    pub(super) fn pod_spec(self, fleet: &Fleet<'_>, secret: &str) -> Value {
        match self {
            Self::Current(revision) => revision.pod_spec(fleet, secret),
            Self::Like(model) => pod::copy(model.pod_spec().unwrap_or_default(), &model.name, secret),
        }
    }

    /// The content of its Secret. An old pod may mount files that new ones no longer get. Where both have one, such as
    /// a proxy's login, the new one is known to work: the member was just enrolled with it.
    pub(super) fn data(self, fleet: &Fleet<'_>, secret: &str, enrolled: Data) -> Data {
        let mut data = match self {
            Self::Current(revision) if !revision.blueprint.one_job || fleet.is_autoscaled() => return enrolled,
            Self::Current(_) => enrolled,
            Self::Like(model) => model.data().into_iter().chain(enrolled).collect(),
        };
        data.insert(keys::POD_SPEC.into(), self.pod_spec(fleet, secret).to_string());
        data
    }

    /// The names that its members may have. The lowest free ones are taken, so a repeated create is a conflict and
    /// not one more pod.
    pub(super) fn names(self, fleet: &str) -> impl Iterator<Item = String> + use<> {
        let prefix = format!("{}-{}", stem(fleet), self.origin().revision());
        (0..).map(move |number: u32| format!("{prefix}-{number}"))
    }
}

impl Fleet<'_> {
    /// Whether `name` has the form of this fleet's seats: `NAME-REVISION-NUMBER-DIGEST`.
    pub fn could_be_seat(&self, name: &str) -> bool {
        let is_digest = |part: &str| part.len() == 8 && part.bytes().all(|byte| byte.is_ascii_hexdigit());
        matches!(
            name.rsplitn(4, '-').collect::<Vec<_>>()[..],
            [digest, number, revision, own]
                if own == stem(&self.meta().name) && is_digest(revision) && number.parse::<u32>().is_ok() && is_digest(digest)
        )
    }
}

fn stem(fleet: &str) -> &str {
    fleet[..fleet.floor_char_boundary(MAX_STEM)].trim_end_matches(['.', '-'])
}
