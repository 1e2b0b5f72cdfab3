//! A count and a hash of some rows, as the ledger stores them.

use serde::{Deserialize, Serialize};

/// Enough of some rows to tell whether they have changed.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Digest {
    pub rows: u64,
    pub checksum: String,
}
