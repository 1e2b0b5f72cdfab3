//! How a later run's rows get into the table: by the adapter's own strategy, or by a window.

use serde_json::{Value as Json, json};

use super::job::DailyJob;
use super::subject::header_of;
use crate::analysis::effect::{Effect, effect};
use crate::backfill::conditions::{not, within};
use crate::backfill::error::RunResult;
use crate::backfill::model::{Strategy, statements_of};
use crate::error::Error;
use crate::project::Node;
use crate::render::Request;
use crate::sql::{Relation, scan};
use crate::warehouse::Column;
use crate::window::{Span, Window, parse_date};

/// Settings of a merge that only a materialization of the adapter's own applies.
const FOREIGN_SETTINGS: [&str; 5] = [
    "delete_condition",
    "insert_condition",
    "update_condition",
    "merge_update_columns_rules",
    "merge_update_columns_default_rule",
];
const PRE_HOOK: &str = "pre_hook_append_diff_in_sql";

impl DailyJob<'_, '_, '_> {
    /// Puts the rows of a later run's query in a table, and returns that with their number.
    pub fn stage(&mut self, sql: &str) -> RunResult<(Relation, u64)> {
        let (stage, query) = (self.past.work_table("stage"), self.past.rewritten(sql)?);
        let rows = self.past.create(&stage, &query)?;
        Ok((stage, rows))
    }

    pub fn apply_strategy(
        &mut self,
        request: &Request,
        sql: &str,
        batch: Option<Span>,
    ) -> RunResult<u64> {
        let (node, project) = (self.past.node, self.past.env().project);
        let (stage, rows) = self.stage(sql)?;
        let columns = self.match_columns(&stage, node.setting("on_schema_change").as_str())?;
        let adapter = &project.target.adapter;
        let strategy =
            if node.is_microbatch() { "microbatch" } else { Strategy::dbts(node, adapter) };
        let name = format!("get_incremental_{}_sql", strategy.replace('+', "_"));
        let has_macro =
            |prefix: &str| !project.manifest.macros_called(&format!("{prefix}{name}")).is_empty();
        let deleted = match (strategy, batch) {
            _ if has_macro(&format!("{adapter}__")) => None,
            (_, Some(batch)) => {
                let time = self.subject.time_in(self.past, &stage)?;
                Some(within(self.past.session.engine, &time, batch.into()))
            }
            ("insert_overwrite", _) => Some(self.overwritten_days(&stage)?),
            _ if has_macro("") => None,
            _ => {
                return Err(Error::failed(format!(
                    "dbt has no macro for the strategy `{strategy}`"
                ))
                .into());
            }
        };
        match deleted {
            Some(deleted) => self.replace(&deleted, &stage, &columns)?,
            None => self.run_macro(request, &name, &stage, &columns)?,
        }
        Ok(rows)
    }

    /// Sends what the macro `name` of dbt, of the adapter or of the project makes of the stage.
    fn run_macro(
        &mut self,
        request: &Request,
        name: &str,
        stage: &Relation,
        columns: &[Column],
    ) -> RunResult<()> {
        let (engine, node, table) =
            (self.past.session.engine, self.past.node, self.past.table.clone());
        if let Some(setting) = FOREIGN_SETTINGS.iter().find(|key| !node.setting(key).is_null()) {
            return Err(
                Error::refused(format!("it sets `{setting}`, which only dbt can apply")).into()
            );
        }
        let relation = |table: &Relation| {
            let [database, schema, name] =
                [json!(table.database), json!(table.schema), json!(table.name)];
            let database = if database.is_null() { "none".into() } else { database.to_string() };
            format!(
                "api.Relation.create({database}, {schema}, {name}, 'table').quote(true, true, true)"
            )
        };
        let column = |Column { name, data_type }: &Column| json!({"name": name, "column": name, "quoted": engine.quote(name), "dtype": data_type, "data_type": data_type});
        let call = format!(
            "{{{{ {name}({{'target_relation': {}, 'temp_relation': {}, 'dest_columns': {}, \
             'unique_key': config.get('unique_key'), 'incremental_predicates': \
             config.get('predicates') or config.get('incremental_predicates') }}) }}}}",
            relation(&table),
            relation(stage),
            columns.iter().map(column).collect::<Json>(),
        );
        let script = self.past.evaluate(request, &call, "its strategy")?;
        // The session has run the header already.
        let script = engine
            .respelled(header_of(node).map_or(script.clone(), |it| script.replacen(it, "", 1)));
        let script =
            scan::replace_relation(&script, &node.relation(), &engine.relation_sql(&table));
        for statement in statements_of(&script) {
            if effect(statement, Some(&table), &self.past.env().project.target.adapter)
                != Effect::OwnRows
            {
                return Err(Error::refused("its strategy may write more than its own rows").into());
            }
            let statement = self.past.rewritten(statement)?;
            self.past.execute(&statement)?;
        }
        Ok(())
    }

    /// The condition for the partitions that `insert_overwrite` replaces.
    fn overwritten_days(&mut self, stage: &Relation) -> RunResult<String> {
        let (engine, node) = (self.past.session.engine, self.past.node);
        let refusal = || {
            Error::refused("its `insert_overwrite` does not replace just the days of its new rows")
        };
        let time = self.subject.time_in(self.past, stage).map_err(|_| refusal())?;
        let is_by_day =
            ["partition_by", "partitioned_by"].iter().any(|key| !node.setting(key).is_null())
                && node.setting("partition_by")["granularity"] != "hour"
                && node.setting("partitions").is_null()
                && engine.overwrites_only_its_days(node, Some(&time.name), time.zone.name());
        let (day, stage) = (engine.day(&time), engine.relation_sql(stage));
        Ok(is_by_day
            .then(|| format!("{day} in (select {day} from {stage})"))
            .ok_or_else(refusal)?)
    }

    /// The `append_diff` materialization, with the window that the project's own macros work out.
    pub fn replace_window(&mut self, request: &Request, sql: &str) -> RunResult<u64> {
        let bounds = "{% set window = _append_diff_bounds(model) %}\
            {% do _append_diff_check_model(window, false) %}{{ window.start }} {{ window.end }}";
        let bounds = self.past.evaluate(request, bounds, "its window")?;
        let (from, until) = bounds.trim().split_once(' ').unwrap_or_default();
        let window = Window::new(parse_date(from)?, parse_date(until)?)?;

        let (stage, rows) = self.stage(sql)?;
        let table = self.past.table.clone();
        let time = self.subject.time_in(self.past, if rows > 0 { &stage } else { &table })?;
        let in_window = within(self.past.session.engine, &time, Span::from(window).into());
        let strays = self.past.session.count(&stage, &not(&in_window))?;
        if strays > 0 {
            return Err(Error::failed(format!(
                "{strays} of its rows have a NULL time or lie outside the window {window}, which append_diff refuses"
            ))
            .into());
        }
        let json = self.past.node.json();
        let mode = match json["unrendered_config"]["on_schema_change"].is_null() {
            true => Some("append_new_columns"),
            false => self.past.node.setting("on_schema_change").as_str(),
        };
        let columns = self.match_columns(&stage, mode)?;
        self.replace(&in_window, &stage, &columns)?;
        Ok(rows)
    }

    /// The hook pair, which keeps the rows outside its window around a `table` model's run.
    pub fn replace_between_hooks(&mut self, request: &Request, sql: &str) -> RunResult<u64> {
        let range = range_of_the_pre_hook(self.past.node)
            .ok_or_else(|| Error::failed(format!("its hooks lack {PRE_HOOK}()")))?;
        let source = format!(
            "{{% set time = _append_diff_hook_time(this) %}}\
             {{{{ tojson([_append_diff_hook_window({range}, time), _append_diff_day_text(time)]) }}}}"
        );
        let printed = self.past.evaluate(request, &source, "its hooks' window")?;
        let [in_window, day]: [String; 2] = serde_json::from_str(&printed).map_err(|_| {
            Error::refused("the vendored hooks are not those of this release")
                .hint("run `backstitch vendor`")
        })?;
        let in_window = self.past.on_the_clock(&in_window)?;
        let history = format!(
            "(select * from {} where {})",
            self.past.session.name(&self.past.table),
            not(&in_window)
        );

        let (stage, rows) = self.stage(&self.subject.with_history(self.past, sql, &history))?;
        let on_a_kept_day = format!("{day} in (select {day} from {history} as history)");
        if self.past.session.count(&stage, &on_a_kept_day)? > 0 {
            return Err(Error::failed(
                "it gave rows outside the window of its pre-hook, which the post-hook refuses",
            )
            .into());
        }
        let columns = self.match_columns(&stage, Some("sync_all_columns"))?;
        self.replace(&in_window, &stage, &columns)?;
        Ok(rows)
    }

    fn replace(&mut self, deleted: &str, stage: &Relation, columns: &[Column]) -> RunResult<()> {
        let table = self.past.table.clone();
        let [name, stage] = [&table, stage].map(|table| self.past.session.name(table));
        self.past.execute(&format!("delete from {name} where {deleted}"))?;
        self.past.insert(&table, &stage, columns)
    }

    /// Does to the table what `on_schema_change` says, and returns the columns to write.
    fn match_columns(&mut self, stage: &Relation, mode: Option<&str>) -> RunResult<Vec<Column>> {
        let (engine, table) = (self.past.session.engine, self.past.table.clone());
        let (stored, given) =
            (self.past.session.columns(&table)?, self.past.session.columns(stage)?);
        let has_contract = self.past.node.setting("contract")["enforced"] == true;
        let change = super::schema_change::between(engine, &stored, &given, mode, has_contract)?;
        for alteration in change.alterations {
            self.past
                .execute(&format!("alter table {} {alteration}", engine.table_in_ddl(&table)))?;
        }
        Ok(change.written)
    }
}

/// The argument of the hook pair's pre-hook, as Jinja.
fn range_of_the_pre_hook(node: &Node) -> Option<&str> {
    let (_, call) = node.hooks().find_map(|(_, hook)| hook.split_once(PRE_HOOK))?;
    let argument = call.split_once('(')?.1.rsplit_once(')')?.0.trim();
    let named = argument.strip_prefix("range").and_then(|rest| rest.trim().strip_prefix('='));
    Some(if argument.is_empty() { "'-7d/0d'" } else { named.unwrap_or(argument) })
}
