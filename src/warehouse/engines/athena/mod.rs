//! Athena's Iceberg tables, through dbt-athena's login. Its queries are Trino's and its DDL is
//! Hive's. As on Trino, a run holds a lease and a swap is two renames.

mod activity;
mod create;
mod denied;
mod dialect;
mod drop;
mod engine_type;
mod fault;
mod glue;
mod names;
mod partitions;
mod pins;
mod privileges;
mod query;
mod session;

pub use self::engine_type::Athena;
use super::trino::TRINO;
use crate::project::{Node, Project};
use crate::sql::Relation;
use crate::sql::time::TimeType;
use crate::warehouse::engine::renames;
use crate::warehouse::statements::{execute_each, replace_view};
use crate::warehouse::view_probe::ColumnChange;
use crate::warehouse::{
    Activity, Catalog, CatalogQueries, Column, Commit, Connection, Definitions, Engine, Estimates,
    Exchange, Exclusion, Expressions, Fault, Fill, Locks, Obstacles, Publication, Publish,
    Spelling, SqlResult, Swap, TableConfig,
};

impl Engine for Athena {}

impl Expressions for Athena {
    fn epoch_now(&self) -> &'static str {
        TRINO.epoch_now()
    }

    fn local_date(&self, instant: &str, kind: TimeType, zone: &str) -> String {
        TRINO.local_date(instant, kind, zone)
    }

    fn checksum(&self, columns: &[Column]) -> String {
        TRINO.checksum(columns)
    }

    fn change_checksum(&self, columns: &[Column]) -> String {
        TRINO.change_checksum(columns)
    }

    fn key_hash(&self, values: &[String]) -> String {
        TRINO.key_hash(values)
    }
}

impl Definitions for Athena {
    fn view_sql(
        &self,
        connection: &mut dyn Connection,
        view: &Relation,
    ) -> SqlResult<Option<String>> {
        let query = format!(
            "{} and table_name = {}",
            self.views_sql(view),
            self.literal(&self.stored_name(&view.name))
        );
        Ok(connection.query(&query)?.texts().next().map(|row| row[2].trim().to_owned()))
    }
}

impl Obstacles for Athena {
    fn config_obstacles(&self, project: &Project, model: &Node) -> Vec<String> {
        create::config_obstacles(project, model)
    }

    fn obstacles(
        &self,
        connection: &mut dyn Connection,
        live: &Relation,
        new_columns: Option<&[Column]>,
        replaced_views: &[Relation],
    ) -> SqlResult<Vec<String>> {
        let before = &self.columns(connection, live)?;
        let snapshots = live.sibling(format!("{}$snapshots", live.name)).sql();
        match connection.query(&format!("select * from {snapshots} limit 0")) {
            _ if before.is_empty() => return Ok(Vec::new()),
            Err(error) if error.fault == Fault::User && !error.is_denied() => {
                let obstacle = "it is not an Iceberg table, so Athena cannot rename it; \
                                rebuild it as one with `dbt run --full-refresh`";
                return Ok(vec![obstacle.into()]);
            }
            outcome => outcome?,
        };
        let after = new_columns.unwrap_or(before);
        let change = ColumnChange { dialect: self, table: live, before, after, replaced_views };
        change.broken_views(self, connection)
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

    fn repair_obstacle(
        &self,
        connection: &mut dyn Connection,
        live: &Relation,
        replaced: &str,
        config: &TableConfig,
    ) -> SqlResult<Option<String>> {
        partitions::repair_obstacle(connection, live, replaced, config)
    }

    /// No statement shows Lake Formation's filters, so they go unseen.
    fn hidden_rows(&self, _: &mut dyn Connection, _: &Relation) -> SqlResult<Option<String>> {
        Ok(None)
    }

    /// The service's own error names the missing privilege.
    fn ledger_grant(&self, _: &mut dyn Connection, _: &Relation) -> SqlResult<Option<String>> {
        Ok(None)
    }

    fn is_needed(&self, connection: &mut dyn Connection, table: &Relation) -> SqlResult<bool> {
        Ok(!self.dependants(connection, table)?.is_empty())
    }
}

impl Locks for Athena {
    fn exclusion(&self) -> Exclusion {
        Exclusion::Lease
    }

    fn shows_commits_at_once(&self) -> bool {
        true
    }

    fn shows_activity(&self) -> bool {
        true
    }

    fn activity(&self, connection: &mut dyn Connection, tag: &str) -> SqlResult<Option<Activity>> {
        activity::of(connection, tag)
    }

    fn end_query(&self, connection: &mut dyn Connection, id: &str) {
        // If we may not, the caller waits for the query to end by itself.
        let _ = activity::end(connection, id);
    }
}

impl Fill for Athena {
    fn commit(&self) -> Commit {
        Commit::Separately
    }

    fn takes_sql_header(&self) -> bool {
        false
    }

    fn overwrites_only_its_days(&self, _: &Node, _: Option<&str>, _: &str) -> bool {
        true
    }

    fn has_dbts_own_merge(&self) -> bool {
        true
    }

    fn create_empty(
        &self,
        connection: &mut dyn Connection,
        table: &Relation,
        query: &str,
        config: &TableConfig,
    ) -> SqlResult<()> {
        create::empty_table(connection, table, query, config)
    }

    fn create_ledger(
        &self,
        connection: &mut dyn Connection,
        ledger: &Relation,
        columns: &str,
    ) -> SqlResult<()> {
        create::ledger(connection, ledger, columns)
    }

    fn drop_table(&self, connection: &mut dyn Connection, table: &Relation) -> SqlResult<()> {
        drop::table(connection, table)
    }
}

impl Publish for Athena {
    fn swap(&self) -> Swap {
        Swap::Stepwise
    }

    fn prepare(
        &self,
        _: &mut dyn Connection,
        _: Option<&Relation>,
        incoming: &Relation,
        config: &TableConfig,
    ) -> SqlResult<Vec<String>> {
        let has_docs = config.table_comment.is_some() || !config.column_comments.is_empty();
        let remark =
            format!("{incoming} gets the descriptions of `persist_docs` at the next `dbt run`");
        Ok(has_docs.then_some(remark).into_iter().collect())
    }

    /// There are no table locks.
    fn hold_off_writers(&self, _: &[Relation], _: &[Relation]) -> Option<String> {
        None
    }

    fn rename(&self, from: &Relation, to: &Relation) -> String {
        format!("alter table {} rename to {}", self.table_in_ddl(from), self.table_in_ddl(to))
    }

    fn publish(&self, connection: &mut dyn Connection, publication: &Publication) -> SqlResult<()> {
        let renames = publication.exchanges.iter().flat_map(|exchange| renames(self, exchange));
        let views =
            publication.views.iter().map(|change| replace_view(self, &change.view, &change.query));
        execute_each(connection, renames.chain(views))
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

impl Estimates for Athena {
    fn table_bytes(
        &self,
        connection: &mut dyn Connection,
        table: &Relation,
    ) -> SqlResult<Option<u64>> {
        TRINO.table_bytes(connection, table)
    }

    fn bills_for_bytes(&self) -> bool {
        true
    }
}
