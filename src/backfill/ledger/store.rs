//! Reading and writing the ledger's rows.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use super::event::{ChunkRecord, Event, Part};
use super::state::{Entry, History, Run};
use super::{FORMAT, migrate, pieces};
use crate::backfill::error::{RunError, RunResult};
use crate::backfill::session::{Asked, Fence, Session};
use crate::error::Error;
use crate::sql::Relation;
use crate::sync::lock;
use crate::warehouse::{ChunkScript, Connection, Dialect, Engine, Fault, SqlError, SqlResult};

/// Trino and Athena limit a statement's length.
const MOST_BYTES_AT_ONCE: usize = 200_000;

/// Sets apart the rows of one event while they wait. JSON never holds it.
const BETWEEN_PIECES: &str = "\0";

/// How the names of scratch tables start. Eight characters follow, which name their set.
pub const SCRATCH_PREFIX: &str = "backstitch_doctor_";

/// The ledger in the schema of `beside`. A set of scratch tables has its own, which is dropped with it.
pub fn relation(dialect: &dyn Dialect, beside: &Relation) -> Relation {
    let name = beside.name.to_lowercase();
    let set = name.get(..SCRATCH_PREFIX.len() + 8).filter(|set| set.starts_with(SCRATCH_PREFIX));
    beside.sibling(dialect.stored_name(&format!("{}_ledger", set.unwrap_or("backstitch"))))
}

/// Reads the history of the table `only`, or of every table in the ledger, by their stored names.
pub(super) fn read(
    session: &mut Session,
    beside: &Relation,
    only: Option<&str>,
) -> RunResult<BTreeMap<String, History>> {
    let engine = session.engine;
    let ledger = relation(engine, beside);
    let filter =
        only.map_or("true".into(), |name| format!("table_name = {}", engine.literal(name)));
    // The chunks of runs that are over would only make this slower with every run.
    let rows = session.query(&format!(
        "select table_name, seq, run, format, {now} - {time}, detail from ( \
         select *, max(run) over (partition by table_name) as latest from {name} where {filter}) as entries \
         where run = latest or event not in ('chunk', 'staged', 'writing', 'watched', 'digested', 'alive')",
        now = engine.epoch_now(),
        time = engine.quote("time"),
        name = engine.relation_sql(&ledger),
    ));
    let rows = rows.map_err(|error| explain(session, beside, error))?;
    let mut loading = BTreeMap::<String, migrate::Loading>::new();
    let mut rows: Vec<Vec<String>> = rows.texts().collect();
    rows.sort_by_cached_key(|row| (row[0].clone(), row[1].parse::<i64>().ok(), row[5].clone()));
    // A batch whose reply was lost may have been written twice.
    rows.dedup_by(|a, b| (&a[0], &a[1], &a[5]) == (&b[0], &b[1], &b[5]));
    pieces::join(&mut rows);
    for row in rows {
        let number = |at: usize| row[at].parse::<i64>().ok();
        let mut load = || {
            let (seq, run, format) = (number(1)?, number(2)?, number(3)?);
            let stored = migrate::Row { format, seq, run, age_seconds: number(4).unwrap_or(0) };
            loading.entry(row[0].clone()).or_default().add(stored, &row[5])
        };
        load().ok_or_else(|| {
            Error::failed(format!(
                "row {} for {} in {ledger} is not in a format that this version reads",
                row[1], row[0]
            ))
            .hint("upgrade Backstitch")
        })?;
    }
    Ok(loading.into_iter().map(|(name, loading)| (name, loading.finish())).collect())
}

/// Refuses a role that could not write to the ledger.
pub(super) fn require_grant(session: &mut Session, beside: &Relation) -> RunResult<()> {
    let ledger = relation(session.engine, beside);
    let grant = session.engine.ledger_grant(session, &ledger)?;
    grant.map_or(Ok(()), |grant| Err(lacks(&ledger, &grant)))
}

/// Makes the ledger, and its schema unless that is known to be there.
pub(super) fn create(session: &mut Session, beside: &Relation, has_schema: bool) -> RunResult<()> {
    let engine = session.engine;
    let ledger = relation(engine, beside);
    // Only integers and text, and a `time` in epoch seconds, as Treasure Data wants.
    let (integer, text, time) = (engine.integer_type(), engine.text_type(), engine.quote("time"));
    let columns = format!(
        "format {integer}, table_name {text}, run {integer}, seq {integer}, event {text}, detail {text}, {time} {integer}"
    );
    let create = |session: &mut Session| {
        if !has_schema {
            engine.create_schema(session, beside)?;
        }
        engine.create_ledger(session, &ledger, &columns)
    };
    match create(session) {
        // A run on another table may have been making them at the same moment.
        Err(error) if error.fault == Fault::User => create(session),
        made => made,
    }
    .map_err(|error| explain(session, beside, error))
}

/// Where each insert leaves a file, every run would make the next one slower. A failure costs only that.
pub fn compact(session: &mut Session, beside: &Relation) {
    let ledger = relation(session.engine, beside);
    if let Err(error) = session.engine.compact(session, &ledger) {
        session.env.info(&format!("The files of {ledger} could not be joined: {}", error.message));
    }
}

