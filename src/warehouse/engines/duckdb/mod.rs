//! DuckDB: renames are transactional and views follow the name, but an indexed table cannot be renamed.

mod constraints;
mod dialect;
mod engine_type;
mod fault;
mod functions;
mod indexes;
mod names;
mod pins;
mod privileges;
mod storage;
mod table_metadata;
mod views;

use self::dialect::is_relation;
pub use self::engine_type::DuckDb;
use crate::project::{Node, Project, Target};
use crate::sql::Relation;
use crate::warehouse::engine::renames;
use crate::warehouse::statements::{column_list, execute_each, no_rows_of};
use crate::warehouse::{
    Catalog, Column, Commit, Connection, Definitions, Engine, Estimates, Exchange, Exclusion,
    Expressions, Fill, Locks, Obstacles, Publication, Publish, Rows, Spelling, SqlResult, Swap,
    TableConfig,
};

impl Engine for DuckDb {}

impl Expressions for DuckDb {
    fn checksum(&self, columns: &[Column]) -> String {
        format!("cast(sum(hash(cast(row({}) as varchar))) as varchar)", column_list(self, columns))
    }

    /// The outer `hash` mixes the columns' hashes, so that two rows cannot trade values unseen.
    fn change_checksum(&self, columns: &[Column]) -> String {
        // Text goes in as bytes, as a collation would hide a change of case.
        let value = |column: &Column| match self.quote(&column.name) {
            name if column.data_type.contains("VARCHAR") => format!("encode({name}::varchar)"),
            name => name,
        };
        let values: Vec<_> = columns.iter().map(value).collect();
        format!("cast(sum(hash(hash({}))) as varchar)", values.join(", "))
    }

    /// `hash` may change with any release, so this takes MD5.
    fn key_hash(&self, values: &[String]) -> String {
        let texts: Vec<_> = values.iter().map(|value| key_text(value)).collect();
        format!("cast('0x' || left(md5(concat_ws('|', {})), 4) as integer)", texts.join(", "))
    }
}

impl Definitions for DuckDb {
    fn view_sql(
        &self,
        connection: &mut dyn Connection,
        view: &Relation,
    ) -> SqlResult<Option<String>> {
        views::query_of(connection, view)
    }

    fn aggregates(&self, connection: &mut dyn Connection) -> SqlResult<Option<Vec<String>>> {
        functions::aggregates(connection).map(Some)
    }
}

impl Obstacles for DuckDb {
    /// A shadow is made with all of the adapter's settings.
    fn config_obstacles(&self, _: &Project, _: &Node) -> Vec<String> {
        Vec::new()
    }

    fn obstacles(
        &self,
        connection: &mut dyn Connection,
        live: &Relation,
        new_columns: Option<&[Column]>,
        replaced_views: &[Relation],
    ) -> SqlResult<Vec<String>> {
        let mut found = constraints::keys_to(connection, live)?;
        found.extend(constraints::keys_from(connection, live)?);
        if let Some(columns) = new_columns {
            found.extend(views::broken_by(connection, live, columns, replaced_views)?);
        }
        Ok(found)
    }

    /// The new table brings its own layout.
    fn layout_obstacle(
        &self,
        _: &mut dyn Connection,
        _: &Relation,
        _: &TableConfig,
    ) -> SqlResult<Option<String>> {
        Ok(None)
    }

    /// No trigger or foreign key carries a delete to other rows.
    fn repair_obstacle(
        &self,
        _: &mut dyn Connection,
        _: &Relation,
        _: &str,
        _: &TableConfig,
    ) -> SqlResult<Option<String>> {
        Ok(None)
    }

    /// There are no roles.
    fn hidden_rows(&self, _: &mut dyn Connection, _: &Relation) -> SqlResult<Option<String>> {
        Ok(None)
    }

    /// There are no roles.
    fn ledger_grant(&self, _: &mut dyn Connection, _: &Relation) -> SqlResult<Option<String>> {
        Ok(None)
    }

    fn is_needed(&self, connection: &mut dyn Connection, table: &Relation) -> SqlResult<bool> {
        Ok(!self.dependants(connection, table)?.is_empty()
            || !constraints::keys_to(connection, table)?.is_empty())
    }
}

impl Locks for DuckDb {
    fn exclusion(&self) -> Exclusion {
        Exclusion::FileLock
    }

    fn shows_commits_at_once(&self) -> bool {
        true
    }
}

impl Fill for DuckDb {
    fn commit(&self) -> Commit {
        Commit::WithLedger
    }

    /// One query already uses every core, and chunks side by side would share one memory limit.
    fn default_threads(&self, _: &Target) -> usize {
        1
    }

