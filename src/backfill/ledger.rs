//! The append-only table in which runs are recorded, one to a schema.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use super::history::{Entry, Event, History, Run};
use super::session::Session;
use super::site::Outcome;
use crate::error::Error;
use crate::sql::{Relation, literal};
use crate::sync::lock;
use crate::warehouse::{Connection, Fault, SqlError, SqlResult};

pub(super) const NAME: &str = "backstitch_ledger";
const FORMAT: i64 = 1;
/// Only `bigint` and `varchar`, and a `time` in epoch seconds, as Treasure Data wants.
const COLUMNS: &str = r#"format bigint, table_name varchar, run bigint, seq bigint, event varchar, detail varchar, "time" bigint"#;

/// Reads the history of the table `only`, or of every table in the ledger, by their stored names.
pub(super) fn read(
    session: &mut Session,
    beside: &Relation,
    only: Option<&str>,
) -> Outcome<BTreeMap<String, History>> {
    let ledger = beside.sibling(NAME);
    let filter = only.map_or("true".into(), |name| format!("table_name = {}", literal(name)));
    // The chunks of runs that are over would only make this slower with every run.
    let rows = session.query(&format!(
        "select distinct table_name, seq, run, format, {now} - \"time\", detail from ( \
         select *, max(run) over (partition by table_name) as latest from {ledger} where {filter}) as entries \
         where run = latest or event not in ('chunk', 'staged', 'alive') order by 1, 2, 6",
        now = session.engine.epoch_now(),
        ledger = ledger.sql(),
    ))?;
    let mut histories = BTreeMap::<String, History>::new();
    let mut previous = None;
    for row in rows.texts() {
        let number = |at: usize| row[at].parse::<i64>().unwrap_or(0);
        let event = serde_json::from_str(&row[5]).ok().filter(|_| number(3) == FORMAT).ok_or_else(
            || {
                Error::failed(format!(
                    "row {} for {} in {ledger} is not in a format that this version reads",
                    row[1], row[0]
                ))
                .hint("upgrade Backstitch")
            },
        )?;
        // A batch whose reply was lost may have been written twice.
        if previous.replace((row[0].clone(), number(1), row[5].clone())) != previous {
            let entry = Entry { seq: number(1), run: number(2), age_seconds: number(4), event };
            histories.entry(row[0].clone()).or_default().apply(entry);
        }
    }
    Ok(histories)
}

pub(super) fn create(session: &mut Session, beside: &Relation) -> SqlResult<()> {
    let (dialect, ledger) = (session.site.dialect(), beside.sibling(NAME));
    let create = |session: &mut Session| {
        dialect.create_schema(session, beside)?;
        session.execute(&format!("create table if not exists {} ({COLUMNS})", ledger.sql()))
    };
    match create(session) {
        // A run on another table may have been making them at the same moment.
        Err(error) if error.fault == Fault::User => create(session),
        made => made,
    }
    .map(drop)
}

/// The writing end, shared by the threads of the run that holds the table.
pub(super) struct Ledger {
    table: Relation,
    name: String,
    state: Mutex<State>,
    claim: Mutex<Option<Vouched>>,
}

struct State {
    history: History,
    next_seq: i64,
    /// Recorded but not yet written, as rows of `values`.
    waiting: Vec<(i64, String)>,
}

#[derive(Clone, Copy)]
struct Vouched {
    seq: i64,
    trust: Duration,
    at: Option<Instant>,
}

/// Rows sent inside a transaction, which count once it has committed.
#[must_use]
pub(super) struct Sent(Vec<Entry>);

