//! A many-to-many relation between provider configs and their inputs.

use std::collections::HashMap;

use super::inputs::Input;
use crate::config_key::ConfigKey;

/// Pairs of a config and an input, which can be looked up from either side.
#[derive(Default)]
pub(super) struct Relation {
    inputs: HashMap<ConfigKey, Vec<Input>>,
    configs: HashMap<Input, Vec<ConfigKey>>,
}

impl Relation {
    pub(super) fn inputs(&self, config: &ConfigKey) -> &[Input] {
        self.inputs.get(config).map_or(&[], Vec::as_slice)
    }

    pub(super) fn configs(&self, input: &Input) -> &[ConfigKey] {
        self.configs.get(input).map_or(&[], Vec::as_slice)
    }

    pub(super) fn insert(&mut self, config: &ConfigKey, input: &Input) {
        if !self.inputs(config).contains(input) {
            // Most configs have one input, and most inputs have one config.
            self.inputs.entry(config.clone()).or_insert_with(|| Vec::with_capacity(1)).push(input.clone());
            self.configs.entry(input.clone()).or_insert_with(|| Vec::with_capacity(1)).push(config.clone());
        }
    }

    pub(super) fn remove(&mut self, config: &ConfigKey, input: &Input) {
        remove(&mut self.inputs, config, input);
        remove(&mut self.configs, input, config);
    }
}

fn remove<K: Eq + std::hash::Hash, V: PartialEq>(map: &mut HashMap<K, Vec<V>>, key: &K, value: &V) {
    let Some(values) = map.get_mut(key) else { return };
    values.retain(|other| other != value);
    if values.is_empty() {
        map.remove(key);
    }
}
