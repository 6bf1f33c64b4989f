//! What a run found, and how it is printed.

use std::fmt;

/// The result of a check. One that holds may say what was seen, where several answers are right.
pub type Verdict = Result<Option<String>, Problem>;

/// Why an assumption was not shown to hold.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Problem {
    /// GitLab did something else, which the text describes.
    Broken(String),
    /// This GitLab or this token lacks what the check needs. It does not fail the run.
    NotChecked(String),
    /// The check could not finish, for example because GitLab did not answer. It fails the run.
    Error(String),
}

impl Problem {
    /// For a failure of a step that a check needs, but does not judge.
    pub(crate) fn into_error(self) -> Self {
        Self::Error(self.to_string())
    }

    pub(crate) fn map_text(self, change: impl FnOnce(String) -> String) -> Self {
        match self {
            Self::Broken(text) => Self::Broken(change(text)),
            Self::NotChecked(text) => Self::NotChecked(change(text)),
            Self::Error(text) => Self::Error(change(text)),
        }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Broken(text) | Self::NotChecked(text) | Self::Error(text)) = self;
        f.write_str(text)
    }
}

impl std::error::Error for Problem {}

/// One assumption and its verdict. It prints as one line, which holds no token.
#[derive(Clone, Debug)]
pub struct Outcome {
    /// The assumption's name.
    pub name: String,
    /// What is assumed.
    pub claim: String,
    /// What the check found.
    pub verdict: Verdict,
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (word, detail) = match &self.verdict {
            Ok(seen) => ("holds", seen.as_ref()),
            Err(Problem::Broken(seen)) => ("BROKEN", Some(seen)),
            Err(Problem::NotChecked(why)) => ("not checked", Some(why)),
            Err(Problem::Error(why)) => ("ERROR", Some(why)),
        };
        write!(f, "{word:<11}  {}: {}", self.name, self.claim)?;
        detail.map_or(Ok(()), |detail| write!(f, " [{detail}]"))
    }
}

/// What became of the things that the run made.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Cleanup {
    /// What is or may be left. Each needs to be removed by hand.
    pub left: Vec<String>,
    /// The scratch project, if GitLab will delete it only after its retention period.
    pub scheduled: Option<String>,
    /// Why the cleanup did not finish.
    pub failure: Option<String>,
}

/// The result of a run. It prints as a summary, without the outcomes.
#[derive(Clone, Debug)]
pub struct Report {
    /// One for each assumption that the run reached.
    pub outcomes: Vec<Outcome>,
    /// Why the run did not reach every assumption.
    pub stopped: Option<String>,
    /// What is left in GitLab.
    pub cleanup: Cleanup,
}

impl Report {
    /// The names of the assumptions that are broken.
    pub fn broken(&self) -> Vec<&str> {
        self.names(|verdict| matches!(verdict, Err(Problem::Broken(_))))
    }

    /// The names of the assumptions that this GitLab or this token gives no way to check.
    pub fn not_checked(&self) -> Vec<&str> {
        self.names(|verdict| matches!(verdict, Err(Problem::NotChecked(_))))
    }

    /// The names of the assumptions whose checks could not finish.
    pub fn errors(&self) -> Vec<&str> {
        self.names(|verdict| matches!(verdict, Err(Problem::Error(_))))
    }

    /// 1 if an assumption is broken; otherwise 2 if the run is incomplete or left something; otherwise 0.
    pub fn exit_code(&self) -> u8 {
        let is_whole = self.stopped.is_none() && self.errors().is_empty() && self.cleanup.left.is_empty();
        match (self.broken().is_empty(), is_whole) {
            (false, _) => 1,
            (true, false) => 2,
            (true, true) => 0,
        }
    }

    fn names(&self, wanted: fn(&Verdict) -> bool) -> Vec<&str> {
        self.outcomes.iter().filter(|outcome| wanted(&outcome.verdict)).map(|outcome| outcome.name.as_str()).collect()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (hold, broken) = (self.names(Result::is_ok).len(), self.broken().len());
        let (not_checked, errors) = (self.not_checked().len(), self.errors().len());
        writeln!(f, "Hold: {hold}. Broken: {broken}. Not checked: {not_checked}. Errors: {errors}.")?;
        if let Some(why) = &self.stopped {
            writeln!(f, "The run stopped early: {why}")?;
        }
        let Cleanup { left, scheduled, failure } = &self.cleanup;
        if let Some(why) = failure {
            writeln!(f, "The cleanup did not finish: {why}")?;
        }
        match scheduled {
            Some(project) => writeln!(f, "Scheduled for deletion: {project}")?,
            None if left.is_empty() => writeln!(f, "Nothing is left in GitLab.")?,
            None => {}
        }
        left.iter().try_for_each(|thing| writeln!(f, "LEFT IN GITLAB: {thing}"))
    }
}
