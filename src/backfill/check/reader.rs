//! A connection on which all the statements of one table's check see one moment.

use super::subject::CheckedModel;
use crate::backfill::error::{Remedy, RunResult};
use crate::backfill::model::{PinnedClock, expand_model, read_clock};
use crate::backfill::moment::Pin;
use crate::backfill::session::Session;
use crate::sql::scan;
use crate::warehouse::{Canceller, Connection, Engine, Fault, Rows, SqlError, SqlResult};

pub struct PinnedReader<'r, 'a> {
    pub session: &'r mut Session<'a>,
    pin: Pin,
    clock: PinnedClock,
}

impl<'r, 'a> PinnedReader<'r, 'a> {
    /// Pins the inputs and the table itself, as far as that takes no write.
    pub fn at_one_moment(session: &'r mut Session<'a>, subject: &CheckedModel) -> RunResult<Self> {
        let CheckedModel { model, query, live, .. } = subject;
        let mut inputs = query.reads.clone();
        let own = expand_model(session, model, &format!("select * from {live}"))?.inputs.tables;
        inputs.tables.retain(|input| own.iter().all(|own| own.relation != input.relation));
        inputs.tables.extend(own);
        let pin = Pin::take(session, &inputs, &[])?;
        let (usage, mut clock) = (query.clock_use(model), PinnedClock::default());
        if usage.decides_rows() {
            let reading = read_clock(session)?;
            clock = PinnedClock::at(session, &reading, &usage, &query.sql)?;
        }
        Ok(PinnedReader { session, pin, clock })
    }

    pub fn unpinned(session: &'r mut Session<'a>) -> Self {
        PinnedReader { session, pin: Pin::default(), clock: PinnedClock::default() }
    }

    pub fn engine(&self) -> &'static dyn Engine {
        self.session.engine
    }
}

impl Connection for PinnedReader<'_, '_> {
    fn execute(&mut self, _: &str) -> SqlResult<Option<u64>> {
        Err(SqlError::new(Fault::User, "a check sends no write"))
    }

    /// A moment that can no longer be read counts as a lost connection: the check must start again.
    fn query(&mut self, sql: &str) -> SqlResult<Rows> {
        // A call to an engine's API may hold SQL too, and reads no rows.
        let is_a_query = scan::code(sql).next().is_some_and(|first| {
            first.is_word("select") || first.is_word("with") || first.text == "("
        });
        let sql = match is_a_query {
            true => self.pin.apply(self.session.engine, &self.clock.apply(sql)),
            false => sql.to_owned(),
        };
        let rows = self.pin.read(self.session, |session| Ok(session.query_anew(&sql)?));
        rows.map_err(|failure| {
            let fault = match failure.remedy {
                Some(Remedy::PinAgain) => Fault::Lost,
                _ => failure.fault.unwrap_or(Fault::User),
            };
            SqlError::new(fault, failure.error.to_string())
        })
    }

    fn canceller(&self) -> Canceller {
        self.session.canceller()
    }

    fn is_closed(&self) -> bool {
        self.session.is_closed()
    }
}
