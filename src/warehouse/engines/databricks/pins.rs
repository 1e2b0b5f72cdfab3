//! Delta tables in Unity Catalog are pinned by version. A time later than the last commit is refused.

use super::Databricks;
use super::catalog::{is_in_hive, records};
use crate::sql::Relation;
use crate::warehouse::api::text;
use crate::warehouse::connection::unless_rejected;
use crate::warehouse::statements::no_rows_of;
use crate::warehouse::{
    Column, Connection, Expressions, Pinning, Pins, Spelling, SqlResult, TablePin,
};

/// What a pinned read raises when another table has taken its name.
pub const REPLACED: &str = "the pinned table has been replaced";

/// Commits that change no row and no column. Databricks makes the first three by itself.
const UPKEEP: [&str; 4] = ["OPTIMIZE", "VACUUM START", "VACUUM END", "SET TBLPROPERTIES"];
const MOST_COMMITS: usize = 50;
const CREATED: &str = "max(unix_millis(created))";

impl Pins for Databricks {
    fn pinning(&self) -> Pinning {
        Pinning::ByTable
    }

    /// The versions are read one straight after another, as one query would read them.
    fn pin(
        &self,
        connection: &mut dyn Connection,
        tables: &[Relation],
    ) -> SqlResult<Vec<TablePin>> {
        let created = tables.iter().map(|table| created(connection, table));
        let created = created.collect::<SqlResult<Vec<_>>>()?;
        let mut found = Vec::new();
        for (table, created) in tables.iter().zip(created) {
            let history = created.map(|_| History::of(connection, table)).transpose()?;
            found.push(created.zip(history.flatten()));
        }
        let pin = |(table, found): (&Relation, Option<(i64, History)>)| match found {
            Some((created, history)) => history.pin(connection, table, created),
            None => Ok(TablePin::Unpinned),
        };
        tables.iter().zip(found).map(pin).collect()
    }

    fn has_unpinned_data(&self, _: &mut dyn Connection) -> SqlResult<bool> {
        Ok(true)
    }

    fn version(
        &self,
        connection: &mut dyn Connection,
        table: &Relation,
    ) -> SqlResult<Option<String>> {
        Ok(History::of(connection, table)?.map(|history| history.last_write))
    }

    /// An overwrite leaves the table itself, and its commit looks like that of a daily run.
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

    /// It lists all that this login may call, but for those in the Hive metastore, which read no tables.
    fn user_functions(&self, connection: &mut dyn Connection) -> SqlResult<Option<Vec<String>>> {
        let query = "select distinct lower(routine_name) from system.information_schema.routines";
        Ok(unless_rejected(connection.query(query))?.map(|rows| rows.texts().flatten().collect()))
    }

    fn digest(&self, columns: &[Column]) -> String {
        match columns {
            [] => "cast(count(*) as string)".into(),
            _ => self.checksum(columns),
        }
    }
}

pub struct History {
    pub latest: i64,
    /// The number and the time of the last commit that was not upkeep. A new table counts from 0 again.
    pub last_write: String,
}

impl History {
    /// None for a view, and for a table that is not Delta's.
    pub fn of(connection: &mut dyn Connection, table: &Relation) -> SqlResult<Option<History>> {
        let name = Databricks.relation_sql(table);
        let describe = format!("describe history {name} limit {MOST_COMMITS}");
        let commits = unless_rejected(records(connection, &describe))?.unwrap_or_default();
        let write = commits.iter().find(|commit| !UPKEEP.contains(&text(&commit["operation"])));
        let latest = commits.first().and_then(|commit| text(&commit["version"]).parse().ok());
        Ok(latest.zip(write.or(commits.last())).map(|(latest, write)| History {
            latest,
            last_write: format!("{} {}", text(&write["version"]), text(&write["timestamp"])),
        }))
    }

    pub fn source(&self, table: &Relation) -> String {
        format!("{} version as of {}", Databricks.relation_sql(table), self.latest)
    }

    /// A table with a row filter or a mask refuses the read.
    fn pin(
        self,
        connection: &mut dyn Connection,
        table: &Relation,
        created: i64,
    ) -> SqlResult<TablePin> {
        // Another table of this name has versions of its own, which would be read in silence.
        let query = format!(
            "select * from {} where (select if({CREATED} = {created}, true, raise_error('{REPLACED}')) from {})",
            self.source(table),
            Databricks.listing("tables", table, Some(&table.name))
        );
        Ok(match unless_rejected(connection.query(&no_rows_of(&query)))? {
            Some(_) => TablePin::At { sql: format!("({query})"), version: Some(self.last_write) },
            None => TablePin::Unpinned,
        })
    }
}

/// When the catalog got `table`, if it is a plain Delta table.
fn created(connection: &mut dyn Connection, table: &Relation) -> SqlResult<Option<i64>> {
    if is_in_hive(table) {
        return Ok(None);
    }
    let query = format!(
        "select {CREATED} from {} and data_source_format = 'DELTA' and table_type in \
         ('MANAGED', 'EXTERNAL', 'MANAGED_SHALLOW_CLONE', 'EXTERNAL_SHALLOW_CLONE')",
        Databricks.listing("tables", table, Some(&table.name))
    );
    Ok(unless_rejected(connection.query(&query))?.and_then(|rows| rows.scalar()?.parse().ok()))
}
