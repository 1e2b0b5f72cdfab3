//! What tables hold and what queries cost. Nothing here writes, and None means unknown.

use crate::sql::Relation;
use crate::warehouse::{Connection, Rows, SqlResult};

pub trait Estimates {
    /// The size of `table` on disk, if the engine tells.
    fn table_bytes(&self, _: &mut dyn Connection, _table: &Relation) -> SqlResult<Option<u64>> {
        Ok(None)
    }

    /// Queries that a plan would send for each of `tables`, with their answers, where it is
    /// quicker to get those for all at once. The tables exist, and none is a view.
    fn survey(
        &self,
        _: &mut dyn Connection,
        _tables: &[Relation],
    ) -> SqlResult<Vec<(String, Rows)>> {
        Ok(Vec::new())
    }

    /// Whether it runs the statements of [`crate::warehouse::batch`], and sooner than their queries one by one.
    fn takes_batches(&self) -> bool {
        false
    }

    /// Whether a query's price is the bytes of the columns that it reads.
    fn bills_for_bytes(&self) -> bool;

    /// Whether `bytes_read` answers.
    fn tells_bytes_read(&self) -> bool {
        false
    }

    /// The most that `query` would read.
    fn bytes_read(&self, _: &mut dyn Connection, _query: &str) -> SqlResult<Option<u64>> {
        Ok(None)
    }
}
