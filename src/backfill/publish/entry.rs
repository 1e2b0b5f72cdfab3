//! What a publish is given for each of its tables.

use crate::backfill::error::RunResult;
use crate::backfill::ledger::{Journal, Run};
use crate::backfill::live::LiveTable;
use crate::backfill::lock::TableLock;
use crate::backfill::plan::old_tables::BackupNames;
use crate::backfill::session::Session;

/// One table of a publish.
pub struct PublishEntry<'e> {
    pub lock: &'e TableLock,
    pub backup: &'e BackupNames,
    /// Statements of hooks that run with the publish.
    pub hooks: &'e [String],
    /// Its shadow has just been counted, and no other work has come since.
    pub is_counted: bool,
}

/// Gets the index of an entry that has a live table, and its run. It runs with that table's writers blocked, where the engine can do that.
pub type LastLook<'l, 'a> =
    &'l mut dyn FnMut(&mut Session<'a>, &mut Journal, usize, &mut Run) -> RunResult<LiveTable>;
