/// One line of what the subcommand `check` prints.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Check {
    /// Whether anything needs mending.
    pub severity: Severity,
    /// What was found and, unless all is well, how to mend it. It must hold no secret.
    pub message: String,
}

/// How much a [`Check`] matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    /// All is well.
    Ok,
    /// Something is unsafe, or some feature cannot work.
    Warning,
    /// Nothing that depends on this can work.
    Failure,
}

impl Check {
    /// Something that is as it should be.
    pub fn ok(message: impl Into<String>) -> Self {
        Self { severity: Severity::Ok, message: message.into() }
    }

    /// Something that is unsafe, or that keeps some feature from working.
    pub fn warning(message: impl Into<String>) -> Self {
        Self { severity: Severity::Warning, message: message.into() }
    }

    /// Something that must be mended. `check` then exits with 1.
    pub fn failure(message: impl Into<String>) -> Self {
        Self { severity: Severity::Failure, message: message.into() }
    }
}
