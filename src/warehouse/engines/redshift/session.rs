//! The adapter's driver takes one statement at a time, and some queries need changes to stand in a subquery.

use super::{Redshift, literals};
use crate::error::Result;
use crate::sql::scan;
use crate::warehouse::connector::{Connector, Login};
use crate::warehouse::engines::bigquery::rewrite::recursion_on_top;
use crate::warehouse::{Canceller, Connection, Rows, Spelling, SqlResult};

impl Connector for Redshift {
    fn connect(&self, login: &Login) -> Result<Box<dyn Connection>> {
        Ok(Box::new(RedshiftSession((login.bridge)()?)))
    }
}

struct RedshiftSession(Box<dyn Connection>);

impl RedshiftSession {
    /// Runs each statement of `script`, and gives what `last` makes of the last one.
    fn run<T: Default>(
        &mut self,
        script: &str,
        last: impl FnOnce(&mut dyn Connection, &str) -> SqlResult<T>,
    ) -> SqlResult<T> {
        let script = Redshift.respelled(script.into());
        let statements: Vec<_> = scan::statements(&script)
            .into_iter()
            .map(|sql| literals::typed(&recursion_on_top(sql)))
            .collect();
        let Some((final_one, earlier)) = statements.split_last() else { return Ok(T::default()) };
        for statement in earlier {
            self.0.execute(statement)?;
        }
        last(self.0.as_mut(), final_one)
    }
}

impl Connection for RedshiftSession {
    fn execute(&mut self, sql: &str) -> SqlResult<Option<u64>> {
        self.run(sql, |session, sql| session.execute(sql))
    }

    fn query(&mut self, sql: &str) -> SqlResult<Rows> {
        self.run(sql, |session, sql| session.query(sql))
    }

    fn query_bounded(&mut self, sql: &str) -> SqlResult<Rows> {
        self.run(sql, |session, sql| session.query_bounded(sql))
    }

    fn canceller(&self) -> Canceller {
        self.0.canceller()
    }

    fn is_closed(&self) -> bool {
        self.0.is_closed()
    }

    fn tag(&mut self, tag: &str) {
        self.0.tag(tag);
    }
}
