//! A table's days as a calendar: a row of weeks for each year.

use std::collections::BTreeSet;

use jiff::civil::Date;

use crate::backfill::check::CheckFinding;
use crate::compare::DayDiff;
use crate::ui::{count, number};

/// The side of a day's square with its gap, and the room for the labels, in pixels.
const STEP: i16 = 17;
const LEFT: i16 = 42;
const TOP: i16 = 16;
/// The newest are drawn, and any that has drift comes first.
const MOST_YEARS: usize = 12;

/// Each class of day, with its name.
pub const KEYS: [(&str, &str); 4] =
    [("agrees", "same"), ("drift", "drift"), ("pending", "pending"), ("unknown", "not compared")];

/// Empty for a table with no days.
pub fn calendar(finding: &CheckFinding) -> String {
    let days = finding.diff.as_ref().map_or(&[][..], |diff| diff.dated());
    let year = |entry: &DayDiff| Some(entry.day?.year());
    let drifted: BTreeSet<i16> = days.iter().filter(|it| it.differs()).filter_map(year).collect();
    let mut years = Vec::from_iter(days.iter().filter_map(year).collect::<BTreeSet<_>>());
    years.sort_by_key(|year| (!drifted.contains(year), -year));
    years.truncate(MOST_YEARS);
    years.sort();
    let of_year = |wanted: i16| {
        let squares = days.iter().filter(|entry| year(entry) == Some(wanted));
        let squares: String = squares.filter_map(|entry| square(finding, entry)).collect();
        let (width, height) = (LEFT + 54 * STEP, TOP + 7 * STEP + 8);
        format!(
            "<svg viewBox=\"0 0 {width} {height}\" role=\"img\" aria-label=\"the days of {wanted}\">\n\
             <text x=\"0\" y=\"{}\">{wanted}</text>{}\n{squares}</svg>\n",
            TOP + 11,
            months(wanted),
        )
    };
    years.into_iter().map(of_year).collect()
}

/// Weeks run down from Monday.
fn corner(day: Date) -> (i16, i16) {
    let weekday = |day: Date| i16::from(day.weekday().to_monday_zero_offset());
    let week = (day.day_of_year() - 1 + weekday(day.first_of_year())) / 7;
    (LEFT + week * STEP, TOP + weekday(day) * STEP)
}

fn months(year: i16) -> String {
    let label = |first: Date| {
        format!("<text x=\"{}\" y=\"11\">{}</text>", corner(first).0, first.strftime("%b"))
    };
    (1..=12).filter_map(|month| Date::new(year, month, 1).ok()).map(label).collect()
}

fn square(finding: &CheckFinding, entry: &DayDiff) -> Option<String> {
    let (day, rows) = (entry.day?, count(entry.old.rows, "row"));
    let (class, title) = if entry.differs() {
        let counts = entry.counts;
        let [added, removed, changed, moved] =
            [counts.added, counts.removed, counts.changed, entry.moved_away].map(number);
        (
            "drift",
            format!(
                "{rows}; {added} added, {removed} removed, {changed} changed, {moved} moved away"
            ),
        )
    } else if finding.pending_days.binary_search(&day).is_ok() {
        ("pending", "pending until the next dbt run".into())
    } else if finding.uncompared_days.binary_search(&day).is_ok() {
        ("unknown", format!("{rows}, not compared"))
    } else {
        ("agrees", format!("{rows}, same"))
    };
    let ((x, y), side) = (corner(day), STEP - 3);
    Some(format!(
        "<rect class=\"{class}\" x=\"{x}\" y=\"{y}\" width=\"{side}\" height=\"{side}\" rx=\"2\">\
         <title>{day}: {title}</title></rect>\n"
    ))
}
