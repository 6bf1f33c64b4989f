//! Names the objects for imported resources.

use std::collections::{HashMap, HashSet};

use longeron_core::wire::digest;

/// So that a name also fits in a label.
const MAX_NAME: usize = 63;
const SUFFIX: usize = 8;

/// A valid name for each pair of a text and an external name. All differ from each other and from those `taken`.
///
/// A name depends on no other resource, unless two would be the same. Each of those then ends in a digest.
pub(super) fn assign(resources: &[(&str, &str)], taken: &HashSet<String>) -> Vec<String> {
    let slugs: Vec<_> = resources.iter().map(|(text, _)| slug(text)).collect();
    let mut counts = HashMap::<_, usize>::new();
    slugs.iter().for_each(|slug| *counts.entry(slug).or_default() += 1);
    let name = |(slug, (_, external_name)): (&String, &(&str, &str))| {
        if (1..=MAX_NAME).contains(&slug.len()) && counts[slug] == 1 && !taken.contains(slug) {
            return slug.clone();
        }
        // The end says the most about a resource.
        let end = slug[slug.len().saturating_sub(MAX_NAME - SUFFIX - 1)..].trim_start_matches('-');
        let suffix: String = digest(external_name.as_bytes()).chars().take(SUFFIX).collect();
        format!("{end}-{suffix}").trim_start_matches('-').into()
    };
    slugs.iter().zip(resources).map(name).collect()
}

fn slug(text: &str) -> String {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("-").to_ascii_lowercase()
}

#[cfg(test)]
mod tests {
    use longeron_kube::internal::cluster::is_name;

    use super::*;

    #[test]
    fn a_name_is_readable_and_does_not_depend_on_the_order() {
        let resources = [("acme/App/DEPLOY_KEY", "1"), ("a/b-c", "2"), ("a-b/c", "3"), ("used", "4")];
        let taken = HashSet::from(["used".into()]);
        let names = assign(&resources, &taken);
        assert_eq!(names[0], "acme-app-deploy-key");
        assert!(names[1] != names[2] && names[1].starts_with("a-b-c-") && names[3].starts_with("used-"));
        assert_eq!(assign(&[resources[2], resources[1]], &taken), [&*names[2], &*names[1]]);
    }

    #[test]
    fn fuzz_every_name_is_valid() {
        fuzz::text(&["acme/app", "日本語", "", &"long-".repeat(30)], |text| {
            let names = assign(&[(text, "1"), (text, "2"), (&format!("{text}x"), "3")], &HashSet::new());
            assert!(names[0] != names[1] && names.iter().all(|it| is_name(it) && it.len() <= MAX_NAME), "{names:?}");
        });
    }
}
