//! The things that can go wrong, enumerated from a recording.

use std::fmt;

/// A write, named so that it can be recognised in another run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Point {
    pub(super) side: Side,
    /// The method and what it acts on, with names and IDs left out.
    pub(super) label: String,
    /// How many writes with this label came before it.
    pub(super) index: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Side {
    Kubernetes,
    External,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Way {
    Refused,
    ReplyLost,
    KilledBefore,
    KilledAfter,
    OvertakenBefore,
    OvertakenAfter,
    LandsLate,
}

/// What becomes of watches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Weather {
    Delayed,
    /// At every write.
    Cut,
    /// At every write.
    Expired,
}

#[derive(Clone, Debug)]
pub(super) enum Trial {
    Fault(Point, Way),
    Watches(Weather),
    TwoProviders,
}

impl Trial {
    pub(super) fn all(writes: &[Point]) -> impl Iterator<Item = Self> {
        use Way::*;
        let ways = [Refused, ReplyLost, KilledBefore, KilledAfter, OvertakenBefore, OvertakenAfter, LandsLate];
        let faults = writes.iter().flat_map(move |point| {
            // A late write to Kubernetes is guarded by its version, which the overtaken runs test.
            let ways = ways.into_iter().filter(|way| *way != LandsLate || point.side == Side::External);
            ways.map(|way| Self::Fault(point.clone(), way))
        });
        faults.chain([Weather::Delayed, Weather::Cut, Weather::Expired].map(Self::Watches)).chain([Self::TwoProviders])
    }
}

impl Side {
    pub(super) fn label(self, method: &str, path: &str, query: &str) -> String {
        let segments: Vec<_> = path.split('/').skip(1).collect();
        if self == Self::External {
            let is_id = |segment: &str| segment.len() > 2 && segment.contains(|c: char| c.is_ascii_digit());
            let general = segments.iter().map(|it| if is_id(it) || it.parse::<u8>().is_ok() { "*" } else { it });
            return format!("{method} /{}", general.collect::<Vec<_>>().join("/"));
        }
        let (["api", _, rest @ ..] | ["apis", _, _, rest @ ..] | rest) = segments.as_slice();
        let (["namespaces", _, rest @ ..] | rest) = rest;
        let target = match rest {
            [resource, _, subresource] => format!("{resource}/{subresource}"),
            _ => rest.first().copied().unwrap_or_default().into(),
        };
        format!("{method} {target}{}", if query.contains("dryRun") { " (dry run)" } else { "" })
    }
}

impl fmt::Display for Point {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.label)?;
        if self.index > 0 { write!(f, " #{}", self.index + 1) } else { Ok(()) }
    }
}

impl fmt::Display for Trial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fault(point, Way::Refused) => write!(f, "{point} is refused"),
            Self::Fault(point, Way::ReplyLost) => write!(f, "the reply to {point} is lost"),
            Self::Fault(point, Way::KilledBefore) => write!(f, "the provider is killed before {point}"),
            Self::Fault(point, Way::KilledAfter) => write!(f, "the provider is killed after {point}"),
            Self::Fault(point, Way::OvertakenBefore) => write!(f, "another provider overtakes before {point}"),
            Self::Fault(point, Way::OvertakenAfter) => write!(f, "another provider overtakes after {point}"),
            Self::Fault(point, Way::LandsLate) => write!(f, "{point} lands late"),
            Self::Watches(Weather::Delayed) => f.write_str("watch events are delayed"),
            Self::Watches(Weather::Cut) => f.write_str("watches are cut"),
            Self::Watches(Weather::Expired) => f.write_str("watches expire"),
            Self::TwoProviders => f.write_str("two providers run"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn labels_leave_out_what_differs_between_runs() {
        for (side, path, query, label) in [
            (Side::Kubernetes, "/api/v1/namespaces/a/secrets/b", "dryRun=All", "PATCH secrets (dry run)"),
            (Side::Kubernetes, "/apis/g/v1/namespaces/a/jars/b/status", "", "PATCH jars/status"),
            (Side::Kubernetes, "/apis/g/v1/jars", "", "PATCH jars"),
            (Side::External, "/api/v4/jars/7/lids/0f3a", "", "PATCH /api/v4/jars/*/lids/*"),
        ] {
            assert_eq!(side.label("PATCH", path, query), label);
        }
    }
}
