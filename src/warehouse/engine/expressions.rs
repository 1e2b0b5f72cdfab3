//! SQL for days, checksums and keys.

use crate::sql::time::{TimeColumn, TimeType};
use crate::warehouse::{Column, Dialect};

pub trait Expressions: Dialect {
    /// The engine's clock, in seconds since 1970.
    fn epoch_now(&self) -> &'static str {
        "cast(floor(extract(epoch from now())) as bigint)"
    }

    /// What follows `insert into t` for `rows`, which are lists of constants, with `epoch_now` added to each.
    fn timed_rows(&self, rows: &[&str]) -> String {
        let rows: Vec<_> =
            rows.iter().map(|row| format!("({row}, {})", self.epoch_now())).collect();
        format!("values {}", rows.join(", "))
    }

    /// The date in `zone` of a `Timestamp`, `Timestamptz`, `Epoch` or `EpochMillis` expression.
    fn local_date(&self, instant: &str, kind: TimeType, zone: &str) -> String {
        let instant = match kind {
            TimeType::Timestamp => format!("(cast({instant} as timestamp) at time zone 'UTC')"),
            TimeType::Epoch => format!("to_timestamp({instant})"),
            TimeType::EpochMillis => format!("to_timestamp(floor({instant} / 1000.0))"),
            _ => instant.to_owned(),
        };
        format!("cast({instant} at time zone {} as date)", self.literal(zone))
    }

    /// The day that each row belongs to. As text it reads `2024-06-01` or `20240601`.
    fn day(&self, time: &TimeColumn) -> String {
        let column = self.quote(&time.name);
        match time.kind {
            TimeType::Date | TimeType::LocalTimestamp => format!("cast({column} as date)"),
            // Shifting each row by no hours would double the time of a count.
            TimeType::Timestamp if time.zone.name() == "UTC" => format!("cast({column} as date)"),
            TimeType::Text => format!("substring({column}, 1, 10)"),
            TimeType::MonthText => format!("({column} || '-01')"),
            TimeType::DayText => format!("substring({column}, 1, 8)"),
            TimeType::DayNumber => format!("cast({column} as {})", self.integer_type()),
            kind => self.local_date(&column, kind, time.zone.name()),
        }
    }

    /// An aggregate, as text, that changes when any value in these columns does.
    fn checksum(&self, columns: &[Column]) -> String;

    /// A cheaper aggregate, as text, that changes when a row of the group is written. It reads a
    /// table directly and compares only with that table's earlier self, across renames and vacuums.
    fn change_checksum(&self, columns: &[Column]) -> String {
        self.checksum(columns)
    }

    /// An integer in `0..65536`, never NULL, and the same in every session and for all values that
    /// the engine may take as equal.
    fn key_hash(&self, values: &[String]) -> String;

    /// Equality in which NULL matches NULL, in a form that the engine can hash.
    fn same_key(&self, left: &str, right: &str) -> String {
        self.is_same(left, right)
    }

    /// A condition that raises an error, which quotes the value of the expression `text`.
    fn fail_with(&self, text: &str) -> String {
        format!("cast({text} as integer) = 0")
    }

    /// `value` where the condition `holds` does, and else an error that quotes the texts of `report`.
    fn checked_value(&self, value: &str, holds: &str, report: &[String]) -> String {
        let failure = self.fail_with(&format!("concat({})", report.join(", ")));
        format!("case when {holds} then {value} when {failure} then {value} end")
    }
}
