//! Passes hints that a job is waiting from the webhook to the listeners.

use std::collections::HashMap;

use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use tokio::sync::watch;

/// The digest of a webhook's secret token. The time that a search for it takes says nothing about the token.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct TokenDigest(pub(crate) [u8; 32]);

impl TokenDigest {
    pub(crate) fn of(token: &[u8]) -> Self {
        Self(Sha256::digest(token.trim_ascii()).into())
    }
}

/// The listeners that take hints, by their token. Any number of hints between two reads count as one.
#[derive(Default)]
pub(crate) struct Hints(Mutex<HashMap<TokenDigest, watch::Sender<()>>>);

impl Hints {
    pub(crate) fn subscribe(&self, token: TokenDigest) -> watch::Receiver<()> {
        let mut senders = self.0.lock();
        senders.retain(|_, sender| !sender.is_closed());
        senders.entry(token).or_default().subscribe()
    }

    /// The way to hint to the listeners that have this token, if there are any.
    pub(crate) fn sender(&self, token: TokenDigest) -> Option<watch::Sender<()>> {
        self.0.lock().get(&token).filter(|sender| !sender.is_closed()).cloned()
    }
}
