//! The one statement that counts a table's rows by day, and takes the sums that are wanted with them.

use std::collections::{BTreeMap, BTreeSet};

use jiff::civil::Date;

use super::day_counts::DayCounts;
use crate::backfill::error::RunResult;
use crate::backfill::ledger::{Checksums, Digest};
use crate::backfill::session::{Session, read_count};
use crate::sql::time::TimeColumn;
use crate::warehouse::{Column, Connection};

/// What one scan has found.
#[derive(Default)]
pub struct DayScan {
    pub counts: DayCounts,
    /// Empty unless they were asked for.
    pub checksums: Checksums,
    pub keys: KeyDigests,
}

/// A digest of a key's values on each day. Two tables that agree on a day have the same keys in it.
#[derive(Debug, Clone, Default)]
pub struct KeyDigests {
    /// Empty if none were taken.
    pub columns: Vec<Column>,
    days: Vec<(Option<Date>, u64, String)>,
}

impl KeyDigests {
    /// The rows of the days on which `newer` has other keys. No more than these can be missing from it.
    pub fn rows_in_doubt(&self, newer: &KeyDigests) -> u64 {
        let mut new_days: BTreeSet<_> = newer.days.iter().collect();
        self.days.iter().filter(|day| !new_days.remove(day)).map(|(_, rows, _)| rows).sum()
    }
}

impl DayScan {
    /// Of the rows that follow `from` in a query. `checksum` is an aggregate, and `key` may be empty.
    pub fn take(
        session: &mut Session,
        from: &str,
        time: Option<&TimeColumn>,
        checksum: Option<&str>,
        key: Vec<Column>,
    ) -> RunResult<Self> {
        let (day, grouping) =
            time.map_or(("''".into(), ""), |time| (session.engine.day(time), " group by 1"));
        let key_digest = if key.is_empty() { "0".into() } else { session.engine.digest(&key) };
        let sums = format!("count(*), {}, {key_digest}", checksum.unwrap_or("0"));
        let found = session.query_anew(&format!("select {day}, {sums} from {from}{grouping}"))?;

        let keys = KeyDigests { columns: key, days: Vec::new() };
        let mut scan = DayScan { keys, ..DayScan::default() };
        // NULL and the times that are no day, such as infinity, are all filed under ''.
        let mut checksums = BTreeMap::<String, Vec<String>>::new();
        for row in found.texts() {
            let (day, rows) = (row[0].parse::<Date>().ok(), read_count(Some(&row[1]))?);
            if rows == 0 {
                continue;
            }
            scan.counts.add(day, rows);
            scan.keys.days.push((day, rows, row[3].clone()));
            if checksum.is_some() {
                let name = day.map(|day| day.to_string()).unwrap_or_default();
                checksums.entry(name).or_default().push(format!("{rows} {}", row[2]));
            }
        }
        let shortened = |(day, mut parts): (String, Vec<String>)| {
            parts.sort();
            (day, crate::hash::of(parts.join(","))[..10].to_owned())
        };
        scan.checksums = checksums.into_iter().map(shortened).collect();
        Ok(scan)
    }

    /// The counts alone.
    pub fn count(
        session: &mut Session,
        from: &str,
        time: Option<&TimeColumn>,
    ) -> RunResult<DayCounts> {
        Ok(DayScan::take(session, from, time, None, Vec::new())?.counts)
    }
}

/// Of the rows that follow `from` in a query. `checksum` is an aggregate.
pub fn digest(session: &mut Session, from: &str, checksum: &str) -> RunResult<Digest> {
    let row = session
        .query(&format!("select count(*), {checksum} from {from}"))?
        .texts()
        .next()
        .unwrap_or_default();
    let rows = read_count(row.first().map(String::as_str))?;
    Ok(if rows == 0 { Digest::default() } else { Digest { rows, checksum: row[1].clone() } })
}
