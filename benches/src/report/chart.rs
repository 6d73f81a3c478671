//! Throughput against batch size, as SVG.

use super::table::by_machine;
use super::{grouped, rounded};
use crate::incumbent::NAME;
use crate::results::{Measure, Row};

const LEFT: f64 = 56.0;
const RIGHT: f64 = 730.0;
const TOP: f64 = 70.0;
const BOTTOM: f64 = 340.0;
const GRID_GB: usize = 5;

/// Draws the one-layer rows of the encoder, for the machine that has the most of them.
pub(super) fn draw(rows: &[Row]) -> Option<String> {
    let is_point = |row: &&Row| row.id == format!("encoder/{}x1", row.pieces);
    let machines = by_machine(&Vec::from_iter(rows.iter().filter(is_point)));
    let rows = machines.into_iter().max_by_key(Vec::len).filter(|rows| rows.len() > 1)?;
    let series = |measure: fn(&Row) -> Option<Measure>| {
        Vec::from_iter(
            rows.iter().filter_map(|row| Some((row.pieces, row.rate(measure(row)?) / 1e9))),
        )
    };
    let ours = series(|row| Some(row.ours));
    let theirs = series(|row| Some(row.baseline.as_ref()?.measure));

    let (fewest, most) = (ours[0].0, ours[ours.len() - 1].0);
    let fastest = ours.iter().chain(&theirs).map(|&(_, rate)| rate.ceil() as usize).max()?;
    let ceiling = fastest.next_multiple_of(GRID_GB);
    let octaves = |pieces: usize| (pieces as f64 / fewest as f64).log2();
    let x =
        |pieces| (LEFT + 16.0 + (RIGHT - LEFT - 32.0) * octaves(pieces) / octaves(most)).round();
    let y = |rate: f64| (BOTTOM - (BOTTOM - TOP) * rate / ceiling as f64).round();

    let mut parts = vec![
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 760 400" font-family="sans-serif" font-size="12" fill="#444">"##.into(),
        r#"<rect width="760" height="400" fill="white"/>"#.into(),
        text(LEFT, 24.0, r#"font-size="16""#, "Encoding in GB/s, from memory to memory"),
        text(LEFT, 42.0, r#"font-size="11""#, &rows[0].machine),
        text(LEFT.midpoint(RIGHT), 385.0, r#"text-anchor="middle""#, "Pieces of 4 KiB in a call"),
    ];
    for rate in (0..=ceiling).step_by(GRID_GB) {
        let y = y(rate as f64);
        parts.push(format!(r##"<path d="M{LEFT} {y}H{RIGHT}" stroke="#ddd"/>"##));
        parts.push(text(LEFT - 8.0, y + 4.0, r#"text-anchor="end""#, &rate.to_string()));
    }
    let powers_of_four = (0..16).map(|power| 1 << (2 * power));
    for pieces in powers_of_four.filter(|pieces| (fewest..=most).contains(pieces)) {
        parts.push(text(x(pieces), BOTTOM + 20.0, r#"text-anchor="middle""#, &grouped(pieces)));
    }
    let lines = [
        (ours, "#0969da", "sloth-gpu, every piece checked"),
        (theirs, "#bc4c00", &format!("{NAME}, its faster path")),
    ];
    for ((points, colour, name), legend_y) in lines.iter().zip([TOP + 20.0, TOP + 38.0]) {
        let Some(&(pieces, rate)) = points.last() else { continue };
        let (fill, mut path) = (format!(r#"fill="{colour}""#), String::new());
        for &(pieces, rate) in points {
            path += &format!("{},{} ", x(pieces), y(rate));
            parts.push(format!(r#"<circle cx="{}" cy="{}" r="3.5" {fill}/>"#, x(pieces), y(rate)));
        }
        parts.push(format!(
            r#"<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="2"/>"#
        ));
        parts.push(text(x(pieces) + 8.0, y(rate) + 4.0, &fill, &rounded(rate)));
        parts.push(text(LEFT + 12.0, legend_y, &format!(r#"{fill} font-weight="bold""#), name));
    }
    Some(parts.join("\n") + "\n</svg>\n")
}

fn text(x: f64, y: f64, attributes: &str, text: &str) -> String {
    let text = text.replace('&', "&amp;").replace('<', "&lt;");
    format!(r#"<text x="{x}" y="{y}" {attributes}>{text}</text>"#)
}
