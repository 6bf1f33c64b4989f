//! What a config URL points at. No I/O.

use anyhow::{Context, Result, bail, ensure};
use url::Url;

const EXAMPLE: &str =
    "write it like https://github.com/ORG, https://github.com/OWNER/REPO or https://github.com/enterprises/NAME";

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Scope {
    Repository(String, String),
    Organization(String),
    Enterprise(String),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Target {
    /// In one fixed spelling, with no final slash.
    pub(crate) url: String,
    /// The base of the REST API.
    pub(crate) api: Url,
    pub(crate) scope: Scope,
}

impl Target {
    /// Errors never repeat the text, which may hold a password.
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let url = normalized(text)?;
        let mut segments: Vec<_> = url.path().split('/').filter(|it| !it.is_empty()).collect();
        match &mut segments[..] {
            // GitHub's own pages for an organization have these addresses, and no account can have these names.
            ["orgs" | "organizations", _] => _ = segments.remove(0),
            [_, repository] => {
                *repository = repository.strip_suffix(".git").filter(|it| !it.is_empty()).unwrap_or(repository)
            }
            _ => {}
        }
        let is_name = |it: &&str| it.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
        ensure!(segments.iter().all(is_name), "a name in it has a character that GitHub does not allow");
        let scope = match segments[..] {
            ["enterprises", name] => Scope::Enterprise(name.into()),
            [owner, repository] => Scope::Repository(owner.into(), repository.into()),
            [name] => Scope::Organization(name.into()),
            _ => bail!(EXAMPLE),
        };
        let (host, mut api) = (url.host_str().unwrap_or_default(), url.clone());
        if ["github.com", "github.localhost"].contains(&host) || host.ends_with(".ghe.com") {
            api.set_host(Some(&format!("api.{host}")))?;
            api.set_path("");
        } else {
            api.set_path("api/v3");
        }
        Ok(Self { url: format!("{}/{}", url.origin().ascii_serialization(), segments.join("/")), api, scope })
    }

    /// Whether it is `outer`, or lies below that.
    pub(crate) fn is_within(&self, outer: &str) -> bool {
        normalized(outer).is_ok_and(|outer| {
            format!("{}/", self.url).starts_with(&format!("{}/", outer.as_str().trim_end_matches('/')))
        })
    }

    /// The path under [`api`](Self::api) that issues registration tokens.
    pub(crate) fn registration_path(&self) -> String {
        let prefix = match &self.scope {
            Scope::Repository(owner, name) => format!("repos/{owner}/{name}"),
            Scope::Organization(name) => format!("orgs/{name}"),
            Scope::Enterprise(name) => format!("enterprises/{name}"),
        };
        format!("{prefix}/actions/runners/registration-token")
    }

    /// The fleet's labels. One that does not apply is `None`.
    pub(crate) fn labels(&self) -> [(&'static str, Option<String>); 3] {
        let (enterprise, organization, repository) = match &self.scope {
            Scope::Repository(owner, name) => (None, Some(owner), Some(name)),
            Scope::Organization(name) => (None, Some(name), None),
            Scope::Enterprise(name) => (Some(name), None, None),
        };
        // A label's value is at most 63 characters, and starts and ends with a letter or digit.
        let fit = |name: &String| name[..name.len().min(63)].trim_matches(['-', '_', '.']).to_owned();
        [
            ("longeron.dev/github-enterprise", enterprise.map(fit)),
            ("longeron.dev/github-organization", organization.map(fit)),
            ("longeron.dev/github-repository", repository.map(fit)),
        ]
    }
}

/// GitHub ignores case in names.
fn normalized(text: &str) -> Result<Url> {
    ensure!(!text.trim().starts_with("git@") && !text.contains("ssh://"), "it is an SSH address: {EXAMPLE}");
    let url = Url::parse(&text.trim().to_lowercase()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let mut url = url.context(EXAMPLE)?;
    ensure!(url.username().is_empty() && url.password().is_none(), "it must not hold a user name or password");
    ensure!(url.query().is_none() && url.fragment().is_none(), "it must not have a ? or # part");
    egress::check_address(&url)?;
    if url.host_str() == Some("www.github.com") {
        url.set_host(Some("github.com"))?;
    }
    Ok(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_from_the_browser_or_from_git_works_or_is_explained() {
        let parse = |path: &str| Target::parse(&format!("https://github.com/{path}")).unwrap();
        assert_eq!([parse("orgs/Acme"), parse("organizations/acme/")], [parse("acme"), parse("acme")]);
        assert_eq!(parse("acme/app.git"), parse("acme/app"));
        for (text, cause) in [("git@github.com:acme/app.git", "SSH"), ("http://169.254.0.1/acme", "link-local")] {
            assert!(Target::parse(text).unwrap_err().to_string().contains(cause), "{text}");
        }
    }

    #[test]
    fn fuzz_a_config_url_gives_a_plain_path_and_labels_that_fit() {
        fuzz::text(
            &["https://github.com/orgs/acme", "https://ghes.test:8443/enterprises/a", "https://a.ghe.com/a/b.git"],
            |text| {
                let Ok(target) = Target::parse(text) else { return };
                assert!(!target.registration_path().contains(['?', '#', '%']));
                assert!(target.labels().iter().filter_map(|(_, value)| value.as_ref()).all(|value| value.len() <= 63));
            },
        );
    }

    #[test]
    fn the_host_decides_the_api_and_the_path_the_scope() {
        for (text, api, prefix) in [
            ("https://www.GitHub.com/Acme/", "https://api.github.com/", "orgs/acme/"),
            ("https://github.com/acme/app.js", "https://api.github.com/", "repos/acme/app.js/"),
            ("https://acme.ghe.com/Enterprises/acme", "https://api.acme.ghe.com/", "enterprises/acme/"),
            ("http://ghes.test:8080/acme", "http://ghes.test:8080/api/v3", "orgs/acme/"),
        ] {
            let target = Target::parse(text).unwrap();
            assert!(target.api.as_str() == api && target.registration_path().starts_with(prefix), "{target:?}");
        }
    }

    #[test]
    fn a_bad_address_is_not_repeated() {
        for text in [
            "hunter2",
            "https://a.test",
            "https://a.test/hunter2/b/c",
            "https://u:hunter2@a.test/a",
            "https://a.test/hunter2%2f",
        ] {
            assert!(!Target::parse(text).unwrap_err().to_string().contains("hunter2"), "{text}");
        }
    }

    #[test]
    fn only_whole_segments_of_the_same_origin_are_within() {
        let target = Target::parse("https://github.com/acme/app").unwrap();
        assert!(
            ["https://github.com", "https://github.com/Acme/", "https://github.com/acme/app"]
                .iter()
                .all(|it| target.is_within(it))
        );
        assert!(
            !["https://github.co", "https://github.com/ac", "http://github.com", ""]
                .iter()
                .any(|it| target.is_within(it))
        );
    }
}
