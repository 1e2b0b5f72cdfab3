//! Refuses a table of which a policy hides rows from us.

use crate::backfill::error::RunResult;
use crate::backfill::ledger::Table;
use crate::backfill::session::Session;
use crate::error::Error;

/// Rows that we cannot see would be left out of every count and copy.
pub fn require_visible(session: &mut Session, table: &Table) -> RunResult<()> {
    match table.exists().then(|| session.engine.hidden_rows(session, &table.live)).transpose()?.flatten() {
        Some(reason) => Err(Error::refused(format!("this role may not see all rows of {}", table.live))
            .note(reason)
            .hint("run this as a role that bypasses row-level security and masking, or turn those off for the table during the run")
            .into()),
        None => Ok(()),
    }
}
