//! Notes that the provider leaves on an object, and later acts on. Tenants can write there too, so each is signed.

use serde::{Serialize, de::DeserializeOwned};

use super::{claim::Sealer, facts::Facts};
use crate::wire::SealSubject;

impl Facts {
    /// `<signature> <JSON>`. `purpose` keeps one sort of note from being passed off as another.
    pub(super) fn sign(&self, purpose: &str, note: &impl Serialize) -> Option<String> {
        let json = serde_json::to_string(note).ok()?;
        Some(format!("{} {json}", self.tag(purpose, &json)?))
    }

    /// The signature on `text`, once the provider config is connected.
    pub(super) fn tag(&self, purpose: &str, text: &str) -> Option<String> {
        let sealer = self.sealer.as_ref()?;
        Some(sealer.key.tag(self.holder(sealer), &[purpose, route(sealer), text]))
    }

    /// The note in `signed`, if it was signed for this object or for one that it replaces after a restore.
    pub(super) fn read_signed<T: DeserializeOwned>(&self, purpose: &str, signed: Option<&str>) -> Option<T> {
        let (sealer, (tag, json)) = (self.sealer.as_ref()?, signed?.split_once(' ')?);
        let is_signed_for = |name| {
            let holder = SealSubject { name, ..self.holder(sealer) };
            sealer.key.has_tagged(holder, &[purpose, route(sealer), json], tag)
        };
        let mut names = [&*self.object.meta.name].into_iter().chain(self.predecessor_names());
        serde_json::from_str(json).ok().filter(|_| names.any(is_signed_for))
    }
}

fn route(sealer: &Sealer) -> &str {
    sealer.route.as_deref().unwrap_or_default()
}