impl Ledger {
    pub fn new(live: &Relation, name: String, history: History) -> Self {
        let state = State { next_seq: history.last_seq + 1, history, waiting: Vec::new() };
        Ledger {
            table: live.sibling(NAME),
            name,
            state: Mutex::new(state),
            claim: Mutex::new(None),
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    pub fn history(&self) -> History {
        self.state().history.clone()
    }

    /// The latest run, as this process has recorded it.
    pub fn run(&self) -> Outcome<Run> {
        Ok(self
            .state()
            .history
            .runs
            .last()
            .cloned()
            .ok_or_else(|| Error::failed("the ledger holds no run"))?)
    }

    fn entries(&self, events: &[Event]) -> Vec<Entry> {
        let mut state = self.state();
        let mut run = state.history.next_number() - 1;
        let entry = |event: &Event| {
            run += i64::from(matches!(event, Event::Started(_)));
            state.next_seq += 1;
            Entry { seq: state.next_seq - 1, run, age_seconds: 0, event: event.clone() }
        };
        events.iter().map(entry).collect()
    }

    fn row(&self, session: &Session, entry: &Entry) -> String {
        let detail = serde_json::to_value(&entry.event).unwrap_or_default();
        let [name, event, detail] =
            [&self.name, detail["event"].as_str().unwrap_or_default(), &detail.to_string()]
                .map(literal);
        format!(
            "({FORMAT}, {name}, {}, {}, {event}, {detail}, {})",
            entry.run,
            entry.seq,
            session.engine.epoch_now()
        )
    }

    fn insert(&self, session: &mut Session, rows: &[String]) -> SqlResult<()> {
        session
            .execute(&format!("insert into {} values {}", self.table.sql(), rows.join(", ")))
            .map(drop)
    }

    /// Writes events now.
    pub fn record(&self, session: &mut Session, events: &[Event]) -> SqlResult<()> {
        self.defer(session, events);
        self.flush(session)
    }

    /// Writes events with the open transaction. An engine without transactions takes about as long
    /// for a ledger row as for a chunk, so there they wait for the next `record` or `flush`.
    pub fn send(&self, session: &mut Session, events: &[Event]) -> SqlResult<Sent> {
        if !session.has_transactions() {
            self.defer(session, events);
            return Ok(Sent(Vec::new()));
        }
        let entries = self.entries(events);
        self.insert(
            session,
            &entries.iter().map(|entry| self.row(session, entry)).collect::<Vec<_>>(),
        )?;
        Ok(Sent(entries))
    }

    pub fn committed(&self, Sent(entries): Sent) {
        let mut state = self.state();
        entries.into_iter().for_each(|entry| state.history.apply(entry));
    }

    /// Leaves events for the next `record` or `flush` to write.
    pub fn defer(&self, session: &Session, events: &[Event]) {
        for entry in self.entries(events) {
            let row = self.row(session, &entry);
            let mut state = self.state();
            state.waiting.push((entry.seq, row));
            state.history.apply(entry);
        }
    }

    /// Rows wait until they are known to be written; reading ignores a second copy.
    pub fn flush(&self, session: &mut Session) -> SqlResult<()> {
        let waiting = self.state().waiting.clone();
        // Trino limits a statement's length.
        for batch in waiting.chunks(1000) {
            self.insert(session, &batch.iter().map(|(_, row)| row.clone()).collect::<Vec<_>>())?;
            self.state().waiting.retain(|row| !batch.contains(row));
        }
        Ok(())
    }

    fn rows_after(
        &self,
        connection: &mut dyn Connection,
        seq: i64,
        condition: &str,
    ) -> SqlResult<bool> {
        let (table, name) = (self.table.sql(), literal(&self.name));
        let rows = connection.query(&format!("select 1 from {table} where table_name = {name} and seq > {seq} and {condition} limit 1"))?;
        Ok(!rows.rows.is_empty())
    }

    pub fn check_unchanged(&self, connection: &mut dyn Connection) -> SqlResult<()> {
        let last = self.state().next_seq - 1;
        match self.rows_after(connection, last, "true")? {
            true => {
                Err(SqlError::new(Fault::Lost, "another run has worked on this table meanwhile"))
            }
            false => Ok(()),
        }
    }

    /// From now on, writes need the claim at `seq` to be the latest.
    pub fn hold_claim(&self, seq: i64, trust: Duration) {
        *lock(&self.claim) = Some(Vouched { seq, trust, at: None });
    }

    /// A run that takes over waits out `trust` before it writes, so a look that recent still holds.
    pub fn check_claim(&self, connection: &mut dyn Connection) -> SqlResult<()> {
        let mut claim = lock(&self.claim);
        let Some(claim) =
            claim.as_mut().filter(|claim| claim.at.is_none_or(|at| at.elapsed() >= claim.trust))
        else {
            return Ok(());
        };
        let asked = Instant::now();
        if self.rows_after(connection, claim.seq, "event = 'claimed'")? {
            return Err(SqlError::new(Fault::User, "another run has taken this table over"));
        }
        claim.at = Some(asked);
        Ok(())
    }
}
