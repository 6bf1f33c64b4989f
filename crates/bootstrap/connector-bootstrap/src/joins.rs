//! Decides which nodes have joined with an object's tokens. It does no I/O.

use std::collections::BTreeSet;

use bootstrap_api_types::State;
use k8s_openapi::api::certificates::v1::CertificateSigningRequest;
use longeron::Time;
use x509_parser::{certification_request::X509CertificationRequest, pem::parse_x509_pem, prelude::FromDer};

use crate::{downtime::Downtime, settings::Settings};

/// The names of existing Nodes. A certificate alone does not count, because a failed join may need the token again.
#[derive(Default)]
pub(crate) struct Joins {
    pub(crate) confirmed: Vec<String>,
    /// Nodes that may have used the token during a [`Downtime`].
    pub(crate) possible: Vec<String>,
}

impl Joins {
    /// Sets the joined nodes in `state`, and whether they have consumed the token.
    pub(crate) fn save_to(mut self, state: &mut State, settings: &Settings) {
        let by_certificate = settings.spec.node_name.is_none() && settings.spec.node_selector.is_none();
        if by_certificate && !settings.is_pool && self.possible.is_empty() {
            // Deleting the node does not make the token unused.
            self.possible.clone_from(&state.possibly_joined_nodes);
        }
        let missing = (settings.spec.expected_nodes as usize).saturating_sub(self.confirmed.len());
        self.possible.truncate(missing);
        // A pool counts possible joins. If they are wrong, it only rotates early, and later nodes get the new token.
        state.consumed = missing == if settings.is_pool { self.possible.len() } else { 0 };
        (state.joined_nodes, state.possibly_joined_nodes) = (self.confirmed, self.possible);
    }
}

/// A request for a kubelet's first client certificate, which has been approved and issued.
pub(crate) struct KubeletRequest {
    node: String,
    user: String,
}

impl KubeletRequest {
    /// Returns `None` for any other request, such as a node's renewal of its own certificate.
    pub(crate) fn parse(request: &CertificateSigningRequest) -> Option<Self> {
        // The API server sets the user name, so it cannot be forged.
        let user = request.spec.username.clone().filter(|user| !user.starts_with("system:node:"))?;
        let status = request.status.as_ref()?;
        let is_approved = status.conditions.iter().flatten().any(|it| it.type_ == "Approved" && it.status == "True");
        status.certificate.as_ref().filter(|certificate| is_approved && !certificate.0.is_empty())?;
        let (_, pem) = parse_x509_pem(&request.spec.request.0).ok()?;
        let (_, parsed) = X509CertificationRequest::from_der(&pem.contents).ok()?;
        let subject = parsed.certification_request_info.subject.iter_common_name().next()?.as_str().ok()?;
        // The token's holder chose the node name, and it goes into a field selector, so it must be checked.
        let node = subject.strip_prefix("system:node:").filter(|node| node.len() <= 253)?;
        node.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c)).then(|| Self { node: node.into(), user })
    }
}

/// Node names, grouped by whether they requested their certificate with one of this object's tokens.
pub(crate) struct Requesters<'a> {
    ours: BTreeSet<String>,
    others: BTreeSet<String>,
    possible: &'a [String],
    downtime: Option<Downtime>,
}

impl<'a> Requesters<'a> {
    /// Starts from the joins that `state` records, because Kubernetes deletes old requests.
    pub(crate) fn new(state: &'a State, downtime: Option<Downtime>, requests: Vec<KubeletRequest>) -> Self {
        let is_ours = |id: &str| state.token_id == id || state.previous_token_ids.iter().any(|it| it == id);
        let (mut ours, mut others) = (BTreeSet::from_iter(state.joined_nodes.iter().cloned()), BTreeSet::new());
        for KubeletRequest { node, user } in requests {
            let used_ours = user.strip_prefix("system:bootstrap:").is_some_and(is_ours);
            if used_ours { &mut ours } else { &mut others }.insert(node);
        }
        Self { ours, others, possible: &state.possibly_joined_nodes, downtime }
    }

