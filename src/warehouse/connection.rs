//! The one small trait that every way of reaching an engine implements.

use std::sync::Arc;

use crate::error::Error;

/// One session. The engine is in autocommit mode; a caller that wants a transaction sends `begin`.
pub trait Connection: Send {
    /// Runs a statement, and returns how many rows it wrote if the engine says.
    /// On engines with transactions, `sql` may be several statements; the count is the last one's.
    fn execute(&mut self, sql: &str) -> SqlResult<Option<u64>>;

    /// Runs one statement that gives few rows.
    fn query(&mut self, sql: &str) -> SqlResult<Rows>;

    /// Runs a user's query, which may give any number of rows. It fails once they pass the limits.
    fn query_bounded(&mut self, sql: &str) -> SqlResult<Rows> {
        let rows = self.query(sql)?;
        rows.require_few().map(|()| rows)
    }

    /// Something that another thread can call to cancel whatever this session is running.
    fn canceller(&self) -> Canceller;

    /// Whether the session is known to be over, so that the caller must open another.
    fn is_closed(&self) -> bool;

    /// Whether it is known that no transaction is open, which a failed statement would abort.
    fn is_between_transactions(&self) -> bool {
        false
    }

    /// Labels this session's statements, where the engine lists them by label: Trino's source
    /// becomes `backstitch <tag>`.
    fn tag(&mut self, _tag: &str) {}
}

pub type Canceller = Arc<dyn Fn() + Send + Sync>;
pub type SqlResult<T> = Result<T, SqlError>;

#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Column {
    pub name: String,
    /// As the engine spells it.
    pub data_type: String,
}

/// Values are text: `true` and `false`, ISO dates, and numbers as the engine prints them.
#[derive(Debug, Clone, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Rows {
    pub columns: Vec<Column>,
    pub rows: Vec<Vec<Option<String>>>,
}

/// What a user's query may give. `bridge.py` has the same limits.
const MOST_ROWS: usize = 500_000;
const MOST_BYTES: usize = 32 << 20;

impl Rows {
    /// An error if they have passed the limits. Each value counts as its text and 8 bytes.
    pub(super) fn require_few(&self) -> SqlResult<()> {
        let values = self.rows.iter().flatten();
        let bytes: usize = values.map(|value| 8 + value.as_deref().map_or(0, str::len)).sum();
        if self.rows.len() <= MOST_ROWS && bytes <= MOST_BYTES {
            return Ok(());
        }
        let limits = format!("{MOST_ROWS} rows or {} MB", MOST_BYTES >> 20);
        Err(SqlError::new(Fault::User, format!("the query gives more than the limit of {limits}")))
    }

    /// The first value of the first row, unless it is NULL.
    pub fn scalar(&self) -> Option<&str> {
        self.rows.first()?.first()?.as_deref()
    }

    /// The rows with NULL as empty text.
    pub fn texts(self) -> impl Iterator<Item = Vec<String>> {
        self.rows.into_iter().map(|row| row.into_iter().map(Option::unwrap_or_default).collect())
    }
}

/// What a caller can do about a failed statement.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    /// It passed a limit of memory, time or disk, and wrote nothing. Less at a time may work.
    TooBig,
    /// It wrote nothing, and may work later: a full queue, a deadlock, a commit conflict.
    Transient,
    /// It gave up waiting for a lock.
    Locked,
    /// The connection or the reply was lost. It may or may not have committed: look, never resend.
    Lost,
    /// The canceller stopped it.
    Cancelled,
    /// The SQL, the data or a permission is at fault, so trying again is useless.
    User,
}

/// Why a statement was rejected, where a caller may have another way. Its fault is `Fault::User`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reason {
    /// The engine or the catalog cannot do this at all.
    Unsupported,
    /// The pinned version, time or snapshot can no longer be read.
    LapsedPin,
    /// The role lacks a privilege.
    Denied,
    /// What it names does not exist. Only the cloud engines say so.
    NotFound,
}

#[derive(Debug, Clone)]
pub struct SqlError {
    pub fault: Fault,
    pub reason: Option<Reason>,
    /// The engine's own words.
    pub message: String,
    /// The grant that would let the statement through, where the engine's words tell.
    pub hint: Option<String>,
}

impl SqlError {
    pub fn new(fault: Fault, message: impl Into<String>) -> Self {
        SqlError { fault, reason: None, message: message.into(), hint: None }
    }

    /// Adds the reason, if the statement was rejected.
    pub fn because(self, reason: Option<Reason>) -> Self {
        SqlError { reason: reason.filter(|_| self.fault == Fault::User), ..self }
    }

    pub fn is_unsupported(&self) -> bool {
        self.reason == Some(Reason::Unsupported)
    }

    pub fn is_lapsed_pin(&self) -> bool {
        self.reason == Some(Reason::LapsedPin)
    }

    pub fn is_not_found(&self) -> bool {
        self.reason == Some(Reason::NotFound)
    }

    pub fn is_denied(&self) -> bool {
        self.reason == Some(Reason::Denied)
    }
}

/// None if the engine rejected the statement. Other faults stay errors.
pub(super) fn unless_rejected<T>(result: SqlResult<T>) -> SqlResult<Option<T>> {
    match result {
        Err(error) if error.fault == Fault::User => Ok(None),
        result => result.map(Some),
    }
}

/// An exception from the Python driver behind a dbt adapter.
#[derive(Debug, Clone, serde::Deserialize)]
pub struct DriverError {
    pub message: String,
    /// The name of its class.
    pub kind: String,
    /// The engine's own code for it, such as Postgres's SQLSTATE or Trino's error name.
    pub code: Option<String>,
}

impl DriverError {
    pub fn is_about_the_connection(&self) -> bool {
        self.kind.contains("Connection") || self.kind.starts_with("Http")
    }
}

impl From<SqlError> for Error {
    fn from(error: SqlError) -> Self {
        match error.fault {
            Fault::Cancelled => Error::interrupted(),
            // A denial that names its grant needs no other advice.
            _ => Error {
                is_from_engine: error.hint.is_none(),
                hint: error.hint,
                ..Error::failed(error.message)
            },
        }
    }
}
