//! The append-only table in which runs are recorded, one to a schema.

mod digest;
mod event;
mod journal;
pub(super) mod migrate;
mod pieces;
mod seal;
mod state;
mod store;
mod table;

pub(super) use self::digest::Digest;
pub(super) use self::event::{
    BUCKETS, Buckets, Checksums, ChunkRecord, ClockReading, Days, Event, Extent, Group, Job,
    OldTable, Revision, RewrittenColumns, Size, Spec, ViewRecord, changes, in_batches,
};
pub use self::event::{Method, OutsideRows, Part, RunKind};
pub(super) use self::journal::Journal;
pub(super) use self::seal::{Seal, Sign};
pub use self::state::Phase;
pub(super) use self::state::{Claim, History, Run};
pub(super) use self::store::{Ledger, Sent, compact, explain};
pub(super) use self::store::{SCRATCH_PREFIX, relation as ledger_beside};
pub(super) use self::table::{KeptTable, Schemas, Table};

/// The format of the rows that this version writes.
const FORMAT: i64 = 3;
