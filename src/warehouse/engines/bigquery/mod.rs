//! BigQuery, through dbt-bigquery's login. It has no locks and no DDL in transactions, so a run
//! holds a lease, and a swap is a copy job.

mod denied;
mod dialect;
mod engine_type;
mod expiry;
mod fault;
mod layout;
mod names;
mod pins;
mod privileges;
pub(super) mod profile;
mod publish;
pub(super) mod rewrite;
mod session;
mod table;
mod table_copy;
mod table_metadata;

use std::time::Duration;

use serde_json::{Value as Json, json};

pub use self::engine_type::BigQuery;
use self::layout::Layout;
use crate::project::{Node, Project};
use crate::sql::Relation;
use crate::sql::time::TimeType;
use crate::warehouse::api::{self, names, text};
use crate::warehouse::statements::{column_list, no_rows_of};
use crate::warehouse::view_probe::ColumnChange;
use crate::warehouse::{
    Activity, Catalog, ChunkScript, Column, Commit, Connection, Definitions, Engine, Estimates,
    Exchange, Exclusion, Expressions, Fill, Locks, Obstacles, Publication, Publish, Spelling,
    SqlResult, Swap, TableConfig,
};

/// A shadow would lack what these give a table.
const UNSUPPORTED_SETTINGS: [&str; 5] = [
    "kms_key_name",
    "hours_to_expiration",
    "resource_tags",
    "enable_change_history",
    "catalog_name",
];

impl Engine for BigQuery {}

impl Expressions for BigQuery {
    fn epoch_now(&self) -> &'static str {
        "unix_seconds(current_timestamp())"
    }

    fn local_date(&self, instant: &str, kind: TimeType, zone: &str) -> String {
        let instant = match kind {
            TimeType::Epoch => format!("timestamp_seconds(cast(floor({instant}) as int64))"),
            TimeType::EpochMillis => format!("timestamp_millis(cast(floor({instant}) as int64))"),
            _ => format!("cast({instant} as timestamp)"),
        };
        format!("date({instant}, {})", self.literal(zone))
    }

    fn checksum(&self, columns: &[Column]) -> String {
        let row = format!("to_json_string(struct({}))", column_list(self, columns));
        format!("cast(sum(cast(farm_fingerprint({row}) as numeric)) as string)")
    }

    fn key_hash(&self, values: &[String]) -> String {
        // Numbers of two types may be equal, as may a date and a datetime, and structs with other field names.
        let key_text = |value: &String| {
            let text = format!("trim(to_json_string({value}), '\"')");
            format!(
                "case when starts_with({text}, '{{') then '' else coalesce(\
                 cast(safe_cast({text} as float64) + 0 as string), \
                 lower(replace({text}, 'T00:00:00', '')), 'null') end"
            )
        };
        let texts: Vec<_> = values.iter().map(key_text).collect();
        format!("abs(mod(farm_fingerprint({}), 65536))", texts.join(" || '|' || "))
    }

    fn fail_with(&self, text: &str) -> String {
        format!("error({text})")
    }
}

impl Definitions for BigQuery {
    fn view_sql(
        &self,
        connection: &mut dyn Connection,
        view: &Relation,
    ) -> SqlResult<Option<String>> {
        Ok(table::find(connection, view)?["view"]["query"]
            .as_str()
            .map(|query| query.trim().into()))
    }
}

impl Obstacles for BigQuery {
    fn config_obstacles(&self, _: &Project, model: &Node) -> Vec<String> {
        let is_set = |key: &&str| !matches!(model.setting(key), Json::Null | Json::Bool(false));
        let settings = UNSUPPORTED_SETTINGS.into_iter().filter(is_set);
        let mut found: Vec<_> =
            settings.map(|key| format!("a shadow would not have its `{key}`")).collect();
        if model.setting("partition_by")["time_ingestion_partitioning"] == true {
            found.push("it is partitioned by ingestion time".into());
        }
        let node = model.json();
        for (name, column) in node["columns"].as_object().into_iter().flatten() {
            if !names(&column["policy_tags"]).is_empty() {
                found.push(format!("a shadow would not have the policy tags of `{name}`"));
            }
            if name.contains('.') && model.setting("contract")["enforced"] == true {
                found.push(format!("its contract names the nested field `{name}`"));
            }
        }
        found
    }

    fn obstacles(
        &self,
        connection: &mut dyn Connection,
        live: &Relation,
        new_columns: Option<&[Column]>,
        replaced_views: &[Relation],
    ) -> SqlResult<Vec<String>> {
        let table = table::get(connection, live)?;
        let mut found = Vec::from_iter(table::policy(connection, live)?);
        if table["type"] != "TABLE" || !table["biglakeConfiguration"].is_null() {
            found.push("it is not an ordinary table".into());
        }
        if !table["streamingBuffer"].is_null() {
            found.push("a copy would miss the rows in its streaming buffer".into());
        }
        let before = &table::columns(&table);
        let after = new_columns.unwrap_or(before);
        let change = ColumnChange { dialect: self, table: live, before, after, replaced_views };
        found.extend(change.broken_views(self, connection)?);
        Ok(found)
    }

