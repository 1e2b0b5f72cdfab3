//! From what was asked and what the warehouse holds to a list of steps. Nothing here writes.

mod chunking;
pub(super) mod columns;
mod decide;
mod extent;
mod group;
pub(super) mod last_days;
mod observe;
pub(super) mod old_tables;
mod options;
mod remarks;
pub(super) mod resume;
mod scope;
mod step;
mod work;

pub use self::chunking::Sizing;
pub(super) use self::chunking::{Chunking, Queue};
pub use self::decide::is_about_rows_outside;
pub(super) use self::decide::{redo_events, rows_outside};
pub(super) use self::extent::{Keep, no_first_day};
pub(super) use self::group::{GroupGraph, Member, Role};
pub use self::group::{LeftAlone, reason_to_leave};
pub(super) use self::observe::{PlanContext, Retry, TablePlan, require_swappable, require_visible};
pub use self::options::{Options, Outside};
pub(super) use self::remarks::Remarks;
pub(super) use self::scope::{Parent, expected_days, first_and_last, missing_days};
pub use self::step::Step;
pub(super) use self::work::{RefillQueries, Work};
