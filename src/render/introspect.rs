//! What a render asks of the warehouse, and who answers: the warehouse, a recording, or nobody.

use std::collections::BTreeMap;
use std::sync::Mutex;

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::sql::Relation;
use crate::sync::lock;
use crate::warehouse::{Column, Connection, Dialect, Fault, Rows, SqlResult, Warehouse};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Question {
    /// The stored name and the `information_schema` type of this relation; no rows if there is none.
    Relation(Relation),
    /// A statement that only reads. Columns are looked up this way, by the adapter's own macro.
    Query(String),
    /// Each column's name, and its type if that is known. Asked where the adapter has no macro
    /// for that, or no warehouse can be asked.
    Columns(Relation),
}

/// Rows, or the engine's words for what is wrong with the statement.
pub type Answer = std::result::Result<Rows, String>;

pub trait Introspect: Send + Sync {
    /// None means that the answer cannot be had without a warehouse.
    fn answer(&self, question: &Question) -> Result<Option<Answer>>;
}

/// Replays recorded answers. With none, it stands for having no warehouse.
#[derive(Debug, Clone, Default)]
pub struct Recording(pub BTreeMap<Question, Answer>);

impl Recording {
    pub fn queries(&self) -> impl Iterator<Item = &str> {
        self.0.keys().filter_map(|question| match question {
            Question::Query(sql) => Some(sql.as_str()),
            _ => None,
        })
    }
}

impl Introspect for Recording {
    fn answer(&self, question: &Question) -> Result<Option<Answer>> {
        Ok(self.0.get(question).cloned())
    }
}

/// Asks the warehouse, on one session that is opened when first needed.
pub struct Live<'a> {
    warehouse: &'a Warehouse<'a>,
    session: Mutex<Option<Box<dyn Connection>>>,
}

impl<'a> Live<'a> {
    pub fn new(warehouse: &'a Warehouse<'a>) -> Self {
        Live { warehouse, session: Mutex::default() }
    }

    fn ask(&self, session: &mut dyn Connection, question: &Question) -> SqlResult<Rows> {
        let dialect = self.warehouse.dialect();
        match question {
            Question::Relation(relation) => {
                dialect.list_relations(session, relation, Some(&relation.name))
            }
            Question::Query(sql) => dialect.query_read_only(session, sql),
            Question::Columns(relation) => reported_columns(dialect, session, relation),
        }
    }
}

/// The answer to `Question::Columns`.
pub fn reported_columns(
    dialect: &dyn Dialect,
    session: &mut dyn Connection,
    relation: &Relation,
) -> SqlResult<Rows> {
    let row = |Column { name, data_type }| {
        vec![Some(name), dialect.reported_type(&data_type.to_lowercase())]
    };
    let rows = dialect.columns(session, relation)?.into_iter().map(row).collect();
    Ok(Rows { rows, ..Rows::default() })
}

impl Introspect for Live<'_> {
    fn answer(&self, question: &Question) -> Result<Option<Answer>> {
        if matches!(question, Question::Columns(_)) && self.warehouse.engine().is_err() {
            return Ok(None);
        }
        let mut held = lock(&self.session);
        let mut may_retry = true;
        loop {
            let open = held.take().filter(|session| !session.is_closed());
            let session = held.insert(open.map_or_else(|| self.warehouse.connect(), Ok)?);
            match self.ask(session.as_mut(), question) {
                Ok(rows) => return Ok(Some(Ok(rows))),
                Err(error) if error.fault == Fault::User => return Ok(Some(Err(error.message))),
                Err(error) => {
                    *held = None;
                    if !matches!(error.fault, Fault::Lost | Fault::Transient)
                        || !std::mem::take(&mut may_retry)
                    {
                        return Err(error.into());
                    }
                }
            }
        }
    }
}

/// For how long an answer holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CacheFor {
    Always,
    /// A shadow table is made between renders, and then keeps its columns.
    OnceFound,
    /// A shadow's rows change with every chunk.
    Never,
}

/// Asks each question once, as far as `Keep` allows.
pub struct Memory<'a> {
    source: Box<dyn Introspect + 'a>,
    known: Mutex<BTreeMap<Question, Answer>>,
}

impl<'a> Memory<'a> {
    pub fn new(source: impl Introspect + 'a) -> Self {
        Memory { source: Box::new(source), known: Mutex::default() }
    }

    pub fn answer(&self, question: &Question, keep: CacheFor) -> Result<Option<Answer>> {
        if let Some(answer) = lock(&self.known).get(question).filter(|_| keep != CacheFor::Never) {
            return Ok(Some(answer.clone()));
        }
        let Some(answer) = self.source.answer(question)? else { return Ok(None) };
        let was_found = answer.as_ref().is_ok_and(|found| !found.rows.is_empty());
        if keep == CacheFor::Always || (keep == CacheFor::OnceFound && was_found) {
            lock(&self.known).insert(question.clone(), answer.clone());
        }
        Ok(Some(answer))
    }
}
