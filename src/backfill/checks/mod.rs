//! The checks that stand between a shadow and the live table. None of them writes.

pub(super) mod completeness;
mod day_counts;
pub(super) mod dbt_tests;
pub(super) mod keys;
pub(super) mod sample;

pub(super) use self::day_counts::{DayCounts, LiveTable, changes, digest};
