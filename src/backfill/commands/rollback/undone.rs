//! A table that a rollback puts back, and the run that it undoes.

use crate::backfill::ledger::ViewRecord;
use crate::sql::Relation;

/// What a rollback takes back.
pub(super) struct Undone {
    pub runs: Vec<UndoneRun>,
    pub views: Vec<ViewRecord>,
    /// The words after `backstitch rollback` that resume it.
    pub words: Vec<String>,
}

pub(super) struct UndoneRun {
    pub live: Relation,
    pub number: i64,
    /// The rollback is safe only if the table is still as that run left it.
    pub must_be_unwritten: bool,
}
