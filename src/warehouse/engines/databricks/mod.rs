//! Databricks's Delta tables in Unity Catalog, through dbt-databricks's login. Each statement
//! commits by itself, so a run holds a lease, and a swap overwrites the live table in one commit.

mod activity;
mod catalog;
mod create;
mod dialect;
mod engine_type;
mod expressions;
mod fault;
mod obstacles;
mod pins;
mod privileges;
pub(super) mod profile;
mod properties;
mod publish;
mod table_metadata;
mod views;

pub use self::engine_type::Databricks;
use self::table_metadata::TableMetadata;
use crate::project::Node;
use crate::sql::Relation;
use crate::warehouse::api::names;
use crate::warehouse::connection::unless_rejected;
use crate::warehouse::{
    Activity, Commit, Connection, Engine, Estimates, Exclusion, Fill, Locks, Spelling, SqlResult,
    TableConfig,
};

impl Engine for Databricks {}

impl Locks for Databricks {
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
        // If that is refused, the caller waits for the statement to end by itself.
        let _ = activity::end(connection, id);
    }
}

impl Fill for Databricks {
    fn commit(&self) -> Commit {
        Commit::Separately
    }

    /// dbt-databricks sends none when it makes a table.
    fn takes_sql_header(&self) -> bool {
        false
    }

    /// With no partitions and no clustering it empties the whole table.
    fn overwrites_only_its_days(&self, model: &Node, time: Option<&str>, _: &str) -> bool {
        let keys = ["partition_by", "liquid_clustered_by"].map(|key| names(model.setting(key)));
        time.is_some_and(|time| keys.concat().iter().any(|key| key.eq_ignore_ascii_case(time)))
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
        create::empty_table(connection, table, query, config)
    }

    fn create_ledger(
        &self,
        connection: &mut dyn Connection,
        ledger: &Relation,
        columns: &str,
    ) -> SqlResult<()> {
        let ledger = self.relation_sql(ledger);
        let create = format!("create table if not exists {ledger} ({columns}) using delta");
        connection.execute(&create).map(drop)
    }

    /// It never conflicts with an insert.
    fn compact(&self, connection: &mut dyn Connection, table: &Relation) -> SqlResult<()> {
        connection.execute(&format!("optimize {}", self.relation_sql(table))).map(drop)
    }
}

impl Estimates for Databricks {
    fn table_bytes(
        &self,
        connection: &mut dyn Connection,
        table: &Relation,
    ) -> SqlResult<Option<u64>> {
        let mut found = TableMetadata::default();
        unless_rejected(found.read_detail(connection, table))?;
        Ok(found.bytes)
    }

    fn bills_for_bytes(&self) -> bool {
        false
    }
}
