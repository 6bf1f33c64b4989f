//! Ways for a request to go wrong.

use std::time::Duration;

use crate::wire::Reply;

/// Names an injected fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FaultId(pub(crate) u64);

/// Which requests go wrong, and how. When several faults match, the one injected first applies.
///
/// To *commit* is to handle the request as usual, checks included, whatever becomes of the reply.
#[derive(Clone, Debug)]
#[must_use = "a fault does nothing until it is injected"]
pub struct Fault {
    method: String,
    path: String,
    user: Option<u64>,
    remaining: Option<u32>,
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) commit: Commit,
    pub(crate) answer: Answer,
}

/// When the request takes effect.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Commit {
    Never,
    /// After this wait, and before the answer.
    First(Duration),
    /// This long after the answer.
    Late(Duration),
}

/// What the client sees.
#[derive(Clone, Debug)]
pub(crate) enum Answer {
    Real,
    Canned(Reply),
    Drop,
    Hang,
}

const AT_ONCE: Commit = Commit::First(Duration::ZERO);

impl Fault {
    /// Matches a method, or `*` for any, and a whole path, in which `*` stands for any text.
    ///
    /// The path has no sub-path and no query. Until an effect is chosen, the fault replies with an empty 500.
    pub fn on(method: impl Into<String>, path: impl Into<String>) -> Self {
        Self {
            method: method.into(),
            path: path.into(),
            user: None,
            remaining: None,
            headers: Vec::new(),
            commit: Commit::Never,
            answer: canned(500, ""),
        }
    }

    /// Applies to the next `n` matching requests only, instead of until it is cleared.
    pub fn times(self, n: u32) -> Self {
        Self { remaining: Some(n), ..self }
    }

    /// Applies only to requests that carry one of this user's tokens.
    pub fn for_user(self, id: u64) -> Self {
        Self { user: Some(id), ..self }
    }

    /// Sets a header on the reply.
    pub fn header(mut self, name: impl Into<String>, value: impl ToString) -> Self {
        self.headers.push((name.into(), value.to_string()));
        self
    }

    /// Replies without committing. The content type follows from the body: JSON, HTML or plain text.
    pub fn reply(self, status: u16, body: impl ToString) -> Self {
        self.effect(Commit::Never, canned(status, body))
    }

    /// Commits, then replies with this instead, like a proxy that lost patience.
    pub fn commit_then_reply(self, status: u16, body: impl ToString) -> Self {
        self.effect(AT_ONCE, canned(status, body))
    }

    /// Commits, then closes the connection with no reply.
    pub fn commit_then_drop(self) -> Self {
        self.effect(AT_ONCE, Answer::Drop)
    }

    /// Neither commits nor replies. The connection stays open until the client gives up.
    pub fn hang(self) -> Self {
        self.effect(Commit::Never, Answer::Hang)
    }

    /// Commits and never replies.
    pub fn commit_then_hang(self) -> Self {
        self.effect(AT_ONCE, Answer::Hang)
    }

    /// Waits, then commits and replies as usual. It commits even if the client has left by then.
    pub fn delay(self, wait: Duration) -> Self {
        self.effect(Commit::First(wait), Answer::Real)
    }

    /// Replies with `status` now and commits after `wait`, like a backend that outlives its gateway's timeout.
    pub fn commit_late(self, wait: Duration, status: u16) -> Self {
        self.effect(Commit::Late(wait), canned(status, ""))
    }

    fn effect(self, commit: Commit, answer: Answer) -> Self {
        Self { commit, answer, ..self }
    }

    fn matches(&self, method: &str, path: &str, user: Option<u64>) -> bool {
        self.remaining != Some(0)
            && (self.method == "*" || self.method.eq_ignore_ascii_case(method))
            && (self.user.is_none() || self.user == user)
            && glob(&self.path, path)
    }
}

fn canned(status: u16, body: impl ToString) -> Answer {
    Answer::Canned(Reply::sniffed(status, body.to_string()))
}

fn glob(pattern: &str, text: &str) -> bool {
    let Some((head, pattern)) = pattern.split_once('*') else { return pattern == text };
    let (middle, tail) = pattern.rsplit_once('*').unwrap_or(("", pattern));
    let between = text.strip_prefix(head).and_then(|text| text.strip_suffix(tail));
    between.and_then(|text| middle.split('*').try_fold(text, |text, part| Some(text.split_once(part)?.1))).is_some()
}

/// The faults in force.
#[derive(Default)]
pub(crate) struct Faults {
    active: Vec<(FaultId, Fault)>,
    issued: u64,
}

impl Faults {
    pub(crate) fn add(&mut self, fault: Fault) -> FaultId {
        self.issued += 1;
        self.active.push((FaultId(self.issued), fault));
        FaultId(self.issued)
    }

    pub(crate) fn remove(&mut self, id: FaultId) {
        self.active.retain(|(other, _)| *other != id);
    }

    pub(crate) fn clear(&mut self) {
        self.active.clear();
    }

    /// Spends one use of the first fault that matches.
    pub(crate) fn take(&mut self, method: &str, path: &str, user: Option<u64>) -> Option<Fault> {
        let (_, fault) = self.active.iter_mut().find(|(_, fault)| fault.matches(method, path, user))?;
        fault.remaining = fault.remaining.map(|n| n - 1);
        let fault = fault.clone();
        self.active.retain(|(_, fault)| fault.remaining != Some(0));
        Some(fault)
    }
}