/// Names the grant that this role lacks, if that is why a statement on the ledger beside a table failed.
pub fn explain(session: &mut Session, beside: &Relation, error: SqlError) -> RunError {
    let ledger = &relation(session.engine, beside);
    let grant = (error.fault == Fault::User).then(|| session.engine.ledger_grant(session, ledger));
    match grant {
        Some(Ok(Some(grant))) => lacks(ledger, &grant),
        _ => error.into(),
    }
}

fn lacks(ledger: &Relation, grant: &str) -> RunError {
    Error::failed(format!("this role may not use {ledger}, where runs are recorded"))
        .hint(format!("have its owner run: {grant}"))
        .into()
}

/// The writing end, shared by the threads of the run that holds the table.
pub struct Ledger {
    engine: &'static dyn Engine,
    /// As SQL.
    table: String,
    name: String,
    state: Mutex<LedgerState>,
    claim: Mutex<Option<Verified>>,
}

struct LedgerState {
    history: History,
    next_seq: i64,
    /// Recorded but not yet written, as lists of values.
    waiting: Vec<(i64, String)>,
}

#[derive(Clone, Copy)]
struct Verified {
    seq: i64,
    trust: Duration,
    at: Asked,
}

/// Rows sent inside a transaction, which count once it has committed.
#[must_use]
#[derive(Default)]
pub struct Sent(Vec<Entry>);

impl Ledger {
    pub fn new(engine: &'static dyn Engine, live: &Relation, history: History) -> Self {
        let state = LedgerState { next_seq: history.last_seq + 1, history, waiting: Vec::new() };
        Ledger {
            engine,
            table: engine.relation_sql(&relation(engine, live)),
            name: engine.literal(&engine.name_key(&live.name)),
            state: Mutex::new(state),
            claim: Mutex::new(None),
        }
    }

