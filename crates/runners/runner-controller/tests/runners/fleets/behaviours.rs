//! What actions-runner-controller (ARC) asserts of its fleets, as it applies to ours.

use std::{collections::BTreeSet, path::Path};

/// Where ARC's behaviour is harmful, this is the safe alternative.
const BEHAVIOURS: [&str; 40] = [
    "1: a new fleet gets a finalizer",
    "2: it is registered, and the ID and group are in its annotations",
    "3: it is labelled with its organization and repository",
    "4: it has one revision and one listener",
    "5: deleting it removes the listener, the pods, the scale set and then itself",
    "6: left alone, nothing is restarted or written",
    "7: it settles as Running, with the generation observed",
    "8: a label edit reaches the children, and moves no generation",
    "9: a label edit does not restart the listener",
    "10: it is Pending while the listener is down",
    "11: an image edit is a new revision, and leaves the listener alone",
    "12: a maxRunners edit reaches the running listener, and keeps the revision",
    "13: the fleet's annotations reach the children",
    "14: the template's labels and annotations reach the pods",
    "15: one edit of image, labels and annotations applies them all",
    "16: others' labels and annotations survive, and stall nothing",
    "17: a lost session comes back",
    "18: another credentials Secret restarts the listener, and keeps the pods",
    "19: a group edit moves the scale set, and its annotation is restored if removed",
    "20: a name edit renames the scale set",
    "21: a fleet with no scale set or credential can be deleted, and stripped annotations leak nothing",
    "22: calls go through the proxy",
    "23: the proxy's login reaches the pods",
    "24: a CA from a ConfigMap is trusted by the controller and the pods",
    "25: deletion releases the Role and RoleBinding",
    "26: it releases the ServiceAccount and the credentials Secret, and takes only its own finalizer off",
    "27: an object from another version is never deleted for that",
    "28: a scale set that has gone is registered again",
    "29: if GitHub cannot say, the ID is kept and nothing is created",
    "30: deletion finishes when the scale set has already gone",
    "31: a template change starts new pods beside the old",
    "32: replicas defaults to 1, and a change resizes in place",
    "33: old pods stay until all the new ones are available",
    "34: then they go at once, with an Event, and busy ones are drained",
    "35: the controller may record Events",
    "36: a default token comes from a flag or a variable",
    "37: a default App comes from flags or variables",
    "38: a token and an App together, or a malformed ID, are refused",
    "39: a missing or bad credential fails that fleet, and not the process",
    "40: the default pod cannot gain privileges",
];

fn claimed(directory: &Path, numbers: &mut BTreeSet<String>) -> std::io::Result<()> {
    for path in std::fs::read_dir(directory)?.flatten().map(|entry| entry.path()) {
        if path.is_dir() {
            claimed(&path, numbers)?;
            continue;
        }
        let text = std::fs::read_to_string(path)?;
        numbers.extend(
            text.lines().filter_map(|line| line.strip_prefix("/// ARC ")).flat_map(|it| it.split(", ")).map(Into::into),
        );
    }
    Ok(())
}

#[test]
fn each_has_a_test() -> std::io::Result<()> {
    let mut numbers = BTreeSet::new();
    claimed(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/runners/fleets"), &mut numbers)?;
    let untested =
        BEHAVIOURS.iter().filter(|it| it.split_once(':').is_none_or(|(number, _)| !numbers.contains(number)));
    assert_eq!(untested.collect::<Vec<_>>(), [""; 0].each_ref());
    Ok(())
}