    /// The one Node to list, or `None` to list all. With no candidate, listing `-` still shows that RBAC allows it.
    pub(crate) fn only_candidate(&self) -> Option<&str> {
        let needs_all = self.ours.len() > 1 || self.downtime.is_some() || !self.possible.is_empty();
        (!needs_all).then(|| self.ours.first().map_or("-", String::as_str))
    }

    /// Takes the name and creation time of each existing Node.
    pub(crate) fn classify(&self, nodes: Vec<(String, Time)>) -> Joins {
        let mut joins = Joins::default();
        for (name, created_at) in nodes {
            let is_unexplained =
                !self.others.contains(&name) && self.downtime.is_some_and(|it| it.contains(created_at));
            if self.ours.contains(&name) {
                joins.confirmed.push(name);
            } else if is_unexplained || self.possible.contains(&name) {
                joins.possible.push(name);
            }
        }
        joins
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    fn names(text: &str) -> Vec<String> {
        text.split_whitespace().map(Into::into).collect()
    }

    #[test]
    fn a_node_counts_if_it_exists_and_used_one_of_our_tokens() {
        let down = Some(Downtime::default());
        for (rule, mut state, token_id, downtime, listed, confirmed, possible) in [
            ("the current token", json!({}), Some("newest"), None, Some("a"), "a", ""),
            ("a previous token", json!({"previousTokenIds": ["oldest"]}), Some("oldest"), None, Some("a"), "a", ""),
            ("another object's token", json!({}), Some("theirs"), None, Some("-"), "", ""),
            ("a recorded join needs no request", json!({"joinedNodes": ["a"]}), None, None, Some("a"), "a", ""),
            ("a deleted node is dropped", json!({"joinedNodes": ["a", "gone"]}), None, None, None, "a", ""),
            ("no request after downtime", json!({}), None, down, None, "", "a"),
            ("another token after downtime", json!({}), Some("theirs"), down, None, "", ""),
            ("a possible join is kept", json!({"possiblyJoinedNodes": ["a"]}), None, None, None, "", "a"),
        ] {
            state["tokenId"] = json!("newest");
            let state = from_value(state).unwrap();
            let request =
                token_id.map(|id| KubeletRequest { node: "a".into(), user: format!("system:bootstrap:{id}") });
            let requesters = Requesters::new(&state, downtime, request.into_iter().collect());
            assert_eq!(requesters.only_candidate(), listed, "{rule}");
            let joins = requesters.classify(vec![("a".into(), Time::UNIX_EPOCH)]);
            assert_eq!((joins.confirmed, joins.possible), (names(confirmed), names(possible)), "{rule}");
        }
    }

    #[test]
    fn only_a_pool_is_consumed_by_possible_joins() {
        let (single, named, pool) = (json!({}), json!({"nodeName": "n"}), json!({"mode": "Pool", "expectedNodes": 2}));
        for (rule, spec, possible_before, confirmed, possible, consumed, possible_after) in [
            ("no node has joined", &single, "", "", "", false, ""),
            ("the node has joined", &single, "", "a", "b", true, ""),
            ("a node may have joined", &single, "", "", "a b", false, "a"),
            ("deleting that node changes nothing", &single, "a", "", "", false, "a"),
            ("setting nodeName clears it", &named, "a", "", "", false, ""),
            ("a pool is half full", &pool, "", "a", "", false, ""),
            ("a pool may be full", &pool, "", "a", "b c", true, "b"),
            ("a pool forgets a deleted node", &pool, "b", "a", "", false, ""),
        ] {
            let (spec, mut state) = (from_value(spec.clone()).unwrap(), State::default());
            state.possibly_joined_nodes = names(possible_before);
            let joins = Joins { confirmed: names(confirmed), possible: names(possible) };
            joins.save_to(&mut state, &Settings::parse(&spec).unwrap());
            assert_eq!((state.consumed, state.possibly_joined_nodes), (consumed, names(possible_after)), "{rule}");
        }
    }
}
