//! The owner as a spec names it: by ID or by path.

use std::{fmt, time::Duration};

use anyhow::{Context, Result, anyhow, bail};
use gitlab_client::{Client, Error, Owner, OwnerPath, PathKind, Reason};
use longeron::ErrorClass;

/// How old a cached lookup may be for a create. A burst of creates shares one lookup, but another project can take over
/// a path.
pub const MAX_LOOKUP_AGE: Duration = Duration::from_secs(10);

/// The owner that a spec names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    /// An owner that is named by its ID, or the instance.
    Known(Owner),
    /// The project or group that is at this path.
    At(OwnerPath),
}

impl Target {
    /// Reads `projectId` and `projectPath`, or `groupId` and `groupPath`. An error says which field to change.
    pub fn from_spec(kind: PathKind, id: Option<i64>, path: Option<&str>) -> Result<Self> {
        let (noun, field) = (kind.as_str(), format!("spec.forProvider.{}", kind.as_str()));
        match (id, path.filter(|path| !path.is_empty())) {
            (None, None) => bail!("{field}Id is missing: set it, {noun}Path, {noun}IdRef or {noun}IdSelector"),
            (Some(_), Some(_)) => bail!(
                "{field}Id and {field}Path are both set: remove one ({noun}IdRef and {noun}IdSelector fill in {noun}Id)"
            ),
            (None, Some(path)) => {
                OwnerPath::parse(kind, path).map(Self::At).map_err(|why| anyhow!("{field}Path is not a path: {why}"))
            }
            (Some(id), None) => {
                let owner = u64::try_from(id).ok().filter(|id| *id > 0).map(|id| Self::Known(kind.with_id(id)));
                owner.with_context(|| format!("{field}Id is {id}: set it to the ID that GitLab shows, 1 or more"))
            }
        }
    }

    /// The owner, as stored with an attempt to create.
    pub fn placement(&self) -> String {
        match self {
            Self::Known(Owner::Instance) => "instance".into(),
            Self::Known(Owner::Group(id)) => format!("group/{id}"),
            Self::Known(Owner::Project(id)) => format!("project/{id}"),
            Self::At(path) => format!("{}-path/{}", path.kind().as_str(), path.as_str()),
        }
    }

    /// The reverse of [`placement`](Self::placement).
    pub fn from_placement(placement: &str) -> Option<Self> {
        match placement.split_once('/') {
            None if placement == "instance" => Some(Self::Known(Owner::Instance)),
            Some(("group", number)) => parse_id(number).map(|id| Self::Known(PathKind::Group.with_id(id))),
            Some(("project", number)) => parse_id(number).map(|id| Self::Known(PathKind::Project.with_id(id))),
            Some(("group-path", path)) => OwnerPath::parse(PathKind::Group, path).ok().map(Self::At),
            Some(("project-path", path)) => OwnerPath::parse(PathKind::Project, path).ok().map(Self::At),
            _ => None,
        }
    }

    /// Fails if GitLab does not show the owner. A credential that may not look it up passes.
    pub async fn check_shown(&self, client: &Client) -> Result<()> {
        let owner = self.resolve(client).await?;
        match client.check_owner(owner, MAX_LOOKUP_AGE).await {
            Err(error) if error.reason() == Reason::OwnerNotFound => Err(ErrorClass::Hidden
                .wrap(anyhow::anyhow!("GitLab does not show {owner}: check its ID, and the credential's role"))),
            Err(error) if error.reason() != Reason::InsufficientScope => Err(error.into()),
            _ => Ok(()),
        }
    }

    /// The owner in which to create. No failure is of unknown outcome, since nothing has been sent that could create.
    pub async fn resolve(&self, client: &Client) -> Result<Owner> {
        match self {
            Self::Known(owner) => Ok(*owner),
            Self::At(path) => client.owner_at(path, MAX_LOOKUP_AGE).await.map_err(|error| match error.reason() {
                Reason::Throttled(_) => error.into(),
                _ => ErrorClass::Rejected.wrap(anyhow!(unresolved(path, &error))),
            }),
        }
    }

    /// Where GitLab says that the owner is now, even if the spec gives a path that it has left. `None` if GitLab shows
    /// no such owner.
    pub async fn locate(&self, client: &Client, max_age: Duration) -> Result<Option<String>> {
        let located = async {
            let owner = match self {
                Self::Known(owner) => *owner,
                Self::At(path) => client.owner_at(path, max_age).await?,
            };
            client.path_of(owner, max_age).await
        };
        match located.await {
            Err(error) if matches!(error.reason(), Reason::OwnerNotFound | Reason::Denied) => Ok(None),
            located => located.map_err(anyhow::Error::from).context(
                "cannot check the paths in the provider config's spec.access, which needs the scope read_api or api",
            ),
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Known(owner) => owner.fmt(f),
            Self::At(path) => path.fmt(f),
        }
    }
}

/// Reads an ID in its canonical spelling alone. If `007` were an alias of `7`, two objects could manage one thing unnoticed.
pub fn parse_id(text: &str) -> Option<u64> {
    let id = text.parse::<i64>().ok().filter(|id| *id > 0 && id.to_string() == text)?;
    id.try_into().ok()
}

/// Explains a failed lookup.
pub(crate) fn unresolved(path: &OwnerPath, error: &Error) -> String {
    let (noun, text) = (path.kind().as_str(), path.as_str());
    let why = match error.reason() {
        Reason::OwnerNotFound => format!("GitLab shows this credential no such {noun}; check the path and membership"),
        _ => error.to_string(),
    };
    format!("cannot look up spec.forProvider.{noun}Path {text:?}, which needs the scope read_api or api: {why}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exactly_one_of_id_and_path_names_the_owner() {
        let read = |id, path| Target::from_spec(PathKind::Group, id, path).map_err(|why| why.to_string());
        assert_eq!(read(Some(7), Some("")), Ok(Target::Known(PathKind::Group.with_id(7))));
        assert_eq!(read(None, Some("Team/Sub")).unwrap(), read(None, Some("team/sub")).unwrap());
        for (id, path) in [(None, None), (Some(7), Some("team")), (None, Some("7"))] {
            let why = read(id, path).unwrap_err();
            assert!(why.contains("groupId") && why.contains("groupPath"), "{why}");
        }
        assert!(read(Some(0), None).unwrap_err().contains("1 or more"));
    }
}
