//! The statements that put one chunk into a shadow, so that it counts exactly once.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use crate::backfill::conditions::names;
use crate::backfill::error::{RunError, RunResult};
use crate::backfill::ledger::{ChunkRecord, Event, Ledger, Part};
use crate::backfill::model::{Columns, Merge, Strategy};
use crate::backfill::moment::Pin;
use crate::backfill::session::Session;
use crate::sql::Relation;
use crate::warehouse::{Connection, Fault, SqlResult, TableConfig};

pub struct ChunkWriter<'w> {
    pub ledger: &'w Ledger,
    pub shadow: Relation,
    pub stage: Relation,
    pub columns: &'w Columns,
    pub strategy: &'w Strategy,
    /// The moment at which the chunks read.
    pub pin: Option<&'w Pin>,
    /// Set if one query gives all the rows of the shadow, which has this config.
    pub whole: Option<TableConfig>,
    /// That query is to make it too.
    pub lacks_shadow: bool,
    /// The last chunk spent its time on computing its rows, and not on writing them, or the first will.
    pub was_slow: AtomicBool,
}

/// Writing a row twice takes about a microsecond, so beside this it does not count.
const SLOW_ROW: Duration = Duration::from_micros(10);

pub struct Chunk {
    pub part: Part,
    /// Its rows, in the order of the shadow's columns.
    pub select: String,
    /// The condition that picks them from the shadow, if they can be told from the others.
    pub rows_of: Option<String>,
}

/// Asked once a chunk's rows are computed. If it fails, they do not count.
type StillValid<'v> = Option<&'v dyn Fn(&mut Session) -> RunResult<()>>;

