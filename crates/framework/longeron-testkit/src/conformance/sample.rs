//! Chooses which runs to make when a full run would take too long.

use std::{env, ffi::OsStr, num::NonZeroUsize, str::FromStr};

use anyhow::{Context, Result};

const SIZE_VARIABLE: &str = "LONGERON_FAULT_SAMPLE";
const SEED_VARIABLE: &str = "LONGERON_SEED";

/// A request to run only some of each story's fault points.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Sample {
    /// How many fault points to run in each story.
    pub(super) size: usize,
    pub(super) seed: u64,
}

impl Sample {
    /// Returns `None` if the environment asks for a full run.
    pub(super) fn from_env() -> Result<Option<Self>> {
        Self::parse(env::var_os(SIZE_VARIABLE).as_deref(), env::var_os(SEED_VARIABLE).as_deref())
    }

    fn parse(size: Option<&OsStr>, seed: Option<&OsStr>) -> Result<Option<Self>> {
        let Some(size) = size else { return Ok(None) };
        let size: NonZeroUsize = parse_variable(SIZE_VARIABLE, size, "a positive number")?;
        let seed = seed.map_or(Ok(1), |seed| parse_variable(SEED_VARIABLE, seed, "a whole number"))?;
        Ok(Some(Self { size: size.get(), seed }))
    }

    /// Splits `items` into `count` groups of neighbours, and shuffles each group.
    ///
    /// The first item of each group is the chosen one, so the choices are spread from a story's start to its end. The
    /// rest of the group are substitutes, in case that item cannot be run. `label` makes stories choose differently.
    pub(super) fn choose<T>(self, label: &str, items: Vec<T>, count: usize) -> Vec<Vec<T>> {
        let seed = label.bytes().fold(self.seed, |seed, byte| seed.wrapping_mul(31).wrapping_add(byte.into()));
        let count = count.min(items.len());
        let (mut random, mut items) = (fastrand::Rng::with_seed(seed), items.into_iter());
        let next_group = |groups_left| {
            let size = items.len() / groups_left;
            let mut group: Vec<_> = items.by_ref().take(size).collect();
            random.shuffle(&mut group);
            group
        };
        (1..=count).rev().map(next_group).collect()
    }
}

fn parse_variable<T: FromStr>(name: &str, value: &OsStr, expected: &str) -> Result<T> {
    let parsed = value.to_str().and_then(|text| text.parse().ok());
    parsed.with_context(|| format!("{name} must be {expected}, but it is '{}'", value.display()))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn parse(size: Option<&str>, seed: Option<&str>) -> Result<Option<Sample>> {
        Sample::parse(size.map(OsStr::new), seed.map(OsStr::new))
    }

    fn chosen(seed: u64, label: &str, total: usize, size: usize) -> Vec<usize> {
        Sample { size, seed }.choose(label, (0..total).collect(), size).iter().map(|group| group[0]).collect()
    }

    #[test]
    fn the_variables_select_a_full_run_or_a_sample() {
        assert_eq!(parse(None, Some("7")).unwrap(), None);
        assert_eq!(parse(Some("3"), None).unwrap(), Some(Sample { size: 3, seed: 1 }));
        assert_eq!(parse(Some("3"), Some("7")).unwrap(), Some(Sample { size: 3, seed: 7 }));
    }

    #[test]
    fn a_bad_value_is_an_error_that_names_its_variable() {
        for size in ["0", "-1", "", "all", "1.5"] {
            assert!(parse(Some(size), None).unwrap_err().to_string().starts_with(SIZE_VARIABLE), "{size:?}");
        }
        assert!(parse(Some("3"), Some("random")).unwrap_err().to_string().starts_with(SEED_VARIABLE));
    }

    #[test]
    fn the_seed_and_the_label_decide_the_choice() {
        assert_eq!(chosen(1, "Create", 60, 3), chosen(1, "Create", 60, 3));
        assert_ne!(chosen(1, "Create", 60, 3), chosen(2, "Create", 60, 3));
        assert_ne!(chosen(1, "Create", 60, 3), chosen(1, "Delete", 60, 3));
    }

    #[test]
    fn choices_are_spread_over_the_story_and_can_reach_every_item() {
        let samples: Vec<_> = (0..200).map(|seed| chosen(seed, "Create", 31, 3)).collect();
        assert!(samples.iter().all(|sample| matches!(sample[..], [0..10, 10..20, 20..31])));
        assert_eq!(samples.into_iter().flatten().collect::<BTreeSet<_>>().len(), 31);
    }

    #[test]
    fn a_sample_larger_than_the_story_runs_each_item_once() {
        assert_eq!(chosen(1, "Create", 4, 9), [0, 1, 2, 3]);
        assert_eq!(chosen(1, "Create", 4, usize::MAX), [0, 1, 2, 3]);
        assert!(chosen(1, "Create", 0, 3).is_empty());
    }
}
