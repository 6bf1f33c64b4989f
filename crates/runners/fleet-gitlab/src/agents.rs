//! System IDs, by which a fleet knows its own among a runner's managers.

use fleet::Agents;
use gitlab_client::Manager;
use longeron_core::wire::digest;

const DIGITS: &[u8; 62] = b"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";

/// What all of a fleet's system IDs start with. The agent takes `r_` and twelve letters or digits.
#[derive(Clone, Debug, Default)]
pub(crate) struct SystemIds(String);

impl SystemIds {
    pub(crate) fn of(first_uid: &str) -> Self {
        Self(format!("r_{}", letters(first_uid, 5)))
    }

    pub(crate) fn system_id(&self, registration: &str) -> String {
        format!("{}{}", self.0, letters(registration, 7))
    }

    pub(crate) fn agents(&self, managers: &[Manager]) -> Agents {
        let ours = || managers.iter().filter(|manager| manager.system_id.starts_with(&self.0));
        let id = |manager: &Manager| manager.system_id.clone();
        let busy = ours().filter(|manager| manager.is_busy() == Some(true)).map(id).collect();
        Agents { listed: ours().map(id).collect(), busy, ..Agents::default() }
    }
}

fn letters(text: &str, length: u32) -> String {
    let number = u64::from_str_radix(&digest(text.as_bytes()), 16).unwrap_or_default();
    (0..length).map(|place| char::from(DIGITS[(number / 62_u64.pow(place) % 62) as usize])).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// GitLab stores them, so another formula would orphan every record.
    #[test]
    fn a_system_id_has_the_form_that_the_agent_takes_and_never_changes() {
        assert_eq!(SystemIds::of("fleet").system_id("seat"), "r_DfBC5pu3VbQx");
    }
}
