//! Sends the queries that a step is about to ask in one statement, where the engine gains by that.
//!
//! A caller names them by rehearsing its questions: each query is noted, and gets no rows. When one
//! of them is really asked, all are sent. So a rehearsal that guesses wrong changes no answer.

use std::collections::HashMap;

use super::Session;
use crate::warehouse::{Connection, Fault, Rows, SqlResult, batch};

#[derive(Default)]
pub(super) struct Batches {
    pub is_rehearsing: bool,
    /// Noted, and not yet sent.
    expected: Vec<String>,
    fetched: HashMap<String, SqlResult<Rows>>,
}

impl Session<'_> {
    /// Notes the queries of `questions` for the plan that is being made. It must have no other effect.
    pub fn expect(&mut self, questions: impl FnOnce(&mut Self)) {
        if self.answers.is_some() && !self.has_header() {
            self.rehearse(questions);
        }
    }

    /// Runs `body`, with the queries of `questions` in one statement. Their answers last until it
    /// writes or ends.
    pub fn batched<T>(
        &mut self,
        questions: impl FnOnce(&mut Self),
        body: impl FnOnce(&mut Self) -> T,
    ) -> T {
        self.rehearse(questions);
        let result = body(self);
        self.batches = Batches::default();
        result
    }

    /// The rows of each query, or None for one that is rejected or too big.
    pub fn query_each(&mut self, queries: Vec<&str>) -> SqlResult<Vec<Option<Rows>>> {
        let ask = |session: &mut Self| {
            let answer = |sql: &&str| match session.query(sql) {
                Err(error) if matches!(error.fault, Fault::User | Fault::TooBig) => Ok(None),
                rows => rows.map(Some),
            };
            queries.iter().map(answer).collect()
        };
        self.batched(|session| drop(ask(session)), ask)
    }

    fn rehearse(&mut self, questions: impl FnOnce(&mut Self)) {
        if self.engine.takes_batches() && !self.batches.is_rehearsing {
            self.batches.is_rehearsing = true;
            questions(self);
            self.batches.is_rehearsing = false;
        }
    }

    /// Whether `sql` is only noted. A plan remembers its answers, so there a query that no batch
    /// can hold is sent at once, and the rehearsal goes on from its true answer.
    pub(super) fn only_notes(&mut self, sql: &str) -> bool {
        let Batches { is_rehearsing, expected, fetched } = &mut self.batches;
        if !*is_rehearsing || fetched.contains_key(sql) {
            return false;
        }
        if !batch::can_hold(sql) {
            return self.answers.is_none();
        }
        if !expected.iter().any(|known| known == sql) {
            expected.push(sql.to_owned());
        }
        true
    }

    /// None if `sql` must be sent alone.
    pub(super) fn answer_from_a_batch(&mut self, sql: &str) -> Option<SqlResult<Rows>> {
        if self.batches.expected.iter().any(|known| known == sql) {
            let queries = batch::take(&mut self.batches.expected, sql);
            match batch::answers(queries, |statement| self.send_query(statement)) {
                Ok(answers) => self.batches.fetched.extend(answers),
                Err(error) => return Some(Err(error)),
            }
        }
        self.batches.fetched.get(sql).cloned()
    }
}
