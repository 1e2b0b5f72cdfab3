//! A connection that logs each statement, and names the grant that a refused one lacks.

use std::sync::Arc;

use super::connection::{Canceller, Connection, Rows, SqlError, SqlResult};
use crate::log::Log;

/// A session whose statements and faults go to the debug log, and whose denials name their grants.
pub(super) struct Logged {
    pub session: Box<dyn Connection>,
    pub dialect: &'static dyn super::Dialect,
    pub log: Arc<dyn Log>,
}

impl Logged {
    fn run<T>(
        &mut self,
        sql: &str,
        call: impl FnOnce(&mut dyn Connection) -> SqlResult<T>,
    ) -> SqlResult<T> {
        self.log.debug(sql);
        call(self.session.as_mut()).map_err(|error| {
            self.log.debug(&format!("{:?}: {}", error.fault, error.message));
            let grant = self.dialect.missing_grant(self.session.as_mut(), sql, &error);
            SqlError { hint: grant.map(|grant| format!("{grant}, and run this again")), ..error }
        })
    }
}

impl Connection for Logged {
    fn execute(&mut self, sql: &str) -> SqlResult<Option<u64>> {
        self.run(sql, |session| session.execute(sql))
    }

    fn query(&mut self, sql: &str) -> SqlResult<Rows> {
        self.run(sql, |session| session.query(sql))
    }

    fn query_bounded(&mut self, sql: &str) -> SqlResult<Rows> {
        self.run(sql, |session| session.query_bounded(sql))
    }

    fn canceller(&self) -> Canceller {
        self.session.canceller()
    }

    fn is_closed(&self) -> bool {
        self.session.is_closed()
    }

    fn tag(&mut self, tag: &str) {
        self.session.tag(tag);
    }
}
