//! The swap: the live table is copied to its old name, and then overwritten by a copy of the
//! incoming one. It stays the same table, so readers never miss it and its access stays.

use serde_json::json;

use super::{BigQuery, table, table_copy, table_metadata};
use crate::sql::Relation;
use crate::warehouse::late_writes::has_late_writes;
use crate::warehouse::statements::bare;
use crate::warehouse::{
    Connection, Exchange, Fault, Fill, Publish, SqlError, SqlResult, ViewChange,
};

pub fn exchange(connection: &mut dyn Connection, exchange: &Exchange) -> SqlResult<()> {
    let Exchange { live, incoming, old } = exchange;
    let Some(old) = old else { return finish(connection, exchange) };
    let written_at = |connection: &mut dyn Connection| {
        table::get(connection, live).map(|mut found| found["lastModifiedTime"].take())
    };
    table_metadata::make_room_for_old_days(connection, live, incoming)?;
    let before = written_at(connection)?;
    table_copy::copy(connection, live, old)?;
    let overwritten = written_at(connection).and_then(|now| match now == before {
        true => table_copy::overwrite(connection, incoming, live),
        false => {
            Err(SqlError::new(Fault::User, format!("{live} was written to as its swap began")))
        }
    });
    match overwritten {
        // The live table is as it was, so its copy must not pass for a swap that is half done.
        // Without a verdict, the overwrite may yet land, and the copy then holds the only old rows.
        Err(error) if !matches!(error.fault, Fault::Lost | Fault::Cancelled) => {
            BigQuery.drop_table(connection, old).and(Err(error))
        }
        outcome => outcome.and_then(|()| tidy_up(connection, exchange)),
    }
}

/// Safe to repeat, once `keep_late_writes` has saved what was written meanwhile.
pub fn finish(connection: &mut dyn Connection, exchange: &Exchange) -> SqlResult<()> {
    let Exchange { live, incoming, .. } = exchange;
    if table::find(connection, live)?.is_null() {
        table_metadata::put_on(connection, incoming, incoming)?;
        return rename(connection, incoming, live);
    }
    table_copy::overwrite(connection, incoming, live)?;
    tidy_up(connection, exchange)
}

fn tidy_up(connection: &mut dyn Connection, exchange: &Exchange) -> SqlResult<()> {
    table_metadata::put_on(connection, &exchange.live, &exchange.incoming)?;
    BigQuery.drop_table(connection, &exchange.incoming)
}

/// BigQuery renames no table that has a primary key, and may at once delete a renamed one that is
/// older than its dataset lets tables get. Those are copied and dropped.
pub fn rename(connection: &mut dyn Connection, from: &Relation, to: &Relation) -> SqlResult<()> {
    let found = table::get(connection, from)?;
    let needs_a_copy = found["tableConstraints"]["primaryKey"].is_object()
        || !table::dataset(connection, from)?["defaultTableExpirationMs"].is_null();
    // A copy would miss the rows in a streaming buffer, where a rename is refused.
    if !needs_a_copy || !found["streamingBuffer"].is_null() {
        return connection.execute(&BigQuery.rename(from, to)).map(drop);
    }
    table_copy::copy(connection, from, to)?;
    BigQuery.drop_table(connection, from)
}

/// Copies the live table to `aside`, unless the old table or the incoming one has the same rows.
pub fn keep_late_writes(
    connection: &mut dyn Connection,
    exchange: &Exchange,
    aside: &Relation,
) -> SqlResult<bool> {
    if !has_late_writes(&BigQuery, connection, exchange)? {
        return Ok(false);
    }
    table_copy::copy(connection, &exchange.live, aside).map(|()| true)
}

/// `create or replace` would take away the view's access and its description.
pub fn replace_view(connection: &mut dyn Connection, change: &ViewChange) -> SqlResult<()> {
    if table::find(connection, &change.view)?["type"] != "VIEW" {
        return BigQuery.create_view(connection, &change.view, &change.query);
    }
    let view = json!({"query": bare(&change.query), "useLegacySql": false});
    table::patch(connection, &change.view, json!({"view": view}))
}
