//! Tells whether a table was written while it was being exchanged for another.

use super::{Connection, Engine, Exchange, SqlResult};
use crate::sql::Relation;

/// For a swap that overwrites the live table: whether its rows are neither the old table's nor the incoming one's.
pub fn has_late_writes(
    engine: &impl Engine,
    connection: &mut dyn Connection,
    exchange: &Exchange,
) -> SqlResult<bool> {
    let mut digest = |table: &Relation| {
        let checksum = engine.checksum(&engine.columns(connection, table)?);
        let query = format!("select count(*), {checksum} from {}", engine.relation_sql(table));
        connection.query(&query).map(|found| found.rows)
    };
    let now = digest(&exchange.live)?;
    for other in exchange.old.iter().chain([&exchange.incoming]) {
        if digest(other)? == now {
            return Ok(false);
        }
    }
    Ok(true)
}
