//! The figures as a table.

use crate::bench::trial::Results;

/// One measurement. A lower value is better.
pub(crate) struct Row {
    pub(crate) label: &'static str,
    unit: &'static str,
    pub(crate) ours: f64,
    pub(crate) theirs: Option<f64>,
}

type Figure = (&'static str, &'static str, fn(&Results) -> Option<f64>);

const FIGURES: [Figure; 20] = [
    ("Peak memory until all are Ready", " MiB", |it| Some(it.default.memory)),
    ("Peak memory, with 4,000 unrelated 32 KiB Secrets", " MiB", |it| Some(it.with_secrets.as_ref()?.memory)),
    ("Peak memory, at the high rate", " MiB", |it| Some(it.high_rate.as_ref()?.memory)),
    ("Peak memory, idle polls included", " MiB", |it| Some(it.default.lifetime_memory)),
    ("Time until all are Ready", " s", |it| Some(it.default.time)),
    ("Time until all are Ready, at the high rate", " s", |it| Some(it.high_rate.as_ref()?.time)),
    ("Time until all are Ready, with no runner online", " s", |it| Some(it.offline.as_ref()?.time)),
    ("CPU until all are Ready", " s", |it| Some(it.default.cpu)),
    ("CPU until all are Ready, at the high rate", " s", |it| Some(it.high_rate.as_ref()?.cpu)),
    ("The whole machine's CPU, at the high rate", " s", |it| Some(it.high_rate.as_ref()?.total_cpu)),
    ("Kubernetes writes per create", "", |it| Some(it.default.per_create.writes)),
    ("Kubernetes reads per create", "", |it| Some(it.default.per_create.reads)),
    ("GitLab requests per create", "", |it| Some(it.default.per_create.gitlab)),
    ("GitLab requests per create, with no runner online", "", |it| Some(it.offline.as_ref()?.per_create.gitlab)),
    ("Idle poll: Kubernetes writes", "", |it| Some(it.default.per_poll.writes)),
    ("Idle poll: Kubernetes reads", "", |it| Some(it.default.per_poll.reads)),
    ("Idle poll: GitLab requests", "", |it| Some(it.default.per_poll.gitlab)),
    ("Idle poll: CPU", " s", |it| Some(it.default.cpu_per_poll)),
    ("One more runner just after a restart", " s", |it| it.default.restart),
    ("Open files", "", |it| Some(it.default.open_files)),
];

pub(crate) fn rows(ours: &Results, theirs: Option<&Results>) -> Vec<Row> {
    let row =
        |&(label, unit, read): &Figure| Some(Row { label, unit, ours: read(ours)?, theirs: theirs.and_then(read) });
    FIGURES.iter().filter_map(row).collect()
}

impl Row {
    pub(crate) fn show(&self, value: f64) -> String {
        let decimals = match value {
            100.0.. | 0. => 0,
            1.0.. => 1,
            _ => 2,
        };
        format!("{value:.decimals$}{}", self.unit)
    }
}

pub(crate) fn table(rows: &[Row]) -> String {
    let has_peer = rows.iter().any(|row| row.theirs.is_some());
    let head =
        if has_peer { "| | Longeron | Peer | Ratio |\n|---|---|---|---|\n" } else { "| | Longeron |\n|---|---|\n" };
    let line = |row: &Row| {
        let comparison = row.theirs.map(|theirs| match row.ours > 0. && theirs > 0. {
            true => format!(" {} | {:.1}× |", row.show(theirs), theirs / row.ours),
            false => format!(" {} | |", row.show(theirs)),
        });
        format!("| {} | {} |{}\n", row.label, row.show(row.ours), comparison.unwrap_or_default())
    };
    std::iter::once(head.to_owned()).chain(rows.iter().map(line)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_is_divided_by_zero() {
        let row = |ours| Row { label: "Writes", unit: "", ours, theirs: Some(2000.) };
        assert!(table(&[row(0.), row(8.)]).ends_with("| Writes | 0 | 2000 | |\n| Writes | 8.0 | 2000 | 250.0× |\n"));
    }
}
