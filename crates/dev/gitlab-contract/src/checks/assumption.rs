//! One assumption, with the check that tests it.

use futures::future::LocalBoxFuture;

use crate::{Context, Verdict};

/// The verdict of a check that has nothing to add.
pub(super) const PASSED: Verdict = Ok(None);

type Check = Box<dyn for<'a> Fn(&'a Context<'a>) -> LocalBoxFuture<'a, Verdict>>;

/// One thing that the provider assumes of GitLab.
pub struct Assumption {
    /// A short name, such as `missing-runner`.
    pub name: String,
    /// What is assumed, in a few words.
    pub claim: String,
    check: Check,
}

impl Assumption {
    /// An assumption that `check` judges.
    pub fn new(
        name: impl Into<String>,
        claim: impl Into<String>,
        check: impl AsyncFn(&Context<'_>) -> Verdict + Clone + 'static,
    ) -> Self {
        let check: Check = Box::new(move |context| {
            let check = check.clone();
            Box::pin(async move { check(context).await })
        });
        Self { name: name.into(), claim: claim.into(), check }
    }

    pub(crate) async fn check(&self, context: &Context<'_>) -> Verdict {
        (self.check)(context).await
    }
}
