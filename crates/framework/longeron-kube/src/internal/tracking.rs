//! The labels and annotations by which a deployment tool recognises its own objects.
//!
//! Copied to a child, they would make the tool take it for something that it deployed and no longer wants.

use std::{convert::Infallible, str::FromStr};

use wildmatch::WildMatch;

/// Those of Argo CD, Flux, Helm and kubectl.
pub(crate) const DEFAULT: &str = "argocd.argoproj.io/*,app.kubernetes.io/instance,*.toolkit.fluxcd.io/*,meta.helm.sh/*,\
                           helm.sh/*,app.kubernetes.io/managed-by,kubectl.kubernetes.io/*,applyset.kubernetes.io/*";

/// Patterns, in which `*` stands for any text.
#[derive(Clone, Debug, Default)]
pub struct TrackingKeys(Vec<WildMatch>);

impl TrackingKeys {
    pub fn contains(&self, key: &str) -> bool {
        self.0.iter().any(|pattern| pattern.matches(key))
    }
}

impl FromStr for TrackingKeys {
    type Err = Infallible;

    fn from_str(list: &str) -> Result<Self, Infallible> {
        Ok(Self(list.split(',').map(str::trim).map(WildMatch::new).collect()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_defaults_match_whole_keys() {
        let Ok(keys) = DEFAULT.parse::<TrackingKeys>();
        assert!(keys.contains("argocd.argoproj.io/tracking-id") && keys.contains("kustomize.toolkit.fluxcd.io/name"));
        assert!(!keys.contains("app.kubernetes.io/instance-type") && !keys.contains("team"));
    }
}
