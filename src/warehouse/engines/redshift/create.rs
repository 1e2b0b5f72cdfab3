//! Making tables. Until it is shared or published, a table of ours is closed to other users.

use super::{Redshift, grants, layout, table_metadata, views};
use crate::project::{Node, Target};
use crate::sql::{Relation, scan, subquery};
use crate::warehouse::statements::{self, no_rows_of};
use crate::warehouse::{Catalog, Commit, Connection, Fill, SqlResult, TableConfig};

impl Fill for Redshift {
    fn commit(&self) -> Commit {
        Commit::WithLedger
    }

    /// One query uses the whole cluster, and writers to one table take turns.
    fn default_threads(&self, _: &Target) -> usize {
        1
    }

    fn takes_sql_header(&self) -> bool {
        true
    }

    /// The adapter has no such strategy.
    fn overwrites_only_its_days(&self, _: &Node, _: Option<&str>, _: &str) -> bool {
        false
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
        let (name, layout) = (table.sql(), layout::clauses(config));
        connection.execute(&match &config.contract {
            Some(contract) => {
                let columns = contract.definitions(self, |it| !it.starts_with("check"));
                format!("create table {name} ({columns}){layout}")
            }
            None => format!("create table {name}{layout} as {}", no_rows_of(query)),
        })?;
        grants::close(connection, table)?;
        table_metadata::mark_shadow(connection, table, config)
    }

    fn create_as(
        &self,
        connection: &mut dyn Connection,
        table: &Relation,
        query: &str,
    ) -> SqlResult<Option<u64>> {
        self.create_sorted(connection, table, query, &[])
    }

    /// The table is closed before it has a row. Only an `insert` tells how many it wrote.
    fn create_sorted(
        &self,
        connection: &mut dyn Connection,
        table: &Relation,
        query: &str,
        order: &[String],
    ) -> SqlResult<Option<u64>> {
        let key = if order.is_empty() {
            String::new()
        } else {
            format!(" sortkey ({})", order.join(", "))
        };
        connection.execute(&format!(
            "create table {}{key} as {}",
            table.sql(),
            no_rows_of(query)
        ))?;
        let filled = fill_new(connection, table, query);
        if filled.is_err() && connection.is_between_transactions() {
            // The first error is the one to tell.
            let _ = self.drop_table(connection, table);
        }
        filled
    }

    /// Only a late-binding view can read external tables, and it must name each table's schema.
    fn create_view(
        &self,
        connection: &mut dyn Connection,
        view: &Relation,
        query: &str,
    ) -> SqlResult<()> {
        let has_schemas = scan::reads(query).tables.iter().all(|table| table.name.len() > 1);
        let query = if has_schemas { views::late_binding(query) } else { query.to_owned() };
        connection.execute(&statements::replace_view(self, view, &query))?;
        grants::close(connection, view)
    }

    /// `if not exists` may need the right to create a table, even if it exists.
    fn create_ledger(
        &self,
        connection: &mut dyn Connection,
        ledger: &Relation,
        columns: &str,
    ) -> SqlResult<()> {
        if self.kind(connection, ledger)?.is_none() {
            connection
                .execute(&format!("create table if not exists {} ({columns})", ledger.sql()))?;
        }
        Ok(())
    }
}

fn fill_new(
    connection: &mut dyn Connection,
    table: &Relation,
    query: &str,
) -> SqlResult<Option<u64>> {
    let (name, rows) = (table.sql(), format!("select * from {} as model", subquery(query)));
    grants::close(connection, table)?;
    // The manual does not say that a new table takes its query's collations. A union fails if they differ.
    Redshift.describe(connection, &format!("{rows} union all select * from {name}"))?;
    connection.execute(&format!("insert into {name} {rows}"))
}
