//! Snowflake, through dbt-snowflake's login: no locks, and DDL commits, so a run holds a lease and
//! a swap is one `swap with`.

mod create;
mod denied;
mod dialect;
mod engine_type;
mod fault;
mod names;
mod obstacles;
mod pins;
mod privileges;
pub(super) mod profile;
mod publish;
mod roles;
mod show;
mod table_metadata;
mod views;

use serde_json::Value as Json;

pub use self::engine_type::Snowflake;
use crate::project::{Node, Project};
use crate::sql::time::TimeType;
use crate::sql::{Relation, subquery};
use crate::warehouse::api::names;
use crate::warehouse::statements::bare;
use crate::warehouse::{
    Catalog, Column, Commit, Connection, Definitions, Engine, Estimates, Exchange, Exclusion,
    Expressions, Fill, Locks, Obstacles, Publication, Publish, Spelling, SqlResult, Swap,
    TableConfig,
};

impl Engine for Snowflake {}

impl Expressions for Snowflake {
    fn epoch_now(&self) -> &'static str {
        "cast(date_part(epoch_second, current_timestamp()) as bigint)"
    }

    /// Snowflake's `values` takes only some expressions.
    fn timed_rows(&self, rows: &[&str]) -> String {
        format!("select *, {} from (values ({})) as entries", self.epoch_now(), rows.join("), ("))
    }

    fn local_date(&self, instant: &str, kind: TimeType, zone: &str) -> String {
        let of_epoch = |seconds: &str| {
            format!(
                "dateadd(second, cast(floor({seconds}) as bigint), cast('1970-01-01' as timestamp_ntz))"
            )
        };
        let zone = self.literal(zone);
        let arguments = match kind {
            TimeType::Timestamp => format!("'UTC', {zone}, {instant}"),
            TimeType::Epoch => format!("'UTC', {zone}, {}", of_epoch(instant)),
            TimeType::EpochMillis => {
                format!("'UTC', {zone}, {}", of_epoch(&format!("({instant}) / 1000")))
            }
            _ => format!("{zone}, {instant}"),
        };
        format!("cast(convert_timezone({arguments}) as date)")
    }

    fn checksum(&self, columns: &[Column]) -> String {
        let value = |column: &Column| match self.quote(&column.name) {
            name if self.can_group(&column.data_type) => name,
            name => self.as_text(&name, &column.data_type),
        };
        let values: Vec<_> = columns.iter().map(value).collect();
        format!("cast(sum(hash({})) as varchar)", values.join(", "))
    }

    /// Snowflake compares text with numbers and times by converting it, so equal ones give one text.
    fn key_hash(&self, values: &[String]) -> String {
        let key_text = |value: &String| {
            let text = format!("cast({value} as varchar)");
            format!(
                "coalesce(cast(try_cast({text} as double) + 0 as varchar), \
                 cast(date_part(epoch_second, try_cast({text} as timestamp_tz)) as varchar), \
                 lower(trim({text})), '')"
            )
        };
        let texts: Vec<_> = values.iter().map(key_text).collect();
        format!("abs(hash({}) % 65536)", texts.join(" || '|' || "))
    }
}

impl Definitions for Snowflake {
    fn view_sql(
        &self,
        connection: &mut dyn Connection,
        view: &Relation,
    ) -> SqlResult<Option<String>> {
        views::query_of(connection, view)
    }
}

impl Obstacles for Snowflake {
    fn config_obstacles(&self, _: &Project, model: &Node) -> Vec<String> {
        create::config_obstacles(model)
    }

    fn obstacles(
        &self,
        connection: &mut dyn Connection,
        live: &Relation,
        new_columns: Option<&[Column]>,
        replaced_views: &[Relation],
    ) -> SqlResult<Vec<String>> {
        let mut found = obstacles::of_table(connection, live)?;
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

    fn hidden_rows(
        &self,
        connection: &mut dyn Connection,
        table: &Relation,
    ) -> SqlResult<Option<String>> {
        obstacles::hidden_rows(connection, table)
    }

    /// The service's own error names the missing privilege.
    fn ledger_grant(&self, _: &mut dyn Connection, _: &Relation) -> SqlResult<Option<String>> {
        Ok(None)
    }

    fn is_needed(&self, connection: &mut dyn Connection, table: &Relation) -> SqlResult<bool> {
        Ok(!self.dependants(connection, table)?.is_empty())
    }
}

impl Locks for Snowflake {
    fn exclusion(&self) -> Exclusion {
        Exclusion::Lease
    }

    /// Only an account with `READ_CONSISTENCY_MODE = 'GLOBAL'` promises that.
    fn shows_commits_at_once(&self) -> bool {
        false
    }
}

impl Fill for Snowflake {
    fn commit(&self) -> Commit {
        Commit::Separately
    }

    fn takes_sql_header(&self) -> bool {
        true
    }

    /// It empties the whole table.
    fn overwrites_only_its_days(&self, _: &Node, _: Option<&str>, _: &str) -> bool {
        false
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

    fn in_stored_order(&self, query: String, model: &Node) -> String {
        match names(model.setting("cluster_by")).join(", ") {
            keys if keys.is_empty() => query,
            keys => format!("select * from {} as sorted order by {keys}", subquery(&query)),
        }
    }
}

impl Publish for Snowflake {
    fn swap(&self) -> Swap {
        Swap::Stepwise
    }

    fn swap_leaves_a_gap(&self) -> bool {
        false
    }

    fn prepare(
        &self,
        connection: &mut dyn Connection,
        live: Option<&Relation>,
        incoming: &Relation,
        config: &TableConfig,
    ) -> SqlResult<Vec<String>> {
        table_metadata::give(connection, live, incoming, config)
    }

    fn share_grants(
        &self,
        connection: &mut dyn Connection,
        live: &Relation,
        shadow: &Relation,
    ) -> SqlResult<()> {
        table_metadata::share_with_readers(connection, live, shadow)
    }

    /// There are no table locks.
    fn hold_off_writers(&self, _: &[Relation], _: &[Relation]) -> Option<String> {
        None
    }

    /// A bare new name would move the table to the session's schema.
    fn rename(&self, from: &Relation, to: &Relation) -> String {
        format!("alter table {} rename to {}", self.relation_sql(from), self.relation_sql(to))
    }

    fn publish(&self, connection: &mut dyn Connection, publication: &Publication) -> SqlResult<()> {
        for exchange in &publication.exchanges {
            publish::exchange(connection, exchange)?;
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

    fn finish_exchange(
        &self,
        connection: &mut dyn Connection,
        exchange: &Exchange,
    ) -> SqlResult<()> {
        publish::exchange(connection, exchange)
    }
}

impl Estimates for Snowflake {
    fn table_bytes(
        &self,
        connection: &mut dyn Connection,
        table: &Relation,
    ) -> SqlResult<Option<u64>> {
        Ok(show::one(connection, "tables", table)?
            .and_then(|table| table.get("bytes").parse().ok()))
    }

    fn bills_for_bytes(&self) -> bool {
        false
    }

    fn tells_bytes_read(&self) -> bool {
        true
    }

    fn bytes_read(&self, connection: &mut dyn Connection, query: &str) -> SqlResult<Option<u64>> {
        if query.starts_with(obstacles::LIST_POLICIES) {
            return Ok(Some(0));
        }
        let plan = connection.query(&format!("explain using json {}", bare(query)))?;
        let plan: Json =
            serde_json::from_str(plan.scalar().unwrap_or_default()).unwrap_or_default();
        Ok(plan["GlobalStats"]["bytesAssigned"].as_u64())
    }
}