    fn state(&self) -> MutexGuard<'_, LedgerState> {
        lock(&self.state)
    }

    pub fn history(&self) -> History {
        self.state().history.clone()
    }

    /// The latest run, as this process has recorded it.
    pub fn run(&self) -> RunResult<Run> {
        let run = self.state().history.runs.last().cloned();
        Ok(run.ok_or_else(|| Error::failed("the ledger holds no run"))?)
    }

    /// How many rows the latest run's shadow should have.
    pub fn rows(&self) -> u64 {
        self.state().history.runs.last().map_or(0, |run| run.shadow.rows)
    }

    fn entries(&self, events: &[Event]) -> Vec<Entry> {
        let mut state = self.state();
        let mut run = state.history.next_number() - 1;
        let entry = |event: Event| {
            run += i64::from(matches!(event, Event::Started(_)));
            state.next_seq += 1;
            Entry { seq: state.next_seq - 1, run, age_seconds: 0, event }
        };
        let dated = events.iter().flat_map(|event| {
            let ends = matches!(event, Event::Finished | Event::Aborted);
            let end = ends.then(|| Event::Ended { at: jiff::Timestamp::now() });
            end.into_iter().chain([event.clone()])
        });
        dated.map(entry).collect()
    }

    fn row(&self, entry: &Entry) -> String {
        self.row_with(entry, |detail| self.engine.literal(detail))
    }

    /// `spell` gives the SQL for the event's JSON.
    fn row_with(
        &self,
        Entry { run, seq, event, .. }: &Entry,
        spell: impl Fn(&str) -> String,
    ) -> String {
        let detail = serde_json::to_value(event).unwrap_or_default();
        let event = self.engine.literal(detail["event"].as_str().unwrap_or_default());
        let row = |detail: &String| {
            format!("{FORMAT}, {}, {run}, {seq}, {event}, {}", self.name, spell(detail))
        };
        let pieces = pieces::split(&detail.to_string(), self.engine.longest_text());
        pieces.iter().map(row).collect::<Vec<_>>().join(BETWEEN_PIECES)
    }

    fn insert<'r>(
        &self,
        session: &mut Session,
        rows: impl Iterator<Item = &'r String>,
    ) -> SqlResult<()> {
        let rows: Vec<&str> = rows.flat_map(|row| row.split(BETWEEN_PIECES)).collect();
        session
            .execute(&format!("insert into {} {}", self.table, self.engine.timed_rows(&rows)))
            .map(drop)
    }

    /// Writes events now.
    pub fn record(&self, session: &mut Session, events: &[Event]) -> SqlResult<()> {
        self.defer(events);
        self.flush(session)
    }

    /// Records events that need only be written ahead of those that follow, which may save a statement.
    pub fn note(&self, session: &mut Session, events: &[Event]) -> SqlResult<()> {
        self.defer(events);
        if session.commits_with_ledger() { self.flush(session) } else { Ok(()) }
    }

    /// Writes events with the open transaction. An engine without transactions takes about as long
    /// for a ledger row as for a chunk, so there they wait for the next `record` or `flush`.
    pub fn send(&self, session: &mut Session, events: &[Event]) -> SqlResult<Sent> {
        if !session.commits_with_ledger() || events.is_empty() {
            self.defer(events);
            return Ok(Sent::default());
        }
        let entries = self.entries(events);
        let rows: Vec<String> = entries.iter().map(|entry| self.row(entry)).collect();
        self.insert(session, rows.iter())?;
        Ok(Sent(entries))
    }

    /// As `send` inside a transaction, for several tables, with one statement for each schema.
    pub fn send_together(
        session: &mut Session,
        writes: &[(&Arc<Ledger>, Vec<Event>)],
    ) -> SqlResult<Vec<Sent>> {
        let mut by_schema = BTreeMap::<&str, (&Ledger, Vec<String>)>::new();
        let mut sent = Vec::new();
        for (ledger, events) in writes {
            let entries = ledger.entries(events);
            let (_, rows) = by_schema.entry(&ledger.table).or_insert((ledger, Vec::new()));
            rows.extend(entries.iter().map(|entry| ledger.row(entry)));
            sent.push(Sent(entries));
        }
        for (ledger, rows) in by_schema.values() {
            ledger.insert(session, rows.iter())?;
        }
        Ok(sent)
    }

    /// Commits `insert`, which writes the chunk `part`, with its ledger row in one script. Returns its rows.
    pub fn record_with(
        &self,
        session: &mut Session,
        script: &ChunkScript,
        (insert, part): (&str, Part),
    ) -> SqlResult<u64> {
        const UNKNOWN: u64 = u64::MAX;
        self.flush(session)?;
        let chunk = |rows| Event::Chunk(ChunkRecord { part, rows, replaced: 0 });
        let entry = self.entries(&[chunk(UNKNOWN)]).remove(0);
        let row = self.row_with(&entry, |detail| {
            let parts = detail
                .split(&UNKNOWN.to_string())
                .map(|text| self.engine.literal(text))
                .collect::<Vec<_>>();
            format!("concat({})", parts.join(&format!(", {}, ", script.row_count)))
        });
        let record = format!("insert into {} {}", self.table, self.engine.timed_rows(&[&row]));
        session.meter(insert)?;
        let rows = session.execute(&(script.of)(insert, &record))?;
        let rows = rows.ok_or_else(|| SqlError::new(Fault::Lost, "the script gave no count"))?;
        self.committed(Sent(vec![Entry { event: chunk(rows), ..entry }]));
        Ok(rows)
    }

    pub fn committed(&self, Sent(entries): Sent) {
        let mut state = self.state();
        entries.into_iter().for_each(|entry| state.history.apply(entry));
    }

    /// Leaves events for the next `record` or `flush` to write.
    pub fn defer(&self, events: &[Event]) {
        for entry in self.entries(events) {
            let row = self.row(&entry);
            let mut state = self.state();
            state.waiting.push((entry.seq, row));
            state.history.apply(entry);
        }
    }

    /// Rows wait until they are known to be written; reading ignores a second copy.
    pub fn flush(&self, session: &mut Session) -> SqlResult<()> {
        let mut waiting = self.state().waiting.clone();
        while !waiting.is_empty() {
            let mut bytes = 0;
            let fits = |(_, row): &&(i64, String)| {
                bytes += row.len();
                bytes <= MOST_BYTES_AT_ONCE
            };
            let count = waiting.iter().take_while(fits).count().max(1);
            let batch: BTreeMap<i64, String> = waiting.drain(..count).collect();
            self.insert(session, batch.values())?;
            self.state().waiting.retain(|(seq, _)| !batch.contains_key(seq));
        }
        Ok(())
    }

    fn rows_after(&self, seq: i64) -> String {
        format!("table_name = {} and seq > {seq}", self.name)
    }

    /// From now on, writes need the claim at `seq` to be the latest, as it was `at` the last look.
    pub fn hold_claim(&self, (seq, at): (i64, Asked), trust: Duration) {
        *lock(&self.claim) = Some(Verified { seq, trust, at });
    }
}

impl Fence for Ledger {
    /// A run that takes over waits out `trust` before it writes, so a look that recent still holds.
    fn takeover_check(&self) -> Option<(&str, String)> {
        let is_due = |claim: &Verified| claim.at.elapsed() >= claim.trust;
        let claim = lock(&self.claim).filter(is_due)?;
        Some((&self.table, format!("{} and event = 'claimed'", self.rows_after(claim.seq))))
    }

    fn mark_verified(&self, asked: Asked) {
        if let Some(claim) = lock(&self.claim).as_mut() {
            claim.at = claim.at.max(asked);
        }
    }

    fn check_unchanged(&self, connection: &mut dyn Connection) -> SqlResult<()> {
        let state = self.state();
        let first_unwritten =
            state.waiting.iter().map(|(seq, _)| *seq).min().unwrap_or(state.next_seq);
        drop(state);
        let newer = self.rows_after(first_unwritten - 1);
        let query = format!("select 1 from {} where {newer} limit 1", self.table);
        match !connection.query(&query)?.rows.is_empty() {
            true => {
                Err(SqlError::new(Fault::Lost, "another run has worked on this table meanwhile"))
            }
            false => Ok(()),
        }
    }
}
