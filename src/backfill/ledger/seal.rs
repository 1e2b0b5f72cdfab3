//! The state in which a publish left the live table, so that a rollback can tell whether it has been written since.

use serde::{Deserialize, Serialize};

use super::digest::Digest;

/// A stored format: add to it, never change it. A run's later seal takes the place of an earlier one.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Seal {
    /// The rows that went live: those of the table, or of a repair's times.
    pub rows: u64,
    /// The rows of the whole table after a repair that had no transaction.
    pub table_rows: Option<u64>,
    /// None if the publish did not get as far as taking one.
    pub sign: Option<Sign>,
}

/// What shows a write that leaves the counts as they are.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Sign {
    /// The publish's transaction, where each row names its own.
    Transaction(String),
    /// The engine's version of the table.
    Version(String),
    /// Of all the table's rows.
    Checksum(Digest),
}
