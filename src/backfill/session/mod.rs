//! A connection as a run uses it: interruptible, retrying transient errors, and fenced off once its run loses the table.

mod batches;
mod rehearsal;

use std::collections::{BTreeMap, HashMap};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use self::batches::Batches;
use super::conditions::any;
use super::env::Env;
use super::error::{RunError, RunResult};
use crate::error::{Error, Result};
use crate::sql::{Relation, scan};
use crate::sync::lock;
use crate::warehouse::{
    Canceller, Column, Commit, Connection, Engine, Exclusion, Fault, Rows, SqlError, SqlResult,
    batch,
};

pub(super) const LONGEST_RETRY_WAIT: Duration = Duration::from_secs(30);

/// Tells a session whether its run still holds a table.
pub(super) trait Fence: Send + Sync {
    /// Asked before each write. If the last look at the claim is stale: the ledger, and a condition
    /// on its rows that would show a takeover.
    fn takeover_check(&self) -> Option<(&str, String)>;
    /// A look that began at `asked` has found no such row.
    fn mark_verified(&self, asked: Asked);
    /// Asked after the database was out of our hands.
    fn check_unchanged(&self, connection: &mut dyn Connection) -> SqlResult<()>;
}

/// When a look at a claim began, by two clocks: one stands still while the machine sleeps, and the other can be set back.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Asked(Instant, SystemTime);

impl Asked {
    pub fn now() -> Self {
        Asked(Instant::now(), SystemTime::now())
    }

    pub fn elapsed(self) -> Duration {
        self.0.elapsed().max(self.1.elapsed().unwrap_or_default())
    }
}

/// The answers to the queries of one planning, which writes nothing and asks much twice.
pub(super) type QueryCache = Arc<Mutex<HashMap<String, Rows>>>;

pub(super) struct Session<'a> {
    pub env: &'a Env<'a>,
    pub engine: &'static dyn Engine,
    connection: Box<dyn Connection>,
    /// Looks for takeovers during a transaction, whose snapshot would hide them.
    lookout: Option<Box<dyn Connection>>,
    /// Names this run to the engine and in claims.
    pub holder: String,
    /// One for each table that this session may write.
    pub fences: Vec<Arc<dyn Fence>>,
    /// While it is set, a query is sent only once.
    pub answers: Option<QueryCache>,
    batches: Batches,
    /// When any session of this command last began a statement.
    last_sent: Arc<Mutex<Instant>>,
    pub has_run_hooks: bool,
    header: Option<String>,
    /// Its next statement must go to a new connection.
    is_outdated: bool,
    in_transaction: bool,
    ignores_interrupt: bool,
}

impl<'a> Session<'a> {
    pub fn open(env: &'a Env<'a>) -> Result<Self> {
        let (engine, connection) = (env.warehouse.engine()?, (env.connect)()?);
        Ok(Session {
            env,
            engine,
            connection,
            lookout: None,
            holder: String::new(),
            fences: Vec::new(),
            answers: None,
            batches: Batches::default(),
            last_sent: Arc::new(Mutex::new(Instant::now())),
            has_run_hooks: false,
            header: None,
            is_outdated: false,
            in_transaction: false,
            ignores_interrupt: false,
        })
    }

    /// One more session of the same command.
    pub fn another(&self) -> RunResult<Self> {
        let mut session =
            Session::open(self.env).map_err(|error| RunError::new(error, Some(Fault::Lost)))?;
        session.tag(&self.holder);
        (session.answers, session.last_sent) = (self.answers.clone(), self.last_sent.clone());
        Ok(session)
    }

    /// From now on, each query goes to the engine.
    pub fn forget_answers(&mut self) {
        (self.answers, self.batches) = Default::default();
    }

    /// How long ago any session of this command began a statement.
    pub fn quiet_for(&self) -> Duration {
        lock(&self.last_sent).elapsed()
    }

    /// Makes sure that its next statement sees all that other sessions have committed by then.
    pub fn renew(&mut self) {
        self.is_outdated = !self.engine.shows_commits_at_once();
    }

