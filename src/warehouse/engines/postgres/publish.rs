//! Swapping several tables and views in one transaction, so that a reader sees all old or all new.

use super::snippets::execute_all;
use super::table_metadata::TableMetadata;
use super::{Postgres, grants, indexes, locks, views};
use crate::warehouse::engine::renames;
use crate::warehouse::{Catalog, Connection, Exchange, Publication, SqlResult};

pub fn all(connection: &mut dyn Connection, publication: &Publication) -> SqlResult<()> {
    let Publication { exchanges, views: changes } = publication;
    let replacing = exchanges.iter().filter(|exchange| exchange.old.is_some());
    // `prepare` has done this, unless an index was made since. It is slow, so it comes before the locks.
    for Exchange { live, incoming, .. } in replacing.clone() {
        indexes::copy(connection, live, incoming)?;
    }

    let live_tables: Vec<_> = replacing.map(|exchange| exchange.live.clone()).collect();
    let changed: Vec<_> = changes.iter().map(|change| change.view.clone()).collect();
    // A reader locks a view and then its tables, so this order seldom needs a second round.
    let seen = views::over(connection, &live_tables, &changed)?;
    let tables = live_tables.iter().chain(exchanges.iter().map(|exchange| &exchange.incoming));
    let table_locks = tables.map(|table| format!("lock table {}", table.sql()));
    let wanted: Vec<_> =
        seen.iter().rev().filter_map(|view| view.lock()).chain(table_locks).collect();
    if !wanted.is_empty() {
        connection.execute(&locks::all_or_none(wanted.into_iter()))?;
    }

    // All is read under the locks and before any rename, while definitions still name the live tables.
    let affected = views::over(connection, &live_tables, &changed)?;
    let mut statements = Vec::new();
    for exchange in exchanges {
        statements.extend(swap_statements(connection, exchange)?);
    }
    execute_all(connection, statements)?;
    views::repoint(connection, affected, changes)
}

fn swap_statements(connection: &mut dyn Connection, exchange: &Exchange) -> SqlResult<Vec<String>> {
    let Exchange { live, incoming, old } = exchange;
    let columns = Postgres.columns(connection, incoming)?;
    let mut statements = renames(&Postgres, exchange);
    if let Some(old) = old {
        let table_metadata = TableMetadata::of(connection, live)?;
        statements.extend(table_metadata.for_heir(connection, incoming)?);
        statements.extend(table_metadata.release_sequences(old, &columns));
        statements.extend(indexes::hand_over(connection, live, incoming)?);
    }
    let owed = grants::owed(connection, incoming, old.is_none())?;
    statements.extend(owed.iter().filter_map(|grant| grant.sql(live, &columns)));
    statements.push(grants::settle(live));
    Ok(statements)
}
