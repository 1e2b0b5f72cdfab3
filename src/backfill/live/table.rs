//! The live table at one moment, and whether it has been written since.

use super::day_counts::DayCounts;
use super::scan::{DayScan, KeyDigests};
use crate::backfill::conditions::within_any;
use crate::backfill::error::RunResult;
use crate::backfill::ledger::{Checksums, Run, changes};
use crate::backfill::model::time_type_in;
use crate::backfill::session::Session;
use crate::sql::Relation;
use crate::sql::time::{TimeColumn, TimeRange, TimeType};
use crate::warehouse::{Column, Engine, find};
use crate::window::{Span, Window};

#[derive(Debug, Clone, Default)]
pub struct LiveTable {
    pub columns: Vec<Column>,
    /// None if it lacks the model's time column.
    pub time: Option<TimeColumn>,
    pub counts: DayCounts,
    pub keys: KeyDigests,
    /// By day, or its version alone. They change when it is written.
    pub watched: Checksums,
    /// Its rows were counted, and `watched` is empty.
    pub lacks_checksums: bool,
    /// The engine's own sign of writes to it, from just before it was read.
    pub version: Option<String>,
    /// From just before it was read too, where each row names the transaction that wrote it.
    pub bookmark: Option<String>,
    /// Set if only the rows of these times were read, as for a repair.
    pub only: Option<Vec<TimeRange>>,
}

/// What to read of the live table.
pub struct Look {
    /// Set to read just the days of these times.
    pub only: Option<Vec<TimeRange>>,
    pub writes: Writes,
    /// The names of a key to digest in the same scan, if any.
    pub key: Vec<String>,
}

/// What a look at the live table must be able to tell later on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Writes {
    /// Whether there were any, which the engine's metadata may show.
    Any,
    /// On which days they were.
    ByDay,
}

const VERSION: &str = "version";

impl Writes {
    fn seen_by(watched: &Checksums) -> Self {
        if watched.contains_key(VERSION) { Writes::Any } else { Writes::ByDay }
    }
}

impl LiveTable {
    /// Its columns alone. `time` is the model's, which the table may hold in another type.
    pub fn describe(
        session: &mut Session,
        table: &Relation,
        time: Option<&TimeColumn>,
    ) -> RunResult<Self> {
        let columns = session.columns(table)?;
        let mut own = time.and_then(|time| {
            let column = find(&columns, &time.name)?;
            Some(TimeColumn {
                name: column.name.clone(),
                kind: TimeType::of(&column.data_type)?,
                ..time.clone()
            })
        });
        if let Some((own, models)) = own.as_mut().zip(time) {
            let is_same_type = own.kind == models.kind.unrefined();
            own.kind = match time_type_in(session, &session.name(table), own)? {
                // Only a setting tells these from a plain timestamp, or from each other.
                Some(TimeType::Timestamp) | None if is_same_type => models.kind,
                found => found.unwrap_or(own.kind),
            };
        }
        Ok(LiveTable { columns, time: own, ..LiveTable::default() })
    }

    /// Its columns, and its rows by day. With `only`, it reads just the days of those times.
    pub fn count(
        session: &mut Session,
        table: &Relation,
        time: Option<&TimeColumn>,
        only: Option<Vec<TimeRange>>,
    ) -> RunResult<Self> {
        let live = LiveTable { only, ..LiveTable::describe(session, table, time)? };
        live.scanned(session, table, None, &[])
    }

    /// As `count`, with what a later look needs to find writes.
    pub fn watch(
        session: &mut Session,
        table: &Relation,
        time: Option<&TimeColumn>,
        Look { only, writes, key }: Look,
    ) -> RunResult<Self> {
        let engine = session.engine;
        let version = engine.version(session, table)?;
        let bookmark = engine.row_writes().map(|writes| writes.bookmark(session, table));
        let bookmark = bookmark.transpose()?.flatten();
        let described = LiveTable::describe(session, table, time)?;
        let live = LiveTable { version: version.clone(), bookmark, only, ..described };
        if let Some(version) = version.filter(|_| writes == Writes::Any) {
            let live = live.scanned(session, table, None, &key)?;
            let watched = [(VERSION.into(), version)].into();
            return Ok(LiveTable { watched, lacks_checksums: false, ..live });
        }
        let checksum = engine.change_checksum(&live.columns);
        live.scanned(session, table, Some(&checksum), &key)
    }

