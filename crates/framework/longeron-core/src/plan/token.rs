//! Works out the state of the token. Every reconcile starts from the Secret, so a rotation whose result was lost is
//! repeated.

use chrono::SubsecRound;

use super::{
    facts::{Facts, Secret},
    observation::Present,
    step::{MetadataPatch, RotationReason},
    verb::Verb,
};
use crate::{
    Lifetime, Renewal, Time,
    time::after,
    wire::{TokenInfo, digest, keys, millis, seconds},
};

pub(super) enum Token<'a> {
    /// The kind has no token, or there is no external resource.
    NotApplicable,
    /// The spec names no Secret.
    NoSecretRef,
    /// The resource was imported. Its token cannot be read, and is not replaced unless the user asks.
    Imported,
    /// We created the resource, and its first token never reached the Secret.
    Owed,
    /// A token was published, and the Secret no longer has it.
    Lost,
    Published {
        token_info: TokenInfo,
        revoked: bool,
        /// Set if the token is still in a Secret that the spec used to name.
        moved_from: Option<&'a Secret>,
    },
}

impl Facts {
    pub(super) fn token(&self, now: Time) -> Token<'_> {
        let Some(name) = self.name().filter(|_| self.spec_info.token.is_some() && !self.is_absent()) else {
            return Token::NotApplicable;
        };
        if !self.wants_secret() {
            return Token::NoSecretRef;
        }
        let copied = self.object.meta.time(keys::CREATE_SUCCEEDED).is_some_and(|at| self.predates_object(at));
        let (published, created) = (self.last_published(name).is_some(), self.has_created(name) && !copied);
        // Soon after our own reset, a read may still describe the token before it.
        let observed = self.present().filter(|_| self.token_lag().is_none());
        let revoked = observed.is_some_and(|present| present.token_is_current == Some(false)) && !self.has_just_moved();
        if let Some(mut token_info) = self.secret.as_ref().and_then(|secret| self.describe(secret, name, now))
            && (published || created || !revoked)
        {
            // A token from another provider may have been annotated with no expiry, while the server could not be
            // reached.
            let stated = observed.and_then(|present| present.token_expires_at).filter(|_| !revoked);
            token_info.expires_at = token_info.expires_at.or(stated.map(|at| at.trunc_subsecs(3)));
            return Token::Published { token_info, revoked, moved_from: None };
        }
        let moved = self.former_secrets.iter().find_map(|secret| Some((self.valid_token_info(secret, name)?, secret)));
        match moved {
            Some((token_info, former)) => Token::Published { token_info, revoked: false, moved_from: Some(former) },
            None if published => Token::Lost,
            None if created => Token::Owed,
            None => Token::Imported,
        }
    }

    /// Until when a read may still show the token that our last create or reset replaced.
    pub(super) fn token_lag(&self) -> Option<Time> {
        let name = self.name()?;
        let token_info = self
            .secret
            .as_ref()
            .and_then(|secret| secret.token_info.as_ref())
            .filter(|token_info| token_info.name == name);
        self.lags_until(self.last_published(name).max(token_info.map(|token_info| token_info.issued_at))?)
    }

    /// Whether this reconcile copied the token from a former Secret. The observation was made before that, and is not
    /// about this token.
    fn has_just_moved(&self) -> bool {
        let token = self.secret.as_ref().and_then(|secret| self.token_in(secret));
        self.has_tried(Verb::Publish) && self.former_secrets.iter().any(|former| self.token_in(former) == token)
    }

    pub(super) fn rotation_reason(&self, now: Time) -> Option<RotationReason> {
        // A token issued while the annotation was absent records no request, so fall back to the request in status.
        let recorded = self.handled_rotation();
        let requested = |annotated_request: Option<&str>| {
            self.rotation_request().is_some_and(|request| Some(request) != annotated_request.or(recorded))
        };
        let has_drifted = |present: &Present| !present.diff.is_empty();
        match self.token(now) {
            Token::NotApplicable | Token::NoSecretRef => None,
            Token::Owed => Some(RotationReason::NeverPublished),
            Token::Lost => Some(RotationReason::Lost),
            Token::Published { revoked: true, .. } => Some(RotationReason::Revoked),
            Token::Published { token_info, .. } if self.renewal(&token_info).is_some_and(|due| due.at <= now) => {
                Some(RotationReason::Due)
            }
            Token::Published { token_info, .. }
                if self.unconfirmed_reset_until(&token_info).is_some_and(|until| until <= now)
                    && self.cannot_verify_token() =>
            {
                Some(RotationReason::UnconfirmedReset)
            }
            // Another provider may have ignored the difference for years, so its token is not replaced unasked.
            Token::Published { token_info, .. }
                if self.is_immutable_token()
                    && token_info.attempt.is_some()
                    && self.present().is_some_and(has_drifted) =>
            {
                Some(RotationReason::Changed)
            }
            Token::Published { token_info, .. } => {
                requested(token_info.rotation.as_deref()).then_some(RotationReason::Requested)
            }
            Token::Imported => requested(None).then_some(RotationReason::Requested),
        }
    }

    pub(super) fn is_immutable_token(&self) -> bool {
        self.spec_info.token.is_some_and(|token| token.is_immutable)
    }

    /// Until when a reset that got no reply may still take effect, and so revoke this token.
    pub(super) fn unconfirmed_reset_until(&self, token_info: &TokenInfo) -> Option<Time> {
        Some(after(self.record.reset_unanswered_at?, self.timeouts.window))
            .filter(|until| token_info.issued_at < *until)
    }

    /// Whether the connector observed the resource, and could not tell if the published token is the current one.
    pub(super) fn cannot_verify_token(&self) -> bool {
        self.present().is_some_and(|present| present.token_is_current.is_none())
    }

    pub(super) fn renewal(&self, token_info: &TokenInfo) -> Option<Renewal> {
        Some(Lifetime::new(token_info.issued_at, token_info.expires_at?).renewal(self.spec_info.renew_before))
    }

    pub(super) fn rotation_request(&self) -> Option<&str> {
        self.object.meta.annotation(keys::ROTATE_REQUESTED)
    }

    /// When the last token that reached the Secret was issued. It tells a lost token from an imported resource.
    pub(super) fn last_published(&self, name: &str) -> Option<Time> {
        self.spec_info.token?;
        let meta = &self.object.meta;
        let annotated = self.object.dated(keys::TOKEN_PUBLISHED).filter(|(_, of)| *of == name).map(|(at, _)| at);
        let recorded = self.record.token_issued_at.filter(|_| self.has_verified(name));
        let inherited = || {
            let never_seen =
                [keys::SERVER, keys::ATTEMPT, keys::TOKEN_PUBLISHED].iter().all(|key| meta.annotation(key).is_none());
            never_seen.then(|| self.mirrored().map(|(at, _)| at).or(meta.time(keys::CREATE_SUCCEEDED))).flatten()
        };
        // A copied manifest that came without its Secret is an import, and the original's agents still use the token.
        let has_token = self.secret.as_ref().is_some_and(|secret| self.token_in(secret).is_some());
        let credible = |at: &Time| has_token || !self.predates_object(*at);
        annotated.filter(credible).or(recorded).or_else(|| inherited().filter(credible))
    }

    /// The secret value in `secret`, unless it is blank.
    pub fn token_in<'a>(&self, secret: &'a Secret) -> Option<&'a [u8]> {
        secret.data.get(self.spec_info.token?.key).filter(|token| !token.trim_ascii().is_empty())
    }

    /// Describes the token in `secret`. `None` if nothing shows that it belongs to `name`.
    fn describe(&self, secret: &Secret, name: &str, now: Time) -> Option<TokenInfo> {
        let digest = digest(self.token_in(secret).filter(|_| secret.foreign.is_none())?);
        if let Some(token_info) = secret.token_info.as_ref().filter(|token_info| token_info.digest == digest) {
            return self.is_latest(token_info, name).then(|| token_info.clone());
        }
        // Another provider or a person wrote this token. Another provider leaves its dates in annotations or in status.
        let replaced = secret.token_info.as_ref().map(|token_info| token_info.issued_at);
        let inherited = replaced.is_none() && self.last_published(name).is_some();
        let mirrored = self.mirrored().filter(|(at, _)| inherited || replaced.is_some_and(|old| *at > old));
        let confirmed = self.present().filter(|present| present.token_is_current == Some(true));
        let (issued_at, expires_at) = match mirrored {
            Some(dates) => dates,
            // Such a token is issued when its resource is created, and never again.
            None if inherited && self.has_successors() => (self.last_published(name).unwrap_or(now), None),
            None if inherited || confirmed.is_some() => (now, confirmed.and_then(|present| present.token_expires_at)),
            None => return None,
        };
        // Mirrored dates have whole seconds. Keep our own more precise time, or the token would seem older than the
        // last one published.
        let noted = self.last_published(name).filter(|noted| noted.timestamp() == issued_at.timestamp());
        let issued_at = issued_at.max(noted.unwrap_or(issued_at));
        let handled = secret.token_info.as_ref().and_then(|token_info| token_info.rotation.clone());
        Some(TokenInfo {
            name: name.into(),
            digest,
            issued_at: issued_at.trunc_subsecs(3),
            expires_at: expires_at.map(|at| at.trunc_subsecs(3)),
            attempt: None,
            rotation: handled.or_else(|| self.handled_rotation().map(Into::into)),
        })
    }

    /// The Secret's annotations about its token. `None` if they are about another resource, or about a token that has
    /// since been replaced, as in a restored backup.
    fn valid_token_info(&self, secret: &Secret, name: &str) -> Option<TokenInfo> {
        let token = self.token_in(secret)?;
        secret
            .token_info
            .clone()
            .filter(|token_info| token_info.digest == digest(token) && self.is_latest(token_info, name))
    }

    /// Whether `token_info` is about a token of `name` that is no older than the last one published.
    fn is_latest(&self, token_info: &TokenInfo, name: &str) -> bool {
        token_info.name == name && self.last_published(name).is_none_or(|last| token_info.issued_at >= last)
    }

    /// The dates that another provider may have left. Go's reconciler saves annotations only after a create, so the
    /// dates of a later token are in status alone.
    fn mirrored(&self) -> Option<(Time, Option<Time>)> {
        let [issued_at, expires_at] = self.spec_info.token?.mirror?;
        let (meta, status) = (&self.object.meta, &self.object.status);
        let annotated = meta.time(issued_at).map(|at| (at, meta.time(expires_at)));
        let reported = status.token_created_at().map(|at| (at, status.token_expires_at()));
        reported.into_iter().chain(annotated).max_by_key(|(at, _)| *at)
    }

    /// Adds the annotations that describe a published token.
    pub(super) fn with_token(&self, patch: MetadataPatch, token_info: &TokenInfo) -> MetadataPatch {
        let patch = patch.set(keys::TOKEN_PUBLISHED, published(token_info.issued_at, &token_info.name));
        match self.spec_info.token.and_then(|token| token.mirror) {
            Some([issued, expires]) => {
                patch.set(issued, seconds(token_info.issued_at)).set(expires, token_info.expires_at.map(seconds))
            }
            None => patch,
        }
    }

    /// The expiry that the server shows for a token that is not published.
    pub(super) fn unpublished_expiry(&self, now: Time) -> Option<Time> {
        let expires_at = self.present()?.token_expires_at?;
        matches!(self.token(now), Token::Imported | Token::NoSecretRef).then_some(expires_at)
    }
}

pub(super) fn published(issued_at: Time, name: &str) -> String {
    format!("{} {name}", millis(issued_at))
}
