//! Sends the queries that a step is about to ask in one statement, where the engine gains by that.
//!
//! A caller names them by rehearsing its questions: each query is noted, and gets no rows. When one
//! of them is really asked, all are sent. So a rehearsal that guesses wrong changes no answer.

use super::Session;
use super::batches::Batches;
use crate::warehouse::{Connection, Fault, Rows, SqlResult};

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
}
