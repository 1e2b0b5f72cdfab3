//! Days, checksums and keys, from functions that the compute nodes have.

use super::Redshift;
use crate::sql::time::TimeType;
use crate::warehouse::{Column, Expressions, Spelling};

impl Expressions for Redshift {
    /// `now()` runs on the leader node alone, and `getdate()` is in the session's zone.
    fn epoch_now(&self) -> &'static str {
        "cast(extract(epoch from cast(getdate() as timestamptz)) as bigint)"
    }

    fn local_date(&self, instant: &str, kind: TimeType, zone: &str) -> String {
        let of_epoch = |seconds: &str| {
            format!("timestamp 'epoch' + cast(floor({seconds}) as bigint) * interval '1 second'")
        };
        let in_utc = match kind {
            TimeType::Timestamp => format!("cast({instant} as timestamp)"),
            TimeType::Epoch => of_epoch(instant),
            TimeType::EpochMillis => of_epoch(&format!("({instant}) / 1000.0")),
            _ => format!("timezone('UTC', {instant})"),
        };
        format!("cast(convert_timezone('UTC', {}, {in_utc}) as date)", self.literal(zone))
    }

    /// Each value is hashed alone, as a row's text may be too long for a `varchar`. FNV is so near to
    /// linear that rows which trade values could keep their sum, so MD5 mixes each row's hash.
    fn checksum(&self, columns: &[Column]) -> String {
        let chained = |seed: String, column| format!("fnv_hash({}, {seed})", hash_of(column));
        let row = columns.iter().fold("cast(0 as bigint)".to_owned(), chained);
        let mixed = number_of_hash(&format!("cast({row} as varchar)"), 15);
        format!("cast(sum(cast({mixed} as decimal(38, 0))) as varchar)")
    }

    /// What is trimmed is all that equal values differ in: trailing blanks, a decimal's last zeros,
    /// and the midnight of a date. A collation folds only case.
    fn key_hash(&self, values: &[String]) -> String {
        let text = |value| format!("coalesce(lower(rtrim(cast({value} as varchar), '0.: ')), '')");
        number_of_hash(&values.iter().map(text).collect::<Vec<_>>().join(" || '|' || "), 4)
    }

    fn same_key(&self, left: &str, right: &str) -> String {
        format!("({left} = {right} or ({left} is null and {right} is null))")
    }

    /// Redshift may compute a branch that is not taken, and its `concat` takes two values.
    fn checked_value(&self, value: &str, holds: &str, report: &[String]) -> String {
        let text = format!("case when {holds} then '0' else {} end", report.join(" || "));
        format!("case when {} then {value} end", self.fail_with(&text))
    }
}

/// The number that the first `digits` of the MD5 of `text` make.
fn number_of_hash(text: &str, digits: u8) -> String {
    format!("strtol(substring(md5({text}), 1, {digits}), 16)")
}

fn hash_of(column: &Column) -> String {
    let name = Redshift.quote(&column.name);
    let value = match column.data_type.as_str() {
        // The text of these depends on the session.
        "real" | "double precision" => name.clone(),
        "timestamp with time zone" => format!("timezone('UTC', {name})"),
        data_type => Redshift.as_text(&name, data_type),
    };
    format!("case when {name} is null then 0 else fnv_hash({value}) end")
}
