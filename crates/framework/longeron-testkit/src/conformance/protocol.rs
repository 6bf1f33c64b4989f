//! Tells writes from reads, and names a write so that it can be recognised in another run.

/// The kind of API that a proxy forwards to.
#[derive(Clone, Copy)]
pub(super) enum Protocol {
    Kubernetes,
    Http { is_write: fn(&str, &str) -> bool },
}

impl Protocol {
    /// The method and what it acts on, with names and IDs left out; or `None` for a request that changes nothing.
    pub(super) fn write_label(self, method: &str, path: &str, query: &str) -> Option<String> {
        match self {
            // An access review is a POST, but it changes nothing.
            Self::Kubernetes if method == "GET" || path.starts_with("/apis/authorization.k8s.io/") => None,
            Self::Kubernetes => {
                let dry_run = if query.contains("dryRun") { " (dry run)" } else { "" };
                Some(format!("{method} {}{dry_run}", resource(path)))
            }
            Self::Http { is_write } => is_write(method, path).then(|| format!("{method} {}", without_ids(path))),
        }
    }

    pub(super) fn is_watch(self, query: &str) -> bool {
        matches!(self, Self::Kubernetes) && query.contains("watch=true")
    }
}

fn resource(path: &str) -> String {
    let segments: Vec<_> = path.split('/').skip(1).collect();
    let (["api", _, rest @ ..] | ["apis", _, _, rest @ ..] | rest) = segments.as_slice();
    let (["namespaces", _, rest @ ..] | rest) = rest;
    match rest {
        [resource, _, subresource] => format!("{resource}/{subresource}"),
        _ => rest.first().copied().unwrap_or_default().into(),
    }
}

fn without_ids(path: &str) -> String {
    let is_id = |it: &str| it.parse::<u8>().is_ok() || (it.len() > 2 && it.contains(|c: char| c.is_ascii_digit()));
    path.split('/').map(|segment| if is_id(segment) { "*" } else { segment }).collect::<Vec<_>>().join("/")
}

#[cfg(test)]
mod tests {
    use super::{Protocol::*, *};

    const HTTP: Protocol = Http { is_write: |method, _| method != "GET" };

    #[test]
    fn labels_leave_out_what_differs_between_runs() {
        for (protocol, path, query, label) in [
            (Kubernetes, "/api/v1/namespaces/a/secrets/b", "dryRun=All", "PATCH secrets (dry run)"),
            (Kubernetes, "/apis/g/v1/namespaces/a/jars/b/status", "", "PATCH jars/status"),
            (Kubernetes, "/apis/g/v1/jars", "", "PATCH jars"),
            (HTTP, "/api/v4/jars/7/lids/0f3a", "", "PATCH /api/v4/jars/*/lids/*"),
        ] {
            assert_eq!(protocol.write_label("PATCH", path, query).as_deref(), Some(label));
        }
    }

    #[test]
    fn reads_and_access_reviews_are_not_writes() {
        assert_eq!(HTTP.write_label("GET", "/jars", ""), None);
        assert_eq!(Kubernetes.write_label("GET", "/apis/g/v1/jars", ""), None);
        assert_eq!(Kubernetes.write_label("POST", "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", ""), None);
    }
}