    fn layout_obstacle(
        &self,
        connection: &mut dyn Connection,
        live: &Relation,
        config: &TableConfig,
    ) -> SqlResult<Option<String>> {
        let differs = Layout::of_table(&table::get(connection, live)?) != Layout::of_config(config);
        Ok(differs.then(|| {
            "its partitioning or clustering is not the model's, and a copy job cannot change that"
                .into()
        }))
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
        table::policy(connection, table)
    }

    /// The service's own error names the missing privilege.
    fn ledger_grant(&self, _: &mut dyn Connection, _: &Relation) -> SqlResult<Option<String>> {
        Ok(None)
    }

    fn is_needed(&self, connection: &mut dyn Connection, table: &Relation) -> SqlResult<bool> {
        Ok(!self.dependants(connection, table)?.is_empty())
    }
}

impl Locks for BigQuery {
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
        let jobs = api::ask(connection, "jobs", json!({"tag": tag}))?;
        Ok(jobs["seconds"].as_f64().map(|seconds| Activity {
            latest_query: text(&jobs["latest"]).into(),
            silent_for: Duration::try_from_secs_f64(seconds).unwrap_or_default(),
            running: names(&jobs["running"]).into_iter().map(str::to_owned).collect(),
        }))
    }

    fn end_query(&self, connection: &mut dyn Connection, id: &str) {
        // If we may not, the caller waits for the job to end by itself.
        let _ = api::ask(connection, "cancel", json!({"job": id}));
    }
}

impl Fill for BigQuery {
    fn commit(&self) -> Commit {
        Commit::Separately
    }

    fn takes_sql_header(&self) -> bool {
        false
    }

    /// It replaces whole partitions.
    fn overwrites_only_its_days(&self, model: &Node, time: Option<&str>, zone: &str) -> bool {
        let by = model.setting("partition_by");
        let is_time = |field: &str| time.is_some_and(|time| time.eq_ignore_ascii_case(field));
        let unit = by["granularity"].as_str().unwrap_or("day").to_lowercase();
        let has_our_days = by["data_type"].as_str().is_none_or(|kind| {
            kind.eq_ignore_ascii_case("date")
                || (!kind.eq_ignore_ascii_case("int64") && zone == "UTC")
        });
        by["field"].as_str().is_some_and(is_time)
            && ["day", "hour"].contains(&unit.as_str())
            && has_our_days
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
        let (name, layout) = (self.relation_sql(table), Layout::clauses(config));
        let create = match &config.contract {
            Some(contract) => {
                let columns = contract.definitions(self, |constraint| constraint == "not null");
                format!("create table {name} ({columns}){layout}")
            }
            None => format!("create table {name}{layout} as {}", no_rows_of(query)),
        };
        connection.execute(&create)?;
        expiry::keep_all_partitions(connection, table)
    }

    fn create_ledger(
        &self,
        connection: &mut dyn Connection,
        ledger: &Relation,
        columns: &str,
    ) -> SqlResult<()> {
        let name = self.relation_sql(ledger);
        connection.execute(&format!("create table if not exists {name} ({columns})"))?;
        expiry::make_like(connection, ledger, &Json::Null).map(drop)
    }

    fn chunk_script(&self) -> Option<ChunkScript> {
        // `driver.py` knows a script by its first word.
        let of = |insert: &str, record: &str| {
            format!(
                "declare backstitch_rows int64;\nbegin transaction;\n{insert};\n\
                 set backstitch_rows = @@row_count;\n{record};\n\
                 commit transaction;\nselect backstitch_rows"
            )
        };
        Some(ChunkScript { of, row_count: "cast(backstitch_rows as string)" })
    }
}

impl Publish for BigQuery {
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
        table_metadata::gather(connection, live, incoming, config)
    }

    /// There are no table locks.
    fn hold_off_writers(&self, _: &[Relation], _: &[Relation]) -> Option<String> {
        None
    }

    fn rename_table(
        &self,
        connection: &mut dyn Connection,
        from: &Relation,
        to: &Relation,
    ) -> SqlResult<()> {
        publish::rename(connection, from, to)
    }

    fn publish(&self, connection: &mut dyn Connection, publication: &Publication) -> SqlResult<()> {
        for exchange in &publication.exchanges {
            publish::exchange(connection, exchange)?;
        }
        publication.views.iter().try_for_each(|change| publish::replace_view(connection, change))
    }

    fn keep_late_writes(
        &self,
        connection: &mut dyn Connection,
        exchange: &Exchange,
        aside: &Relation,
    ) -> SqlResult<bool> {
        publish::keep_late_writes(connection, exchange, aside)
    }

    fn finish_exchange(
        &self,
        connection: &mut dyn Connection,
        exchange: &Exchange,
    ) -> SqlResult<()> {
        publish::finish(connection, exchange)
    }
}

impl Estimates for BigQuery {
    fn table_bytes(
        &self,
        connection: &mut dyn Connection,
        table: &Relation,
    ) -> SqlResult<Option<u64>> {
        Ok(text(&table::find(connection, table)?["numBytes"]).parse().ok())
    }

    fn bills_for_bytes(&self) -> bool {
        true
    }

    fn tells_bytes_read(&self) -> bool {
        true
    }

    fn bytes_read(&self, connection: &mut dyn Connection, query: &str) -> SqlResult<Option<u64>> {
        Ok(session::dry_run(connection, query)?["bytes"].as_u64())
    }
}