    fn takes_sql_header(&self) -> bool {
        true
    }

    fn overwrites_only_its_days(&self, _: &Node, _: Option<&str>, _: &str) -> bool {
        true
    }

    fn has_dbts_own_merge(&self) -> bool {
        false
    }

    fn create_empty(
        &self,
        connection: &mut dyn Connection,
        table: &Relation,
        query: &str,
        config: &TableConfig,
    ) -> SqlResult<()> {
        let body = match &config.contract {
            Some(contract) => format!("({})", contract.definitions(self, |_| true)),
            None => format!("as {}", no_rows_of(query)),
        };
        connection.execute(&format!("create table {} {body}", table.sql()))?;
        config.write_comments(self, connection, table)
    }
}

impl Publish for DuckDb {
    fn swap(&self) -> Swap {
        Swap::Transaction
    }

    fn prepare(
        &self,
        connection: &mut dyn Connection,
        live: Option<&Relation>,
        incoming: &Relation,
        config: &TableConfig,
    ) -> SqlResult<Vec<String>> {
        let Some(live) = live else { return Ok(Vec::new()) };
        if is_bare(connection, live)? {
            return Ok(Vec::new());
        }
        let mut remarks = constraints::copy(connection, live, incoming, config.contract.is_some())?;
        remarks.extend(table_metadata::copy(connection, live, incoming)?);
        remarks.extend(indexes::of(connection, live, incoming)?.iter().filter_map(|i| i.remark()));
        Ok(remarks)
    }

    /// No other process has the file.
    fn hold_off_writers(&self, _: &[Relation], _: &[Relation]) -> Option<String> {
        None
    }

    fn publish(&self, connection: &mut dyn Connection, publication: &Publication) -> SqlResult<()> {
        for exchange in &publication.exchanges {
            let carried = match exchange.old {
                Some(_) => indexes::of(connection, &exchange.live, &exchange.incoming)?,
                None => Vec::new(),
            };
            execute_each(connection, carried.iter().map(|index| index.drop_sql()))?;
            execute_each(connection, renames(self, exchange))?;
            execute_each(connection, carried.iter().filter_map(|index| index.create_sql()))?;
        }
        publication.views.iter().try_for_each(|change| views::replace(connection, change))
    }

    /// Tables only change names, so no row is overwritten.
    fn keep_late_writes(
        &self,
        _: &mut dyn Connection,
        _: &Exchange,
        _: &Relation,
    ) -> SqlResult<bool> {
        Ok(false)
    }
}

impl Estimates for DuckDb {
    fn table_bytes(
        &self,
        connection: &mut dyn Connection,
        table: &Relation,
    ) -> SqlResult<Option<u64>> {
        storage::bytes_of(connection, table)
    }

    fn survey(
        &self,
        connection: &mut dyn Connection,
        tables: &[Relation],
    ) -> SqlResult<Vec<(String, Rows)>> {
        Ok([dialect::survey(connection, tables)?, storage::survey(connection, tables)?].concat())
    }

    fn bills_for_bytes(&self) -> bool {
        false
    }
}

/// Whether `table` has no constraint, index, default or comment. Most of dbt's have none.
fn is_bare(connection: &mut dyn Connection, table: &Relation) -> SqlResult<bool> {
    let it = is_relation("table_name", table);
    let found = connection.query(&format!(
        "select 1 from duckdb_tables() where {it} and (index_count + check_constraint_count > 0 or comment <> '') \
         union all select 1 from duckdb_columns() where {it} \
         and (not is_nullable or column_default is not null or comment <> '')"
    ))?;
    Ok(found.rows.is_empty())
}

/// Text that is the same for equal values. Those of a type with no such text all give ''.
fn key_text(value: &str) -> String {
    let (kind, text) = (format!("typeof({value})"), format!("cast({value} as varchar)"));
    format!(
        "coalesce(case \
         when regexp_full_match({kind}, '.*INT|U?INTEGER|DECIMAL.*\\)|DOUBLE|FLOAT') \
         then ltrim(split_part({text}, '.', 1), '-0') \
         when {kind} = 'TIMESTAMP WITH TIME ZONE' \
         then replace(cast(make_timestamp(epoch_us(try_cast({value} as timestamptz))) as varchar), ' 00:00:00', '') \
         when regexp_full_match({kind}, 'DATE|TIMESTAMP(_.?S)?') then replace(left({text}, 19), ' 00:00:00', '') \
         when regexp_full_match({kind}, 'VARCHAR[^\\[]*|ENUM.*\\)|UUID|BOOLEAN|BLOB') \
         then lower(strip_accents(rtrim({text}))) end, '')"
    )
}
