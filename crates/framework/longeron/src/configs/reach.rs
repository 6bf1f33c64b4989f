//! Decides whether a share may remove the finalizer from a Secret or ConfigMap.
//!
//! All shares use one finalizer, so no edit of their flags can leave one behind. A share that has only Roles cannot see
//! cluster-scoped configs, so the value of the in-use label tells it whether any of them needs the input.

use longeron_core::wire::Meta;
use longeron_kube::internal::share::Share;

use super::inputs::Input;
use crate::config_key::ConfigKey;

/// Where the configs that need an input are, as its label states.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Reach {
    /// No share has written the label.
    Unstated,
    /// All are in the input's namespace.
    Namespace,
    /// Some may be outside it.
    Cluster,
}

/// What live lists showed of the configs that have users in any share.
#[derive(Clone, Copy, Debug)]
pub(super) struct Needs {
    /// Whether a config in the input's namespace needs it.
    pub(super) inside: bool,
    /// Whether another config needs it, or `None` if this share may not list those configs or their users.
    pub(super) outside: Option<bool>,
}

/// What to do with an input that no object of this share needs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Verdict {
    Keep,
    Release,
    /// Keep the finalizer, and state [`Reach::Namespace`]. A process that needs the input from outside corrects that.
    Narrow,
}

impl Reach {
    pub(super) fn stated(input: &Meta, label: &str) -> Self {
        let is_stated = |reach: &Self| input.labels.get(label) == Some(reach.as_str());
        [Self::Namespace, Self::Cluster].into_iter().find(is_stated).unwrap_or(Self::Unstated)
    }

    /// The reach that `config` needs `input` to have.
    pub(super) fn of(config: &ConfigKey, input: &Input) -> Self {
        if config.key.namespace == input.key.namespace { Self::Namespace } else { Self::Cluster }
    }

    /// What to state when a config has this `need`. A process that serves the whole cluster only answers shares.
    pub(super) fn with(self, need: Self, share: &Share) -> Self {
        if share.is_whole() && self == Self::Unstated { self } else { self.max(need) }
    }

    /// The label's value. It is stored with users' objects, so it must not change.
    pub(super) fn as_str(self) -> &'static str {
        match self {
            Self::Unstated => "",
            Self::Namespace => "namespace",
            Self::Cluster => "cluster",
        }
    }

    pub(super) fn verdict(self, needs: Needs) -> Verdict {
        match (self, needs.outside, needs.inside) {
            (_, Some(true), _) | (Self::Cluster, None, _) => Verdict::Keep,
            // The share that serves the namespace may have only Roles, and could otherwise never release the input.
            (Self::Cluster, Some(false), true) => Verdict::Narrow,
            (_, _, true) => Verdict::Keep,
            (Self::Unstated, None, false) => Verdict::Narrow,
            (Self::Namespace, None, false) | (_, Some(false), false) => Verdict::Release,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Reach::*, Verdict::*, *};

    #[test]
    fn a_finalizer_goes_only_when_no_share_can_need_it() {
        for (rule, stated, inside, outside, verdict) in [
            ("nobody needs it", Cluster, false, Some(false), Release),
            ("another share's object in the namespace needs it", Namespace, true, Some(false), Keep),
            ("a list outweighs the label", Namespace, false, Some(true), Keep),
            ("a share with only Roles believes the label", Namespace, false, None, Release),
            ("in both directions", Cluster, false, None, Keep),
            ("and first asks a process that has no flags", Unstated, false, None, Narrow),
            ("the last need from outside has ended", Cluster, true, Some(false), Narrow),
        ] {
            assert_eq!(stated.verdict(Needs { inside, outside }), verdict, "{rule}");
        }
    }

    #[test]
    fn a_process_with_no_flags_states_a_reach_only_after_a_share_has() {
        let (whole, share) = (Share::default(), Share::new(Some("a"), None).unwrap());
        let stated = [Unstated.with(Cluster, &whole), Namespace.with(Cluster, &whole), Cluster.with(Namespace, &share)];
        assert_eq!(stated, [Unstated, Cluster, Cluster]);
    }
}