    fn scanned(
        self,
        session: &mut Session,
        table: &Relation,
        checksum: Option<&str>,
        key: &[String],
    ) -> RunResult<Self> {
        let key = key.iter().filter_map(|name| find(&self.columns, name).cloned()).collect();
        let rows = self.rows(session, table);
        let DayScan { counts, checksums, keys } =
            DayScan::take(session, &rows, self.time.as_ref(), checksum, key)?;
        let lacks_checksums = checksum.is_none();
        Ok(LiveTable { counts, keys, watched: checksums, lacks_checksums, ..self })
    }

    /// What follows `from` for the rows that this look reads.
    fn rows(&self, session: &Session, table: &Relation) -> String {
        let only = self.only.clone().unwrap_or(vec![TimeRange::ALL]);
        let days: Vec<TimeRange> = only.into_iter().map(TimeRange::whole_days).collect();
        format!(
            "{} where {}",
            session.name(table),
            within_any(session.engine, self.time.as_ref(), &days)
        )
    }

    pub fn writes(&self) -> Writes {
        Writes::seen_by(&self.watched)
    }

    /// `table` as it is now, looked at in the same way, unless there is a quicker proof that it is as it was.
    pub fn again(
        &self,
        session: &mut Session,
        table: &Relation,
        time: Option<&TimeColumn>,
    ) -> RunResult<Self> {
        if self.is_plainly_unwritten(session, table)? {
            return Ok(self.clone());
        }
        let look = Look { only: self.only.clone(), writes: self.writes(), key: Vec::new() };
        LiveTable::watch(session, table, time, look)
    }

    fn is_plainly_unwritten(&self, session: &mut Session, table: &Relation) -> RunResult<bool> {
        if self.version.is_some() {
            return Ok(session.engine.version(session, table)? == self.version);
        }
        let Some((writes, bookmark)) = session.engine.row_writes().zip(self.bookmark.as_ref())
        else {
            return Ok(false);
        };
        // The rows are picked by the time column, so that must still be there.
        if session.columns(table)? != self.columns {
            return Ok(false);
        }
        let rows = self.rows(session, table);
        Ok(writes.count_if_all_older(session, table, &rows, bookmark)? == Some(self.counts.rows()))
    }

    /// Tells this table from any other that may take its name, once a swap has put it aside.
    pub fn identity(&self, engine: &dyn Engine) -> Option<String> {
        match self.watched.get(VERSION) {
            _ if self.lacks_checksums => None,
            // Only a rename is sure to keep a version.
            Some(version) => engine.swap_leaves_a_gap().then(|| format!("{VERSION} {version}")),
            None => {
                Some(crate::hash::of(serde_json::json!(self.watched).to_string())[..16].to_owned())
            }
        }
    }

    /// Whether `table` is the one that had `identity`, and has not been written since.
    pub fn is_still(
        session: &mut Session,
        table: &Relation,
        time: Option<&TimeColumn>,
        identity: &str,
    ) -> RunResult<bool> {
        let writes = if identity.starts_with(VERSION) { Writes::Any } else { Writes::ByDay };
        let now =
            LiveTable::watch(session, table, time, Look { only: None, writes, key: Vec::new() })?;
        let engine = session.engine;
        let has_it = |look: &LiveTable| look.identity(engine).as_deref() == Some(identity);
        if has_it(&now) || writes == Writes::Any {
            return Ok(has_it(&now));
        }
        // On Trino and Athena, a ledger of format 2 or older holds this checksum.
        let older = engine.checksum(&now.columns);
        Ok(has_it(&now.scanned(session, table, Some(&older), &[])?))
    }

    /// Whether `table` has been written since `run` last looked at it. For a repair, only its own days count.
    pub fn is_written_since(session: &mut Session, table: &Relation, run: &Run) -> RunResult<bool> {
        let Some(then) = &run.shadow.watched else { return Ok(false) };
        let only = run.replaces_rows().then(|| run.times());
        let look = Look { only: only.clone(), writes: Writes::seen_by(then), key: Vec::new() };
        let now = LiveTable::watch(session, table, run.time_column().as_ref(), look)?;
        let counts = |name: &String| {
            let span = name.parse().map_or(Span::UNDATED, |day| Window::day(day).into());
            let is_touched = |only: &Vec<TimeRange>| only.iter().any(|times| times.touches(span));
            name == VERSION || only.as_ref().is_none_or(is_touched)
        };
        Ok(now.written_since(then).keys().any(counts))
    }

    /// What must be recorded to bring `before` up to date: the days that were written since.
    pub fn written_since(&self, before: &Checksums) -> Checksums {
        changes(before, &self.watched)
    }
}