    /// Whether a write and its ledger row commit together.
    pub fn commits_with_ledger(&self) -> bool {
        self.engine.commit() == Commit::WithLedger
    }

    pub fn name(&self, table: &Relation) -> String {
        self.engine.relation_sql(table)
    }

    pub fn columns(&mut self, relation: &Relation) -> SqlResult<Vec<Column>> {
        self.engine.columns(self, relation)
    }

    pub fn describe(&mut self, query: &str) -> SqlResult<Vec<Column>> {
        self.engine.describe(self, query)
    }

    /// Gets ahead what a plan will ask about `tables`. If that is refused, each is asked in its turn.
    pub fn survey(&mut self, tables: &[Relation]) -> SqlResult<()> {
        let Some(answers) = self.answers.clone() else { return Ok(()) };
        match self.engine.survey(self, tables) {
            Ok(found) => lock(&answers).extend(found),
            Err(error) if matches!(error.fault, Fault::User | Fault::TooBig) => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// A query whose answer is never remembered, as it is large or must be fresh.
    pub fn query_anew(&mut self, sql: &str) -> SqlResult<Rows> {
        if self.batches.only_notes(sql, self.answers.is_some()) {
            return Ok(Rows::default());
        }
        if let Some(queries) = self.batches.take_with(sql) {
            let answers = batch::answers(queries, |statement| self.send_query(statement))?;
            self.batches.fetched.extend(answers);
        }
        self.batches.fetched.get(sql).cloned().unwrap_or_else(|| self.send_query(sql))
    }

    fn send_query(&mut self, sql: &str) -> SqlResult<Rows> {
        self.meter(sql)?;
        self.send(|connection, _| connection.query(sql))
    }

    /// Counts what `statement` would read against `--max-bytes`, and fails if that passes it.
    pub fn meter(&mut self, statement: &str) -> SqlResult<()> {
        match self.env.scan_limit.get().filter(|_| !self.ignores_interrupt) {
            Some(limit) => limit.spend(self, statement),
            None => Ok(()),
        }
    }

    /// The one value of a query, unless it is NULL.
    pub fn value(&mut self, query: &str) -> SqlResult<Option<String>> {
        Ok(self.query(query)?.scalar().map(str::to_owned))
    }

    /// The number of rows in `from`, which is all that follows that word.
    pub fn count_from(&mut self, from: &str) -> RunResult<u64> {
        Ok(read_count(self.value(&format!("select count(*) from {from}"))?.as_deref())?)
    }

    pub fn count(&mut self, table: &Relation, condition: &str) -> RunResult<u64> {
        self.count_from(&format!("{} where {condition}", self.name(table)))
    }

    /// Sends no `delete` unless there is something to delete, as some catalogs have none.
    pub fn delete_any(&mut self, table: &Relation, condition: &str) -> RunResult<u64> {
        let rows = self.count(table, condition)?;
        if rows > 0 {
            self.execute(&format!("delete from {} where {condition}", self.name(table)))?;
        }
        Ok(rows)
    }

    /// Makes `table` from `query`, and returns how many rows it has.
    pub fn create_as(&mut self, table: &Relation, query: &str) -> RunResult<u64> {
        let rows = self.engine.create_as(self, table, query)?;
        rows.map_or_else(|| self.count(table, "true"), Ok)
    }

    pub fn drop_table(&mut self, table: &Relation) -> SqlResult<()> {
        self.engine.drop_table(self, table)
    }

    pub fn rename(&mut self, from: &Relation, to: &Relation) -> SqlResult<()> {
        self.engine.rename_table(self, from, to)
    }

    /// Runs a model's `sql_header`, unless this session just has.
    pub fn use_header(&mut self, header: Option<&str>) -> SqlResult<()> {
        if let Some(header) = header.filter(|header| self.header.as_deref() != Some(header)) {
            if !self.engine.takes_sql_header() && !scan::statements(header).is_empty() {
                let engine = self.engine.name();
                let reason = format!(
                    "{engine} forgets a `sql_header` between statements, so this model needs --via-dbt"
                );
                return Err(SqlError::new(Fault::User, reason));
            }
            self.engine.run_header(self, header)?;
            self.header = Some(header.to_owned());
        }
        Ok(())
    }

    pub fn has_header(&self) -> bool {
        self.header.is_some()
    }

    /// Runs `body`, as one transaction if `is_possible`, and again if that meets a transient error.
    pub fn transaction_if<T>(
        &mut self,
        is_possible: bool,
        begin: &str,
        mut body: impl FnMut(&mut Self) -> RunResult<T>,
    ) -> RunResult<T> {
        if !is_possible || self.in_transaction {
            return body(self);
        }
        let mut tries = 0;
        loop {
            self.execute(begin)?;
            self.in_transaction = true;
            let header = self.header.clone();
            let result = body(self).and_then(|value| Ok(self.execute("commit").map(|_| value)?));
            if result.is_err() {
                // This fails only when the transaction is over already.
                let _ = self.connection.execute("rollback");
                // It may have undone a header, which must then be sent again.
                if self.header != header {
                    self.header = Some(String::new());
                }
            }
            self.in_transaction = false;
            match result {
                Err(failure) if failure.is(Fault::Transient) && tries < self.env.pace.retries => {
                    self.wait_to_retry(tries, &failure.error.message)?;
                    tries += 1;
                }
                result => return result,
            }
        }
    }

    /// Runs something that must not be left half done by Ctrl-C.
    pub fn uninterrupted<T>(&mut self, body: impl FnOnce(&mut Self) -> T) -> T {
        let before = std::mem::replace(&mut self.ignores_interrupt, true);
        let result = body(self);
        self.ignores_interrupt = before;
        result
    }

    /// Cancels `body` once `limit` has passed, and then fails as if the engine had set that limit.
    pub fn within<T>(
        &mut self,
        limit: Duration,
        body: impl FnOnce(&mut Self) -> RunResult<T>,
    ) -> RunResult<T> {
        let (cancel, (working, ended)) = (self.connection.canceller(), channel::<()>());
        std::thread::scope(|scope| {
            let watch = scope.spawn(move || {
                let is_late = ended.recv_timeout(limit) == Err(RecvTimeoutError::Timeout);
                is_late.then(|| cancel()).is_some()
            });
            let result = body(self);
            drop(working);
            match (result, watch.join().unwrap_or(false)) {
                (Err(failure), true) if failure.is(Fault::User) => {
                    let cause = Error::failed(format!("it ran for over {} s", limit.as_secs()));
                    Err(RunError::new(cause, Some(Fault::TooBig)))
                }
                (result, _) => result,
            }
        })
    }

    fn wait_to_retry(&self, tries: u32, cause: &str) -> SqlResult<()> {
        self.env.info(&format!("Trying again after: {}", cause.lines().next().unwrap_or_default()));
        self.env
            .back_off(tries, LONGEST_RETRY_WAIT)
            .map_err(|_| SqlError::new(Fault::Cancelled, "interrupted"))
    }

    fn reopen_if_due(&mut self) -> SqlResult<()> {
        // DuckDB's file is let go while dbt runs, and another run may have had it meanwhile.
        let was_lent =
            self.engine.exclusion() == Exclusion::FileLock && self.connection.is_closed();
        if self.in_transaction || !(was_lent || self.is_outdated) {
            return Ok(());
        }
        self.connection =
            (self.env.connect)().map_err(|error| SqlError::new(Fault::Lost, error.to_string()))?;
        self.connection.tag(&self.holder);
        self.is_outdated = false;
        for fence in self.fences.iter().filter(|_| was_lent) {
            fence.check_unchanged(self.connection.as_mut())?;
        }
        let header = self.header.take();
        self.use_header(header.as_deref())
    }

    fn look_out(&mut self) -> SqlResult<()> {
        if self.fences.iter().all(|fence| fence.takeover_check().is_none()) {
            return Ok(());
        }
        let lookout = self.lookout.take().map_or_else(&self.env.connect, Ok);
        let mut lookout = lookout.map_err(|error| SqlError::new(Fault::Lost, error.to_string()))?;
        check_claims(lookout.as_mut(), &self.fences).map(|()| self.lookout = Some(lookout))
    }

    fn send<T>(
        &mut self,
        statement: impl Fn(&mut dyn Connection, &[Arc<dyn Fence>]) -> SqlResult<T>,
    ) -> SqlResult<T> {
        self.reopen_if_due()?;
        let mut tries = 0;
        loop {
            *lock(&self.last_sent) = Instant::now();
            let cancel = self.connection.canceller();
            let mut run = || statement(self.connection.as_mut(), &self.fences);
            match if self.ignores_interrupt {
                run()
            } else {
                self.env.interrupt.around(cancel, run)
            } {
                Err(error)
                    if error.fault == Fault::Transient
                        && !self.in_transaction
                        && tries < self.env.pace.retries =>
                {
                    self.wait_to_retry(tries, &error.message)?;
                    tries += 1;
                }
                // Someone else's cancel is no Ctrl-C of ours.
                Err(error)
                    if error.fault == Fault::Cancelled && !self.env.interrupt.is_raised() =>
                {
                    return Err(SqlError { fault: Fault::User, ..error });
                }
                result => return result,
            }
        }
    }
}

/// One query for each ledger, however many tables a run holds, as a query can take seconds.
fn check_claims(connection: &mut dyn Connection, fences: &[Arc<dyn Fence>]) -> SqlResult<()> {
    let mut doubts = BTreeMap::<_, (Vec<_>, Vec<_>)>::new();
    for fence in fences {
        if let Some((ledger, condition)) = fence.takeover_check() {
            doubts.entry(ledger).or_default().extend([(condition, fence)]);
        }
    }
    for (ledger, (conditions, fences)) in doubts {
        let (asked, takeover) = (Asked::now(), any(conditions));
        let query = format!("select 1 from {ledger} where {takeover} limit 1");
        if !connection.query(&query)?.rows.is_empty() {
            return Err(SqlError::new(Fault::User, "another run has taken this table over"));
        }
        fences.iter().for_each(|fence| fence.mark_verified(asked));
    }
    Ok(())
}

/// A count that cannot be read must never pass for 0.
pub(super) fn read_count(text: Option<&str>) -> Result<u64> {
    text.and_then(|text| text.parse().ok()).ok_or_else(|| {
        Error::failed(format!("the engine gave `{}` for a count of rows", text.unwrap_or("NULL")))
    })
}

impl Connection for Session<'_> {
    fn is_between_transactions(&self) -> bool {
        !self.in_transaction
    }

    fn execute(&mut self, sql: &str) -> SqlResult<Option<u64>> {
        if self.batches.is_rehearsing {
            return Err(SqlError::new(Fault::User, "a rehearsal sends no write"));
        }
        self.batches = Batches::default();
        self.meter(sql)?;
        let is_in_a_snapshot = self.in_transaction && self.engine.exclusion() == Exclusion::Lease;
        if is_in_a_snapshot {
            self.look_out()?;
        }
        self.send(|connection, fences| {
            check_claims(connection, if is_in_a_snapshot { &[] } else { fences })?;
            connection.execute(sql)
        })
    }

    fn query(&mut self, sql: &str) -> SqlResult<Rows> {
        // A model's `sql_header` may change what a query means.
        let Some(answers) = self.answers.clone().filter(|_| !self.has_header()) else {
            return self.query_anew(sql);
        };
        if let Some(rows) = lock(&answers).get(sql) {
            return Ok(rows.clone());
        }
        if self.batches.only_notes(sql, self.answers.is_some()) {
            return Ok(Rows::default());
        }
        let rows = self.query_anew(sql)?;
        lock(&answers).insert(sql.to_owned(), rows.clone());
        Ok(rows)
    }

    fn canceller(&self) -> Canceller {
        self.connection.canceller()
    }

    fn is_closed(&self) -> bool {
        self.connection.is_closed()
    }

    fn tag(&mut self, tag: &str) {
        self.holder = tag.to_owned();
        self.connection.tag(tag);
    }
}
