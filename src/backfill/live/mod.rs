//! Looking at a table: its rows on each day, and signs that show whether it has been written since.

mod day_counts;
mod scan;
mod table;

pub use self::day_counts::DayCounts;
pub use self::scan::{DayScan, KeyDigests, digest};
pub use self::table::{LiveTable, Look, Writes};
