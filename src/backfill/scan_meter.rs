//! Counts what each statement reads against `--max-bytes`.

use std::sync::atomic::Ordering;

use super::scan_limit::ScanLimit;
use super::session::Session;
use crate::sql::scan;
use crate::warehouse::{Fault, SqlError, SqlResult};

impl ScanLimit {
    /// Asked before each statement, as halving, children and tests add some that no plan has.
    pub(super) fn spend(&self, session: &mut Session, sql: &str) -> SqlResult<()> {
        if !reads_rows(sql) {
            return Ok(());
        }
        // A statement whose cost cannot be asked is not sent, so the error stands for its own.
        let bytes = session.engine.bytes_read(session, sql)?.ok_or_else(|| {
            let words = "the engine does not tell how much a statement would read, so --max-bytes cannot be kept";
            SqlError::new(Fault::User, words)
        })?;
        self.read.fetch_add(bytes, Ordering::Relaxed);
        self.require_room(0).map_err(|error| SqlError::new(Fault::User, error.message))
    }
}

/// The ledger is small, and a run must always be able to record where it stopped.
fn reads_rows(sql: &str) -> bool {
    let starts = ["select", "with", "insert", "create", "delete", "update", "merge"];
    let has = |word: &str| {
        scan::code(sql)
            .any(|token| token.name().is_some_and(|name| name.eq_ignore_ascii_case(word)))
    };
    scan::code(sql).next().is_some_and(|first| starts.iter().any(|word| first.is_word(word)))
        && (has("from") || has("update") || has("merge"))
        && !sql.ends_with(" limit 0")
        && !has("backstitch_ledger")
        && !sql.starts_with("create or replace view")
}
