//! The project, group or instance that owns a runner, by ID or by path.

use std::fmt;

use anyhow::{Result, ensure};
use serde::Deserialize;
use url::{Url, form_urlencoded};

use crate::Server;

/// Far more than any real path, and little enough to keep in an annotation.
const MAX_LENGTH: usize = 1024;

/// The ID of a project.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
pub struct ProjectId(pub u64);

impl fmt::Display for ProjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The ID of a group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
pub struct GroupId(pub u64);

impl fmt::Display for GroupId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The owner of a runner.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Owner {
    /// The whole instance.
    Instance,
    /// A group.
    Group(GroupId),
    /// A project.
    Project(ProjectId),
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Instance => f.write_str("the instance"),
            Self::Group(id) => write!(f, "group {id}"),
            Self::Project(id) => write!(f, "project {id}"),
        }
    }
}

/// The kinds of owner that have a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum PathKind {
    /// A project.
    Project,
    /// A group.
    Group,
}

impl PathKind {
    /// `project` or `group`.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Project => "project",
            Self::Group => "group",
        }
    }

    /// The owner of this kind that has this ID.
    pub const fn with_id(self, id: u64) -> Owner {
        match self {
            Self::Project => Owner::Project(ProjectId(id)),
            Self::Group => Owner::Group(GroupId(id)),
        }
    }
}

/// A whole path, such as `team/sub/app`. It is kept in lower case, since GitLab ignores case.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct OwnerPath {
    kind: PathKind,
    text: String,
}

impl OwnerPath {
    /// Refuses text that GitLab would not read as a path. Errors never repeat it, since it may be a URL with a token.
    pub fn parse(kind: PathKind, text: &str) -> Result<Self> {
        ensure!(text.len() <= MAX_LENGTH, "it is longer than {MAX_LENGTH} bytes");
        ensure!(!text.contains([':', '@']), "it is a URL or an SSH address: give only the path, such as team/app");
        ensure!(!text.ends_with(".git"), "it ends in .git: remove that");
        ensure!(!text.chars().any(|c| c.is_control() || c.is_whitespace()), "it holds a space or a control character");
        ensure!(
            text.split('/').all(|part| !matches!(part, "" | "." | "..")),
            "write it like team/app, with no scheme, host, or slash at either end"
        );
        ensure!(
            !text.bytes().all(|byte| byte.is_ascii_digit()),
            "GitLab would take a number for an ID, so use {}Id",
            kind.as_str()
        );
        Ok(Self { kind, text: text.to_ascii_lowercase() })
    }

    /// The path of the group that has this page on `server`.
    pub fn of_group(page: &str, server: &Server) -> Option<Self> {
        // The host is not compared, since GitLab may be reached by another name than the one that it gives itself.
        let page = Url::parse(page).ok()?;
        Self::parse(PathKind::Group, page.path().strip_prefix(server.root())?.strip_prefix("groups/")?).ok()
    }

    /// Whether it is a project's or a group's.
    pub fn kind(&self) -> PathKind {
        self.kind
    }

    /// The path.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// The path as one segment of a URL.
    pub(crate) fn escaped(&self) -> String {
        form_urlencoded::byte_serialize(self.text.as_bytes()).collect()
    }
}

impl fmt::Display for OwnerPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?}", self.kind.as_str(), self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_stays_one_segment_of_a_url() {
        let path = OwnerPath::parse(PathKind::Project, "Team/c++?a=1#%2F.x").unwrap();
        assert_eq!(path.escaped(), "team%2Fc%2B%2B%3Fa%3D1%23%252f.x");
    }

    #[test]
    fn what_is_no_path_is_refused() {
        for text in ["", "..", "a/../b", "/a", "a/", "https://example.com/a", "a b", "a\nb", "42", &"x".repeat(1025)] {
            assert!(OwnerPath::parse(PathKind::Group, text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_clone_address_is_named_as_such() {
        for (text, cause) in [("a/b.git", ".git"), ("https://a.test/a/b.git", "URL"), ("git@a.test:a/b.git", "SSH")] {
            assert!(OwnerPath::parse(PathKind::Project, text).unwrap_err().to_string().contains(cause), "{text}");
        }
        assert!(OwnerPath::parse(PathKind::Project, "a/b.GIT").is_ok());
    }

    #[test]
    fn fuzz_a_path_and_a_server_make_a_url_on_that_server() {
        fuzz::text(&["team/sub/app", "a/..%2f/b", "https://a.test:8443/git/api/v4/"], |text| {
            if let Ok(path) = OwnerPath::parse(PathKind::Project, text) {
                assert!(!path.escaped().contains(['/', '?', '#']) && !matches!(&*path.escaped(), "." | ".."));
            }
            if let Ok(server) = Server::parse(text) {
                assert!(server.api("v4/user").path().ends_with("/api/v4/user"));
                let _ = OwnerPath::of_group(text, &server);
            }
        });
    }

    #[test]
    fn a_groups_page_gives_its_whole_path() {
        let server = Server::parse("http://inside.test/git").unwrap();
        assert_eq!(
            OwnerPath::of_group("https://outside.test/git/groups/A/groups/b", &server).unwrap().as_str(),
            "a/groups/b"
        );
        assert_eq!(OwnerPath::of_group("https://outside.test/groups/a", &server), None);
    }
}
