//! Running statements through a dbt adapter, and what its errors mean.

use crate::warehouse::{Connection, DriverError, Fault, Reason, Rows, SqlError, SqlResult};

pub trait Driver {
    /// Python that the bridge runs statements with, in place of the adapter's own methods.
    fn driver(&self) -> Option<&'static str> {
        None
    }

    /// What an error from the adapter's driver means for a statement that we did not cancel.
    fn fault(&self, error: &DriverError) -> Fault {
        if error.is_about_the_connection() { Fault::Lost } else { Fault::User }
    }

    /// Why the statement was rejected, if the error tells.
    fn reason(&self, _: &DriverError) -> Option<Reason> {
        None
    }

    /// If `statement` failed for want of a privilege: what to grant, as an instruction.
    fn missing_grant(
        &self,
        _: &mut dyn Connection,
        _statement: &str,
        _: &SqlError,
    ) -> Option<String> {
        None
    }

    /// Runs a user's query so that it cannot write, where the engine can see to that.
    fn query_read_only(&self, connection: &mut dyn Connection, query: &str) -> SqlResult<Rows> {
        connection.query_bounded(query)
    }
}
