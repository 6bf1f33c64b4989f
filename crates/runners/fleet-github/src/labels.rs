//! The labels by which `runs-on` chooses a scale set. No I/O.
//!
//! A job goes to a scale set that has all of the job's labels. The name counts only because it is the first label, as in
//! actions-runner-controller, and a label that no job asks for, such as our marker, changes nothing.

/// How the label that marks a scale set as a fleet's begins.
pub(crate) const MARKER: &str = "longeron-";

/// The name, the `given` labels and the marker, each once. GitHub ignores letter case.
pub(crate) fn all<'a>(name: &'a str, given: impl IntoIterator<Item = &'a str>, marker: Option<&'a str>) -> Vec<String> {
    let mut labels: Vec<String> = Vec::new();
    let given = given.into_iter().map(str::trim).filter(|label| !label.is_empty() && parse_marker(label).is_none());
    for label in [name].into_iter().chain(given).chain(marker) {
        if !contains(&labels, label) {
            labels.push(label.into());
        }
    }
    labels
}

/// The labels that a scale set with the `actual` ones should have. One that was taken over keeps its own, unless the
/// spec gives some.
pub(crate) fn wanted(name: &str, given: Option<&[String]>, actual: &[String]) -> Vec<String> {
    let marker = actual.iter().map(String::as_str).find(|label| parse_marker(label).is_some());
    let given = given.unwrap_or(if marker.is_some() { &[] } else { actual });
    all(name, given.iter().map(String::as_str), marker)
}

/// The UID of the fleet that created a scale set, and the time of its attempt in seconds.
pub(crate) fn parse_marker(label: &str) -> Option<(&str, i64)> {
    let (uid, attempt) = label.strip_prefix(MARKER)?.rsplit_once('-')?;
    Some((uid, attempt.parse().ok()?))
}

/// How `actual` differs from `wanted`, if it does.
pub(crate) fn difference(wanted: &[String], actual: &[String]) -> Option<String> {
    let only_in = |these: &[String], those| {
        these.iter().filter(|it| !contains(those, it)).cloned().collect::<Vec<_>>().join(", ")
    };
    let parts = [("lacks", only_in(wanted, actual)), ("still has", only_in(actual, wanted))];
    let parts: Vec<_> = parts
        .iter()
        .filter(|(_, labels)| !labels.is_empty())
        .map(|(verb, labels)| format!("{verb} {labels}"))
        .collect();
    (!parts.is_empty()).then(|| parts.join(", and "))
}

fn contains(labels: &[String], label: &str) -> bool {
    labels.iter().any(|it| it.to_lowercase() == label.to_lowercase())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(text: &str) -> Vec<String> {
        text.split(',').map(Into::into).collect()
    }

    #[test]
    fn the_name_comes_first_and_each_label_once() {
        for (rule, given, actual, expected) in [
            ("repeats go", Some("GPU, gpu,CI,longeron-large"), "ci", "ci,GPU,longeron-large"),
            ("the marker stays, and a former name goes", None, "old,gpu,longeron-a-1", "ci,longeron-a-1"),
            ("a scale set that was taken over keeps its own", None, "old,gpu", "ci,old,gpu"),
            ("nobody can give a marker", Some("longeron-b-2"), "ci", "ci"),
        ] {
            assert_eq!(wanted("ci", given.map(labels).as_deref(), &labels(actual)), labels(expected), "{rule}");
        }
    }

    #[test]
    fn order_and_letter_case_are_no_difference() {
        assert_eq!(difference(&labels("a,B"), &labels("b,a")), None);
        assert_eq!(difference(&labels("a,b"), &labels("a,c")).unwrap(), "lacks b, and still has c");
    }
}
