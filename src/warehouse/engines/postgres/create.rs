//! Making tables. Until it is shared or published, a table of ours is closed to other roles.

use super::snippets::{execute_all, oid};
use super::{Postgres, grants};
use crate::sql::{Relation, quote, subquery};
use crate::warehouse::statements::no_rows_of;
use crate::warehouse::table_config::Index;
use crate::warehouse::{Catalog, Connection, SqlResult, TableConfig};

pub fn empty(
    connection: &mut dyn Connection,
    table: &Relation,
    query: &str,
    config: &TableConfig,
) -> SqlResult<()> {
    let (name, kind) = (table.sql(), kind(config));
    let mut statements = vec![match &config.contract {
        Some(contract) => {
            format!("create {kind} {name} ({})", contract.definitions(&Postgres, |_| true))
        }
        None => format!("create {kind} {name} as {}", no_rows_of(query)),
    }];
    // These are quicker to build after the fill, but a mistake in one should show now.
    for index in config.indexes.iter().filter(|index| !index.unique) {
        let trial = table.sibling(index_name(&name, index));
        statements.extend([
            format!("create index {} {}", quote(&trial.name), definition(table, index)),
            format!("drop index {}", trial.sql()),
        ]);
    }
    set_up(connection, table, statements, config)
}

/// `create table as` takes a fifth less CPU than `insert`, and may use several cores. The new table has
/// another name until it is full, so that `table` is not locked for long. No other session sees that name.
pub fn in_place_of_empty(
    connection: &mut dyn Connection,
    table: &Relation,
    query: &str,
    config: &TableConfig,
) -> SqlResult<Option<u64>> {
    if config.contract.is_some() {
        return Ok(None);
    }
    let new = table.sibling(format!("backstitch_{}", &crate::hash::of(table.sql())[..32]));
    let (name, new_name) = (table.sql(), new.sql());
    let rows = connection.execute(&format!("create {} {new_name} as {query}", kind(config)))?;
    if Postgres.columns(connection, &new)? == Postgres.columns(connection, table)? {
        let rename = format!("alter table {new_name} rename to {}", quote(&table.name));
        set_up(connection, table, vec![format!("drop table {name}"), rename], config)?;
    } else {
        let copy = format!("insert into {name} select * from {new_name}");
        execute_all(connection, [copy, format!("drop table {new_name}")])?;
    }
    Ok(Some(rows.unwrap_or_default()))
}

fn kind(config: &TableConfig) -> &'static str {
    if config.setting("unlogged") == true { "unlogged table" } else { "table" }
}

/// Sends the `statements` that make `table`, and gives it the config's unique indexes, grants and comments.
fn set_up(
    connection: &mut dyn Connection,
    table: &Relation,
    mut statements: Vec<String>,
    config: &TableConfig,
) -> SqlResult<()> {
    let unique = config.indexes.iter().filter(|index| index.unique);
    statements
        .extend(unique.map(|index| format!("create unique index {}", definition(table, index))));
    statements.extend(grants::put_off(table, config));
    execute_all(connection, statements)?;
    config.write_comments(&Postgres, connection, table)
}

/// Builds the config's indexes that are not unique, on a table that `empty` made and that has not been live.
pub fn plain_indexes(
    connection: &mut dyn Connection,
    table: &Relation,
    config: &TableConfig,
) -> SqlResult<()> {
    let plain: Vec<_> = config.indexes.iter().filter(|index| !index.unique).collect();
    if plain.is_empty() {
        return Ok(());
    }
    let fresh = connection.query(&format!(
        "select oid from pg_class where oid = {} and {} is not null",
        oid(table),
        grants::PUT_OFF
    ))?;
    let Some(id) = fresh.scalar() else { return Ok(()) };
    let create = |index: &Index| {
        let name = quote(&index_name(id, index));
        format!("create index if not exists {name} {}", definition(table, index))
    };
    execute_all(connection, plain.into_iter().map(create))
}

/// The table is closed before it has a row.
pub fn filled(
    connection: &mut dyn Connection,
    table: &Relation,
    query: &str,
) -> SqlResult<Option<u64>> {
    let name = table.sql();
    connection.execute(&format!(
        "create table {name} as {} with no data;\n{};\ninsert into {name} select * from {0} as model",
        subquery(query),
        grants::revoke_all(table)
    ))
}

fn definition(table: &Relation, index: &Index) -> String {
    let method = index.method.as_deref().unwrap_or("btree");
    format!("on {} using {method} ({})", table.sql(), index.columns.join(", "))
}

/// A hash, as dbt's are, since an index's name must be free in the whole schema.
fn index_name(table_id: &str, index: &Index) -> String {
    let parts = format!("{table_id} {:?} {:?}", index.columns, index.method);
    crate::hash::of(parts)[..32].to_owned()
}
