//! Prints the counts, and decides whether the run passed.

use anyhow::{Result, ensure};

use crate::soak::{audit::Findings, chaos::Counts};

/// How runner tokens and credentials begin: as they are, and in the base64 of a Secret.
const TOKEN_PREFIXES: [&str; 4] = ["glrt-", "glpat-", "Z2xydC", "Z2xwYXQt"];

#[derive(Default)]
pub(crate) struct Report {
    failures: Vec<String>,
}

impl Report {
    /// Prints what the chaos did. Each count must be above zero, or a clean audit would prove nothing.
    pub(crate) fn chaos(&mut self, Counts { edits, kills, traffic }: &Counts) {
        let totals = [
            ("edits", edits.iter().map(|(_, count)| count).sum(), &edits[..]),
            ("faults hit", traffic.faults_hit(), &traffic.faults[..]),
            ("kills", *kills, &[]),
            ("creates", traffic.creates, &[]),
            ("token resets by the provider", traffic.resets, &[]),
        ];
        println!();
        for (name, total, parts) in totals {
            println!("{total:>6}  {name}");
            parts.iter().for_each(|(name, count)| println!("{count:>12}  {name}"));
            if total == 0 {
                self.failures.push(format!("there were no {name}, so the run proves nothing"));
            }
        }
    }

    pub(crate) fn findings(&mut self, when: &str, findings: &Findings) {
        let Findings { leaks, dead_tokens, stuck } = findings;
        for (name, lines) in [("leaks", leaks), ("dead tokens", dead_tokens), ("stuck objects", stuck)] {
            self.must_be_none(&format!("{name} {when}"), lines);
        }
    }

    /// Checks the provider's log, and the objects and Events that were `shown` in the cluster.
    pub(crate) fn output(&mut self, log: &str, shown: &str) {
        let places = |text: &str, wanted: fn(&str) -> bool| -> Vec<_> {
            text.lines().zip(1..).filter(|(line, _)| wanted(line)).map(|(_, number)| format!("line {number}")).collect()
        };
        self.must_be_none(&format!("tokens in {} lines of log", log.lines().count()), &places(log, has_token));
        self.must_be_none("panics in the log", &places(log, |line| line.contains("panicked")));
        let exposed: Vec<_> = shown.lines().filter(|line| has_token(line)).map(str::to_owned).collect();
        self.must_be_none(&format!("tokens in {} objects and Events", shown.lines().count()), &exposed);
    }

    pub(crate) fn ensure_passed(self) -> Result<()> {
        ensure!(self.failures.is_empty(), "{}", self.failures.join("; "));
        Ok(())
    }

    fn must_be_none(&mut self, what: &str, found: &[String]) {
        println!("{:>6}  {what}", found.len());
        found.iter().for_each(|line| println!("        - {line}"));
        if !found.is_empty() {
            self.failures.push(format!("{} {what}", found.len()));
        }
    }
}

/// Looks for token prefixes, because many tokens are replaced before the soak could read them.
fn has_token(line: &str) -> bool {
    TOKEN_PREFIXES.iter().any(|prefix| line.contains(prefix))
}
