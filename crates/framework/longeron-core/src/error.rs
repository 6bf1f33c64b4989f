use std::{error::Error, fmt};

use crate::Time;

/// What an error means for the next attempt. An error that was given no class is [`Unknown`](Self::Unknown).
///
/// ```
/// use anyhow::anyhow;
/// use longeron_core::ErrorClass;
///
/// let error = ErrorClass::Rejected.wrap(anyhow!("403 Forbidden")).context("cannot create the bucket");
/// assert_eq!(ErrorClass::of(&error), ErrorClass::Rejected);
/// assert_eq!(format!("{error:#}"), "cannot create the bucket: 403 Forbidden");
/// assert_eq!(ErrorClass::of(&anyhow!("timed out")), ErrorClass::Unknown);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorClass {
    /// The request had no effect. It is retried with backoff.
    Rejected,
    /// The request may have taken effect. After a create, its result is searched for before another is sent.
    Unknown,
    /// The request had no effect, and must not be retried before this time.
    Throttled(Time),
    /// The request had no effect, and cannot succeed until the spec changes.
    Invalid,
    /// The request had no effect. The server does not show the external resource, and its reply means either "gone" or
    /// "hidden".
    ///
    /// The resource is neither replaced nor given up until a person confirms that it is gone.
    Hidden,
}

impl ErrorClass {
    /// Gives `error` this class. Its message stays the same, and context may be added afterwards.
    pub fn wrap(self, error: impl Into<anyhow::Error>) -> anyhow::Error {
        Classified { class: self, error: error.into() }.into()
    }

    /// The class that `error` was given last.
    pub fn of(error: &anyhow::Error) -> Self {
        error.chain().find_map(|cause| cause.downcast_ref::<Classified>()).map_or(Self::Unknown, |it| it.class)
    }
}

#[derive(Debug)]
struct Classified {
    class: ErrorClass,
    error: anyhow::Error,
}

impl fmt::Display for Classified {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.error)
    }
}

impl Error for Classified {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.error.source()
    }
}
