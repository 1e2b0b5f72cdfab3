//! Whether a model's chunks are appended or merged. This is the one place that decides it.

use jiff::ToSpan;

use super::source::{Form, Model};
use crate::error::{Error, Result};
use crate::project::{Node, Yaml};
use crate::sql::time::TimeColumn;
use crate::sql::{Relation, scan};
use crate::warehouse::{Column, Engine, dialect, find};
use crate::window::{Moment, Unit};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Strategy {
    Append,
    Merge(Merge),
}

/// A chunk's rows replace earlier ones, just as the adapter's own strategy has it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Merge {
    pub key: Vec<String>,
    /// `incremental_predicates`, as SQL.
    predicates: Vec<String>,
    /// `merge` updates each matching row; `delete+insert` deletes them.
    pub updates: bool,
    nulls_match: bool,
}

/// Settings that make a merge do more than replace whole rows.
const PARTIAL_MERGES: [&str; 19] = [
    "merge_update_columns",
    "merge_exclude_columns",
    "merge_clauses",
    "merge_update_condition",
    "merge_insert_condition",
    "merge_update_set_expressions",
    "merge_on_using_columns",
    "merge_update_columns_rules",
    "merge_update_columns_default_rule",
    "delete_condition",
    "insert_condition",
    "update_condition",
    "matched_condition",
    "not_matched_condition",
    "not_matched_by_source_action",
    "skip_matched_step",
    "skip_not_matched_step",
    "source_alias",
    "target_alias",
];

/// The columns of `unique_key`, or None if it has none, or has an expression.
pub fn key_columns(node: &Node, columns: &[Column]) -> Option<Vec<String>> {
    let key = node.unique_key();
    let found = key.iter().map(|name| Some(find(columns, name)?.name.clone()));
    found.collect::<Option<Vec<_>>>().filter(|key| !key.is_empty())
}

/// Where a microbatch run at `now` starts: its `lookback` before the present batch, and `more` before that.
pub fn first_batch(node: &Node, size: Unit, now: Moment, more: u64) -> Moment {
    let count = node.setting("lookback").as_u64().unwrap_or(1).saturating_add(more);
    let earlier = |start: Moment, _| size.start_of(Moment(start.0.saturating_sub(1.second())));
    (0..count.min(100_000)).fold(size.start_of(now), earlier)
}

fn is_set(node: &Node, key: &str) -> bool {
    let value = node.setting(key);
    !value.is_null() && value.as_array().is_none_or(|items| !items.is_empty())
}

impl Strategy {
    /// The name of the strategy by which `dbt run` writes to an incremental model's table.
    pub fn dbts<'n>(node: &'n Node, adapter: &str) -> &'n str {
        let habits = dialect::of_adapter(adapter);
        match node.setting("incremental_strategy").as_str() {
            None | Some("default") => habits.default_strategy(),
            Some("microbatch") => habits.microbatch_strategy(),
            Some(name) => name,
        }
    }

    /// Whether under `dbt run` a new row replaces one of another time that has its key.
    pub fn dbt_replaces_by_key(node: &Node, adapter: &str, time: Option<&str>) -> bool {
        let key = node.unique_key();
        node.materialized() == "incremental"
            && matches!(Strategy::dbts(node, adapter), "merge" | "delete+insert")
            && !key.is_empty()
            && time.is_none_or(|time| !key.iter().any(|name| name.eq_ignore_ascii_case(time)))
    }

    /// A setting under which `dbt run` may leave a row, or a part of it, though a new one has its key.
    pub fn partial_merge(node: &Node) -> Option<&'static str> {
        let mut settings =
            PARTIAL_MERGES.into_iter().chain(["predicates", "incremental_predicates"]);
        settings.find(|key| is_set(node, key))
    }

    /// Only a model that is defined by its runs is merged. In any other, `unique_key` changes no row.
    pub fn of(model: &Model, columns: &[Column], time: Option<&TimeColumn>) -> Result<Self> {
        let (node, project) = (model.node, model.env.project);
        if matches!(model.form, Form::Plain | Form::Windowed)
            || node.materialized() != "incremental"
        {
            return Ok(Strategy::Append);
        }
        let refusal = |what: String| {
            Error::refused(format!("{} {what}, which only dbt can apply", node.name))
                .hint("use --via-dbt, or rebuild it with `dbt run`")
        };
        let (engine, time) = (model.env.warehouse.engine()?, time.map(|time| time.name.as_str()));
        let updates = match Strategy::dbts(node, &project.target.adapter) {
            "insert_overwrite"
                if !engine.overwrites_only_its_days(node, time, model.zone.name()) =>
            {
                return Err(refusal("overwrites more than its own day".into()));
            }
            // These replace a chunk's own time, where a new table has no rows yet.
            "append" | "microbatch" | "insert_overwrite" => return Ok(Strategy::Append),
            "merge" => true,
            "delete+insert" => false,
            other => return Err(refusal(format!("has the strategy `{other}`"))),
        };
        // Every row lies in its chunk's window, so no two chunks can share a key that holds the time.
        if !Strategy::dbt_replaces_by_key(node, &project.target.adapter, time) {
            return Ok(Strategy::Append);
        }
        if let Some(setting) =
            PARTIAL_MERGES.into_iter().find(|key| is_set(node, key)).filter(|_| updates)
        {
            return Err(refusal(format!("sets `{setting}`")));
        }
        let key = key_columns(node, columns)
            .ok_or_else(|| refusal("has a unique_key that is not made of its columns".into()))?;
        let listed = ["predicates", "incremental_predicates"].map(|key| node.setting(key));
        let listed = listed.into_iter().find(|value| !value.is_null()).unwrap_or_default();
        if !updates && !listed.is_null() && engine.filters_new_rows() {
            return Err(refusal("sets `incremental_predicates`".into()));
        }
        let predicates = listed
            .as_array()
            .into_iter()
            .flatten()
            .chain([listed])
            .filter_map(|item| item.as_str());
        let truthy_nulls = *project.file.yaml.get("flags").get("enable_truthy_nulls_equals_macro")
            == Yaml::Bool(true);
        Ok(Strategy::Merge(Merge {
            key,
            predicates: predicates.map(str::to_owned).collect(),
            updates,
            nulls_match: engine.matches_null_keys()
                || (updates
                    && truthy_nulls
                    && engine.has_dbts_own_merge()
                    && node.setting("unique_key").is_string()),
        }))
    }

    pub fn key(&self) -> &[String] {
        match self {
            Strategy::Append => &[],
            Strategy::Merge(merge) => &merge.key,
        }
    }
}

