//! What an engine must do for a table to be rebuilt beside itself and swapped in: one trait for each job.

mod definitions;
mod estimates;
mod expressions;
mod fill;
mod locks;
mod obstacles;
mod pins;
mod privileges;
mod publish;
mod row_writes;

pub use self::definitions::Definitions;
pub use self::estimates::Estimates;
pub use self::expressions::Expressions;
pub use self::fill::{ChunkScript, Commit, Fill};
pub use self::locks::{Activity, Exclusion, Locks, SessionLocks};
pub use self::obstacles::Obstacles;
pub use self::pins::{Pinning, Pins, Snapshots, TablePin};
pub use self::privileges::{Privilege, Privileges};
pub(super) use self::publish::renames;
pub use self::publish::{Exchange, Publication, Publish, Swap, ViewChange};
pub use self::row_writes::RowWrites;
use super::{Dialect, Names};

pub trait Engine:
    Dialect
    + Names
    + Pins
    + Expressions
    + Definitions
    + Obstacles
    + Locks
    + Fill
    + Publish
    + Estimates
    + Privileges
{
}
