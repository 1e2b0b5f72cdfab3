//! Ordinary tables are pinned by time travel, all at one time.

use super::{Snowflake, show};
use crate::sql::Relation;
use crate::warehouse::connection::unless_rejected;
use crate::warehouse::{
    Catalog, CatalogQueries, Column, Connection, Expressions, Pinning, Pins, Spelling, SqlResult,
    TablePin,
};

/// What a pinned read fails to make a number of, when another table has taken its name.
pub const REPLACED: &str = "the pinned table has been replaced";

impl Pins for Snowflake {
    fn pinning(&self) -> Pinning {
        Pinning::ByTable
    }

    fn pin(
        &self,
        connection: &mut dyn Connection,
        tables: &[Relation],
    ) -> SqlResult<Vec<TablePin>> {
        let before = tables.iter().map(|table| StoredTable::of(connection, table));
        let before = before.collect::<SqlResult<Vec<_>>>()?;
        let now = number(connection, "select date_part(epoch_millisecond, current_timestamp())")?;
        let pin = |(table, before): (&Relation, Option<StoredTable>)| match before.zip(now) {
            Some((before, now)) if before.has_history => before.pin(connection, table, now),
            _ => Ok(TablePin::Unpinned),
        };
        tables.iter().zip(before).map(pin).collect()
    }

    fn has_unpinned_data(&self, _: &mut dyn Connection) -> SqlResult<bool> {
        Ok(true)
    }

    fn version(
        &self,
        connection: &mut dyn Connection,
        table: &Relation,
    ) -> SqlResult<Option<String>> {
        Ok(StoredTable::of(connection, table)?.and_then(|state| state.version()))
    }

    /// `truncate` and `insert overwrite` leave the time of creation as it was.
    fn identity(&self, _: &mut dyn Connection, _: &Relation) -> SqlResult<Option<String>> {
        Ok(None)
    }

    fn reach_of_a_write(
        &self,
        _: &mut dyn Connection,
        _: &str,
    ) -> SqlResult<Option<Vec<Relation>>> {
        Ok(Some(Vec::new()))
    }

    fn last_commit(&self, _: &mut dyn Connection) -> SqlResult<Option<String>> {
        Ok(None)
    }

    /// It shows all that the role may call.
    fn user_functions(&self, connection: &mut dyn Connection) -> SqlResult<Option<Vec<String>>> {
        let found = unless_rejected(show::objects(connection, "show user functions in account"))?;
        Ok(found.map(|found| found.iter().map(|it| it.get("name").to_lowercase()).collect()))
    }

    fn digest(&self, columns: &[Column]) -> String {
        match columns {
            [] => "cast(count(*) as varchar)".into(),
            _ => self.checksum(columns),
        }
    }
}

/// What the catalog says of a table whose rows Snowflake stores itself.
struct StoredTable {
    /// In milliseconds. It follows the table in a swap.
    created: i64,
    last_commit: Option<i64>,
    columns: Vec<Column>,
    has_history: bool,
}

impl StoredTable {
    fn of(connection: &mut dyn Connection, table: &Relation) -> SqlResult<Option<StoredTable>> {
        let is_ordinary = |shown: &show::Object| {
            !["is_external", "is_hybrid", "is_iceberg"].iter().any(|kind| shown.is(kind))
        };
        let shown = unless_rejected(show::one(connection, "tables", table))?;
        let Some(shown) = shown.flatten().filter(is_ordinary) else { return Ok(None) };
        let created = number(connection, &format!("select {CREATED} from {}", listing(table)))?;
        let columns = unless_rejected(Snowflake.columns(connection, table))?;
        let Some((created, columns)) = created.zip(columns) else { return Ok(None) };
        Ok(Some(StoredTable {
            created,
            last_commit: last_commit(connection, table)?,
            columns,
            has_history: shown.get("retention_time").parse().is_ok_and(|days: u32| days > 0),
        }))
    }

    /// A change of columns is no commit.
    fn version(&self) -> Option<String> {
        let columns = crate::hash::of(serde_json::json!(self.columns).to_string());
        Some(format!("{} {} {}", self.created, self.last_commit?, &columns[..12]))
    }

    /// `now` was read after this state.
    fn pin(
        &self,
        connection: &mut dyn Connection,
        table: &Relation,
        now: i64,
    ) -> SqlResult<TablePin> {
        // A table that is swapped in has a history of its own, which would be read in silence.
        let guard = format!(
            "select cast(iff({CREATED} = {}, '1', '{REPLACED}') as integer) from {}",
            self.created,
            listing(table)
        );
        let sql = format!(
            "(select * from {} at(timestamp => to_timestamp_tz({now}, 3)) where ({guard}) = 1)",
            Snowflake.relation_sql(table)
        );
        let described = Snowflake.describe(connection, &format!("select * from {sql} as pinned"));
        if unless_rejected(described)?.is_none() || number(connection, &guard)? != Some(1) {
            return Ok(TablePin::Unpinned);
        }
        let is_unwritten = last_commit(connection, table)? == self.last_commit;
        Ok(TablePin::At { sql, version: self.version().filter(|_| is_unwritten) })
    }
}

const CREATED: &str = "max(date_part(epoch_millisecond, created))";

/// What follows `from` for the row of `table` in the catalog.
fn listing(table: &Relation) -> String {
    let database: String = table.database.iter().map(|it| Snowflake.quote_part(it) + ".").collect();
    let it = Snowflake.catalog_filter(table, Some(&table.name));
    format!("{database}information_schema.tables where {it}")
}

fn last_commit(connection: &mut dyn Connection, table: &Relation) -> SqlResult<Option<i64>> {
    let name = Snowflake.literal(&Snowflake.relation_sql(table));
    number(connection, &format!("select system$last_change_commit_time({name})"))
}

/// None if `query` is rejected, or gives no number.
fn number(connection: &mut dyn Connection, query: &str) -> SqlResult<Option<i64>> {
    let rows = unless_rejected(connection.query(query))?;
    Ok(rows.and_then(|rows| rows.scalar()?.parse().ok()))
}