impl ChunkWriter<'_> {
    /// Returns how many rows the chunk had.
    pub fn write(
        &self,
        session: &mut Session,
        chunk: &Chunk,
        still_valid: StillValid,
    ) -> RunResult<u64> {
        let is_plain = *self.strategy == Strategy::Append && still_valid.is_none();
        if let Some(script) = session.engine.chunk_script().filter(|_| is_plain) {
            let insert = self.insert(session, &chunk.select);
            let rows = self.ledger.record_with(session, &script, (&insert, chunk.part));
            return rows.map_err(|error| self.columns.explain(error, &chunk.part.to_string()));
        }
        let is_atomic = session.commits_with_ledger();
        let (record, sent) = self.transaction(session, |session| {
            let record = match self.strategy {
                Strategy::Append => self.append(session, chunk, still_valid)?,
                Strategy::Merge(merge) => self.merge(session, merge, chunk, still_valid)?,
            };
            Ok((record, self.ledger.send(session, &[Event::Chunk(record)])?))
        })?;
        self.ledger.committed(sent);
        if *self.strategy != Strategy::Append && !is_atomic {
            self.ledger.flush(session)?;
            session.drop_table(&self.stage)?;
        }
        Ok(record.rows)
    }

    /// Runs `body` at the chunks' moment, and as one transaction where the engine has them.
    fn transaction<'s, T>(
        &self,
        session: &mut Session<'s>,
        body: impl FnMut(&mut Session<'s>) -> RunResult<T>,
    ) -> RunResult<T> {
        self.pin.unwrap_or(&Pin::default()).write(session, session.commits_with_ledger(), body)
    }

    /// Appends the first of `parts` in one transaction, for as long as the pace allows.
    pub fn append_several(
        &self,
        session: &mut Session,
        parts: &[Part],
        chunk_of: &dyn Fn(&mut Session, Part) -> RunResult<Chunk>,
    ) -> RunResult<Vec<(u64, Duration)>> {
        let (written, sent) = self.transaction(session, |session| {
            let (began, mut events, mut written) = (Instant::now(), Vec::new(), Vec::new());
            for part in parts {
                let (started, chunk) = (Instant::now(), chunk_of(session, *part)?);
                let record = self.append(session, &chunk, None)?;
                events.push(Event::Chunk(record));
                written.push((record.rows, started.elapsed()));
                if began.elapsed() >= session.env.pace.shared_commit {
                    break;
                }
            }
            Ok((written, self.ledger.send(session, &events)?))
        })?;
        self.ledger.committed(sent);
        Ok(written)
    }

    fn append(
        &self,
        session: &mut Session,
        chunk: &Chunk,
        still_valid: StillValid,
    ) -> RunResult<ChunkRecord> {
        let (part, before) = (chunk.part, self.ledger.rows());
        // A run that has no work is not resumed.
        if chunk.rows_of.is_none()
            && !session.commits_with_ledger()
            && self.ledger.run()?.has_work()
        {
            self.ledger.record(session, &[Event::Writing { part, before }])?;
        }
        let started = Instant::now();
        let (written, took) = (self.add_rows(session, &chunk.select), started.elapsed());
        let written = written.map_err(|error| self.columns.explain(error, &part.to_string()))?;
        still_valid.map_or(Ok(()), |check| check(session))?;
        let rows = match (written, &chunk.rows_of) {
            (Some(rows), _) => rows,
            (None, Some(condition)) => session.count(&self.shadow, condition)?,
            (None, None) => session.count(&self.shadow, "true")?.saturating_sub(before),
        };
        let least = session.env.pace.slow_chunk.max(SLOW_ROW.mul_f64(rows as f64));
        self.was_slow.store(took > least, Ordering::Relaxed);
        Ok(ChunkRecord { part, rows, replaced: 0 })
    }

    /// In the way that is quickest. Returns their number, if the engine tells it.
    fn add_rows(&self, session: &mut Session, select: &str) -> SqlResult<Option<u64>> {
        let engine = session.engine;
        if let Some(config) = self.whole.as_ref().filter(|_| self.lacks_shadow) {
            return engine.create_filled(session, &self.shadow, select, config);
        }
        if let Some(config) = &self.whole
            && let Some(rows) = engine.fill_empty(session, &self.shadow, select, config)?
        {
            return Ok(Some(rows));
        }
        if self.was_slow.load(Ordering::Relaxed)
            && let Some((gather, rows)) = engine.gather_in_parallel(session, select)?
        {
            return session.execute(&format!("{gather};\n{}", self.insert(session, &rows)));
        }
        session.execute(&self.insert(session, select))
    }

    fn merge(
        &self,
        session: &mut Session,
        merge: &Merge,
        chunk: &Chunk,
        still_valid: StillValid,
    ) -> RunResult<ChunkRecord> {
        let (engine, part) = (session.engine, chunk.part);
        let rows = engine.create_as(session, &self.stage, &chunk.select);
        let rows = rows.map_err(|error| self.columns.explain(error, &part.to_string()))?;
        let rows = rows.map_or_else(|| session.count(&self.stage, "true"), Ok)?;
        let (shadow, stage) = (session.name(&self.shadow), session.name(&self.stage));
        let matches = match merge.updates {
            true => merge.matched(engine, &shadow, &stage),
            false => merge.deleted(engine, &self.shadow, &stage),
        };
        // The stage stays if this fails, so halving must not take the chunk over.
        let is_atomic = session.commits_with_ledger();
        let for_good = |failure: RunError| match failure.fault {
            Some(Fault::TooBig) if !is_atomic => RunError { fault: None, ..failure },
            _ => failure,
        };
        let record =
            ChunkRecord { part, rows, replaced: session.count_from(&matches).map_err(for_good)? };
        still_valid.map_or(Ok(()), |check| check(session))?;
        if is_atomic {
            self.apply_stage(session, merge, record, None)?;
            session.drop_table(&self.stage)?;
        } else {
            self.ledger.record(session, &[Event::Staged(record)])?;
            session
                .uninterrupted(|session| self.apply_stage(session, merge, record, None))
                .map_err(for_good)?;
        }
        Ok(record)
    }

    /// Moves the stage's rows into the shadow. After a crash, `before` is what the ledger says of its last statement.
    pub fn apply_stage(
        &self,
        session: &mut Session,
        merge: &Merge,
        record: ChunkRecord,
        before: Option<u64>,
    ) -> RunResult<()> {
        let (engine, stage) = (session.engine, session.name(&self.stage));
        let deletes = !merge.updates && record.replaced > 0;
        match before {
            Some(before) if session.count(&self.shadow, "true")? != before => return Ok(()),
            Some(_) => {}
            None => {
                if deletes {
                    session.execute(&format!(
                        "delete from {}",
                        merge.deleted(engine, &self.shadow, &stage)
                    ))?;
                }
                if !session.commits_with_ledger() {
                    let before = self.ledger.rows().saturating_sub(if deletes {
                        record.replaced
                    } else {
                        0
                    });
                    self.ledger.record(session, &[Event::Writing { part: record.part, before }])?;
                }
            }
        }
        let statement = match merge.updates && record.replaced > 0 {
            true => {
                merge.statement(engine, &session.name(&self.shadow), &stage, &self.columns.stored)
            }
            false => self.insert(
                session,
                &format!("select {} from {stage}", names(engine, &self.columns.stored)),
            ),
        };
        Ok(session.execute(&statement).map(drop)?)
    }

    pub fn insert(&self, session: &Session, select: &str) -> String {
        format!(
            "insert into {} ({}) {select}",
            session.name(&self.shadow),
            names(session.engine, &self.columns.stored)
        )
    }
}
