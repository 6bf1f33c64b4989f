//! Writes a report for a terminal, a program or a merge request.

use anstyle::{AnsiColor, Style};
use anyhow::Result;

use super::report::{Entry, Report};
use crate::{
    commands::printable,
    prediction::{Field, UNKNOWN, Verb},
};

/// GitLab takes a comment of up to a million characters.
const MAX_COMMENT: usize = 900_000;
const INDENT: &str = "          ";

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub(super) enum Format {
    Text,
    Json,
    Markdown,
}

/// One line, with no control character in it.
struct Line {
    verb: Verb,
    text: String,
}

impl Format {
    pub(super) fn render(self, report: &Report) -> Result<String> {
        let lines = report.objects.iter().flat_map(lines).chain(footnotes(report));
        Ok(match self {
            Self::Json => serde_json::to_string_pretty(report)? + "\n",
            Self::Text => {
                let paint = |Line { verb, text }| format!("{style}{text}{style:#}\n", style = style(verb));
                format!("{}{}\n", lines.map(paint).collect::<String>(), summary(report))
            }
            Self::Markdown => format!("**{}**\n{}", summary(report), code_block(lines)),
        })
    }
}

/// Nothing in a code block is read as markup, a mention or a quick action, and the fence is longer than any in the text.
fn code_block(lines: impl Iterator<Item = Line>) -> String {
    let (mut body, mut omitted) = (String::new(), 0);
    for Line { text, .. } in lines {
        match omitted == 0 && body.len() + text.len() < MAX_COMMENT {
            true => body.extend([&text, "\n"]),
            false => omitted += 1,
        }
    }
    let fence = "`".repeat(body.split(|c| c != '`').map(str::len).max().unwrap_or(0).max(2) + 1);
    let block = if body.is_empty() { body } else { format!("\n{fence}diff\n{body}{fence}\n") };
    if omitted == 0 { block } else { format!("{block}\n{omitted} more lines do not fit in a comment.\n") }
}

fn lines(entry: &Entry) -> Vec<Line> {
    let group = entry.api_version.split('.').next().unwrap_or_default();
    let namespace = entry.namespace.as_ref().map(|it| format!("{it}/")).unwrap_or_default();
    let external = entry.external_name.as_ref().map(|it| format!(" ({it})")).unwrap_or_default();
    let mut all = Vec::new();
    for action in
        entry.actions.iter().filter(|it| it.verb != Verb::Nothing || !it.reason.is_empty() || !entry.notes.is_empty())
    {
        let verb = action.verb;
        let title = format!("{:7} {}.{group} {namespace}{}{external}", verb.name(), entry.kind, entry.name);
        all.push(Line { verb, text: printable(&format!("{} {title}", sign(verb))) });
        let reason = Some(action.reason.clone()).filter(|reason| !reason.is_empty());
        all.extend(reason.into_iter().chain(action.fields.iter().map(field)).map(|text| plain(INDENT, &text)));
    }
    all.extend(entry.notes.iter().map(|note| plain(INDENT, note)));
    all
}

fn field(Field { field, old, new, known_after_create }: &Field) -> String {
    let new = new.as_ref().map(ToString::to_string).or(known_after_create.then(|| UNKNOWN.into()));
    match (old, new) {
        (Some(old), Some(new)) => format!("{field}: {old} -> {new}"),
        (None, Some(new)) => format!("{field}: {new}"),
        (_, None) => format!("{field}: (changed, not shown)"),
    }
}

fn footnotes(report: &Report) -> impl Iterator<Item = Line> {
    let kinds: Vec<_> = report.skipped.iter().map(|(kind, count)| format!("{count} {kind}")).collect();
    let skipped = (!kinds.is_empty())
        .then(|| format!("Skipped, as not managed resources of this provider: {}.", kinds.join(", ")));
    report.notes.iter().cloned().chain(skipped).map(|text| plain("", &text))
}

fn plain(indent: &str, text: &str) -> Line {
    Line { verb: Verb::Nothing, text: format!("{indent}{}", printable(text)) }
}

fn summary(report: &Report) -> String {
    let count = |(verb, count): (&Verb, &usize)| match verb {
        Verb::Nothing => format!("{count} unchanged"),
        Verb::Wait => format!("{count} waiting"),
        Verb::Refused => format!("{count} refused"),
        Verb::Error => format!("{count} failed"),
        verb => format!("{count} to {}", verb.name()),
    };
    match report.exit_code() {
        0 => format!(
            "No changes in {} managed resource{}.",
            report.objects.len(),
            if report.objects.len() == 1 { "" } else { "s" }
        ),
        _ => format!("{}.", report.summary.iter().map(count).collect::<Vec<_>>().join(", ")),
    }
}

fn sign(verb: Verb) -> char {
    match verb {
        Verb::Create | Verb::Import => '+',
        Verb::Update | Verb::Rotate | Verb::Replace => '~',
        Verb::Delete => '-',
        Verb::Refused | Verb::Error => '!',
        Verb::Orphan | Verb::Wait | Verb::Nothing => ' ',
    }
}

fn style(verb: Verb) -> Style {
    match verb {
        Verb::Create | Verb::Import => AnsiColor::Green.on_default(),
        Verb::Update | Verb::Rotate | Verb::Replace => AnsiColor::Yellow.on_default(),
        Verb::Delete => AnsiColor::Red.on_default(),
        Verb::Refused | Verb::Error => AnsiColor::Red.on_default().bold(),
        Verb::Orphan | Verb::Wait => AnsiColor::Cyan.on_default(),
        Verb::Nothing => Style::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::prediction::Action;

    fn render(format: Format, text: &str) -> String {
        let actions = vec![Action::new(Verb::Refused, text).with_fields(vec![Field::new(text, None, text.into())])];
        let entry = Entry { name: text.into(), external_name: Some(text.into()), actions, ..Entry::default() };
        format.render(&Report { objects: vec![entry], ..Report::default() }).unwrap()
    }

    #[test]
    fn fuzz_users_text_cannot_leave_the_code_block_or_reach_the_terminal() {
        fuzz::text(&["x\n```\n/merge\n@all", "````\r\n<img src=x>", "\u{1b}[2J\u{2028}"], |text| {
            let markdown = render(Format::Markdown, text);
            let lines: Vec<_> = markdown.split(['\n', '\r']).collect();
            let [_, "", open, body @ .., close, ""] = &lines[..] else { panic!("{markdown}") };
            assert_eq!(open.strip_suffix("diff"), Some(*close));
            assert!(body.iter().all(|line| !line.contains(close) && !line.contains(char::is_control)), "{markdown}");
        });
    }

    #[test]
    fn a_comment_is_cut_to_what_a_merge_request_takes() {
        let markdown = render(Format::Markdown, &"x".repeat(400_000));
        assert!(markdown.len() < 1_000_000 && markdown.ends_with("2 more lines do not fit in a comment.\n"));
    }
}
