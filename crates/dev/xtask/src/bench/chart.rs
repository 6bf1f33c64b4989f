//! The figures as bars, each pair on a scale of its own.

use crate::bench::report::Row;

const WIDTH: usize = 820;
const TOP: usize = 56;
const ROW: usize = 34;
const BARS_AT: f64 = 340.;
const LONGEST_BAR: f64 = 400.;
/// The colours of our bar and the peer's. They differ in lightness, so they can be told apart in greyscale.
const COLOURS: [&str; 2] = ["#0b6e99", "#e0a458"];

/// Draws the rows as an SVG document.
pub(crate) fn draw(title: &str, rows: &[Row]) -> String {
    let (height, title) = (TOP + rows.len() * ROW, title.replace('&', "&amp;").replace('<', "&lt;"));
    let mut lines = vec![
        format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="12">"#
        ),
        r#"<rect width="100%" height="100%" fill="white"/>"#.into(),
        format!(r#"<text x="10" y="20" font-size="14">{title} Shorter is better.</text>"#),
        bar(BARS_AT, 32, 12., 0, "Longeron"),
    ];
    lines.extend(rows.iter().any(|row| row.theirs.is_some()).then(|| bar(BARS_AT + 100., 32, 12., 1, "Peer")));
    for (row, y) in rows.iter().zip((TOP..).step_by(ROW)) {
        lines.push(format!(r#"<text x="{}" y="{}" text-anchor="end">{}</text>"#, BARS_AT - 10., y + 17, row.label));
        let scale = LONGEST_BAR / row.ours.max(row.theirs.unwrap_or_default()).max(f64::EPSILON);
        for (side, value) in [row.ours].into_iter().chain(row.theirs).enumerate() {
            lines.push(bar(BARS_AT, y + side * 13, value * scale, side, &row.show(value)));
        }
    }
    lines.join("\n") + "\n</svg>\n"
}

fn bar(x: f64, y: usize, length: f64, side: usize, label: &str) -> String {
    let (colour, label_at, baseline) = (COLOURS[side], x + length + 5., y + 10);
    format!(
        r#"<rect x="{x}" y="{y}" width="{length:.1}" height="12" fill="{colour}"/><text x="{label_at:.1}" y="{baseline}">{label}</text>"#
    )
}
