//! A diff's days as numbers to draw.

use crate::compare::{DayDiff, TOLERANCE, TableDiff};
use crate::ui::number;

/// Something that each day has an old and a new value of.
#[derive(Clone, Copy)]
pub enum Measure {
    Rows,
    /// An index into `summed_columns`.
    Sum(usize),
}

impl Measure {
    /// The row count, then the sums that moved, those of changed columns first.
    pub fn worth_showing(diff: &TableDiff) -> impl Iterator<Item = Measure> {
        let names = &diff.summed_columns;
        let has_moved = |at: &usize| diff.days.iter().any(|day| Measure::Sum(*at).moved_on(day));
        let mut sums: Vec<_> = (0..names.len()).filter(has_moved).collect();
        sums.sort_by_key(|at| !diff.rows.changed_columns.iter().any(|c| c.name == names[*at]));
        [Measure::Rows].into_iter().chain(sums.into_iter().map(Measure::Sum))
    }

    /// The old value and the new.
    pub fn on(self, day: &DayDiff) -> [f64; 2] {
        [&day.old, &day.new].map(|totals| match self {
            Measure::Rows => totals.rows as f64,
            Measure::Sum(at) => totals.sums.get(at).copied().flatten().unwrap_or(0.0),
        })
    }

    pub fn total(self, days: &[DayDiff]) -> [f64; 2] {
        [0, 1].map(|side| days.iter().map(|day| self.on(day)[side]).sum())
    }

    /// What a chart draws for some days: the daily mean, or 0 for an infinity or a NaN.
    pub fn mean(self, days: &[DayDiff]) -> [f64; 2] {
        self.total(days).map(|sum| if sum.is_finite() { sum / days.len() as f64 } else { 0.0 })
    }

    pub fn moved_on(self, day: &DayDiff) -> bool {
        !is_close(self.on(day))
    }
}

fn is_close([old, new]: [f64; 2]) -> bool {
    old.total_cmp(&new).is_eq() || old == new || (old - new).abs() < TOLERANCE * old.abs()
}

/// The days that have rows, in at most `most` runs of equal length.
pub fn buckets(diff: &TableDiff, most: usize) -> Vec<&[DayDiff]> {
    diff.dated().chunks(diff.dated().len().div_ceil(most).max(1)).collect()
}

/// `2024-06-01`, or `2024-06-01 to 2024-06-07`.
pub fn span(days: &[DayDiff]) -> String {
    let [first, last] = [days.first(), days.last()].map(date);
    if first == last { first } else { format!("{first} to {last}") }
}

pub fn date(entry: Option<&DayDiff>) -> String {
    entry.and_then(|entry| entry.day).map(|day| day.to_string()).unwrap_or_default()
}

/// A sum for people: `1,234.5`.
pub fn figure(value: f64) -> String {
    let size = value.abs();
    if !value.is_finite() || size >= 1e15 || (size > 0.0 && size < 0.001) {
        return format!("{value:.3e}");
    }
    let digits = format!("{size:.*}", if size < 1.0 { 4 } else { 2 });
    let (whole, fraction) = digits.split_once('.').unwrap_or_default();
    let sign = if value < 0.0 { "-" } else { "" };
    let text = format!("{sign}{}.{fraction}", number(whole.parse().unwrap_or_default()));
    text.trim_end_matches('0').trim_end_matches('.').to_owned()
}

/// `+2.4%`, or nothing where there is no change or no share to give.
pub fn percent([old, new]: [f64; 2]) -> String {
    match (new - old) / old.abs() * 100.0 {
        share if is_close([old, new]) || !share.is_finite() => String::new(),
        share if share.abs() < 0.1 => format!("{share:+.3}%"),
        share => format!("{share:+.1}%"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_read_as_people_write_them() {
        let values = [0.0, 100.0, -1234.5, 0.1 + 0.2, 999.999, 2e20, f64::NAN];
        assert_eq!(values.map(figure), ["0", "100", "-1,234.5", "0.3", "1,000", "2.000e20", "NaN"]);
        let changes = [[200.0, 205.0], [-10.0, -20.0], [0.0, 5.0], [0.3, 0.1 + 0.2]];
        assert_eq!(changes.map(percent), ["+2.5%", "-100.0%", "", ""]);
    }
}
