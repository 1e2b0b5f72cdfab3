//! The queries that a rehearsal has noted, and the answers of those that have been sent together.

use std::collections::HashMap;

use crate::warehouse::{Rows, SqlResult, batch};

#[derive(Default)]
pub(super) struct Batches {
    pub is_rehearsing: bool,
    /// Noted, and not yet sent.
    expected: Vec<String>,
    pub fetched: HashMap<String, SqlResult<Rows>>,
}

impl Batches {
    /// Whether `sql` is only noted. Where answers `are_remembered`, as in a plan, a query that no batch
    /// can hold is sent at once, and the rehearsal goes on from its true answer.
    pub fn only_notes(&mut self, sql: &str, are_remembered: bool) -> bool {
        if !self.is_rehearsing || self.fetched.contains_key(sql) {
            return false;
        }
        if !batch::can_hold(sql) {
            return !are_remembered;
        }
        if !self.expects(sql) {
            self.expected.push(sql.to_owned());
        }
        true
    }

    /// The queries to send with `sql`, if it has been noted.
    pub fn take_with(&mut self, sql: &str) -> Option<Vec<String>> {
        self.expects(sql).then(|| batch::take(&mut self.expected, sql))
    }

    fn expects(&self, sql: &str) -> bool {
        self.expected.iter().any(|known| known == sql)
    }
}
