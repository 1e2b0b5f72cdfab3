//! Days, checksums and keys, in SQL that depends on neither the session's zone nor ANSI mode.

use super::Databricks;
use crate::sql::time::TimeType;
use crate::warehouse::{Column, Expressions, Spelling};

impl Expressions for Databricks {
    fn epoch_now(&self) -> &'static str {
        "unix_seconds(current_timestamp())"
    }

    /// Its `values` takes only some expressions.
    fn timed_rows(&self, rows: &[&str]) -> String {
        format!("select *, {} from values ({}) as entries", self.epoch_now(), rows.join("), ("))
    }

    fn local_date(&self, instant: &str, kind: TimeType, zone: &str) -> String {
        let of_epoch = |seconds: String| {
            format!("timestamp_ntz '1970-01-01 00:00:00' + make_dt_interval(0, 0, 0, {seconds})")
        };
        let in_utc = match kind {
            TimeType::Timestamp => instant.to_owned(),
            TimeType::Epoch => of_epoch(format!("floor({instant})")),
            TimeType::EpochMillis => of_epoch(format!("floor(({instant}) / 1000)")),
            _ => of_epoch(format!("unix_seconds({instant})")),
        };
        format!("cast(convert_timezone('UTC', {}, {in_utc}) as date)", self.literal(zone))
    }

    /// `xxhash64` passes over a NULL, follows a collation, and takes no map.
    fn checksum(&self, columns: &[Column]) -> String {
        let hashed = |Column { name, data_type }: &Column| {
            let name = self.quote(name);
            let value = match data_type.starts_with("string") || !self.can_group(data_type) {
                true => format!("cast({} as binary)", self.as_text(&name, data_type)),
                false => name.clone(),
            };
            format!("{name} is null, {value}")
        };
        let values: Vec<_> = columns.iter().map(hashed).collect();
        format!("cast(sum(cast(xxhash64({}) as decimal(38, 0))) as string)", values.join(", "))
    }

    /// Databricks compares text with numbers, and dates with times, by converting them.
    fn key_hash(&self, values: &[String]) -> String {
        let key_text = |value: &String| {
            let text = format!("cast({value} as string)");
            format!(
                "coalesce(cast(try_cast({text} as double) + 0 as string), \
                 replace(lower(trim({text})), ' 00:00:00', ''), '')"
            )
        };
        let texts: Vec<_> = values.iter().map(key_text).collect();
        format!("pmod(xxhash64({}), 65536)", texts.join(", "))
    }

    /// Without ANSI mode a cast would give NULL.
    fn fail_with(&self, text: &str) -> String {
        format!("cast(raise_error({text}) as int) = 0")
    }
}