/// dbt's names for the two sides, which users' predicates rely on.
const TARGET: &str = "DBT_INTERNAL_DEST";
const SOURCE: &str = "DBT_INTERNAL_SOURCE";

impl Merge {
    fn matches(&self, engine: &dyn Engine, target: &str) -> String {
        let same = |name: &String| {
            let [ours, theirs] =
                [SOURCE, target].map(|side| format!("{side}.{}", engine.quote(name)));
            if self.nulls_match {
                engine.same_key(&ours, &theirs)
            } else {
                format!("{ours} = {theirs}")
            }
        };
        self.key.iter().map(same).collect::<Vec<_>>().join(" and ")
    }

    fn and_predicates(&self) -> String {
        self.predicates.iter().map(|predicate| format!(" and ({predicate})")).collect()
    }

    /// The alias of the table that is written, what its columns follow, and the predicates.
    fn target(&self, engine: &dyn Engine, alias: &str, name: &str) -> [String; 3] {
        let predicates = self.and_predicates();
        if engine.aliases_a_written_table() {
            return [format!(" as {alias}"), alias.into(), predicates];
        }
        let uses = scan::code(&predicates).filter(|token| token.is_word(alias));
        let edits = uses.map(|token| (token.span(), name.to_owned())).collect();
        [String::new(), name.into(), scan::edited(&predicates, edits)]
    }

    /// What follows `from` for the rows of `table` that `delete+insert` deletes.
    pub fn deleted(&self, engine: &dyn Engine, table: &Relation, stage: &str) -> String {
        let aliases = [TARGET, "DBT_INCREMENTAL_TARGET"];
        let predicates = self.and_predicates();
        let alias = aliases.into_iter().find(|alias| predicates.to_uppercase().contains(alias));
        let name = engine.quote(&table.name);
        // Trino's `delete` takes no alias.
        let [alias, target, predicates] = match alias {
            Some(alias) => self.target(engine, alias, &name),
            None => [String::new(), name, predicates],
        };
        format!(
            "{}{alias} where exists (select 1 from {stage} as {SOURCE} where {}){predicates}",
            engine.relation_sql(table),
            self.matches(engine, &target),
        )
    }

    /// What follows `from` for the rows of `stage` that `merge` does not insert.
    pub fn matched(&self, engine: &dyn Engine, table: &str, stage: &str) -> String {
        let on = self.matches(engine, TARGET) + &self.and_predicates();
        format!("{stage} as {SOURCE} where exists (select 1 from {table} as {TARGET} where {on})")
    }

    pub fn statement(
        &self,
        engine: &dyn Engine,
        table: &str,
        stage: &str,
        columns: &[Column],
    ) -> String {
        let each = |part: &dyn Fn(String) -> String| {
            columns
                .iter()
                .map(|column| part(engine.quote(&column.name)))
                .collect::<Vec<_>>()
                .join(", ")
        };
        let [alias, target, predicates] = self.target(engine, TARGET, table);
        format!(
            "merge into {table}{alias} using {stage} as {SOURCE} on {}{predicates} \
             when matched then update set {} when not matched then insert ({}) values ({})",
            self.matches(engine, &target),
            each(&|name| format!("{name} = {SOURCE}.{name}")),
            each(&|name| name),
            each(&|name| format!("{SOURCE}.{name}")),
        )
    }
}
