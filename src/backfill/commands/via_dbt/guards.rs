//! dbt writes each window by the model's own strategy, so what that would get wrong is refused first.

use crate::backfill::conditions::{beside, within_any};
use crate::backfill::ledger::OutsideRows;
use crate::backfill::model::{Form, Model, Query, Strategy};
use crate::error::{Error, Result};
use crate::sql::time::{TimeColumn, TimeRange, TimeType};
use crate::warehouse::{Connection, TimeChoice};
use crate::window::Span;

const INSTEAD: &str = "leave out --via-dbt to rebuild it beside the live table";

/// What the model and the environment alone show.
pub fn require_windows_to_add_up(model: &Model, query: &Query, no_probe: bool) -> Result<()> {
    let (node, project) = (model.node, model.env.project);
    let refusal = |message: String, hint: &str| Err(Error::refused(message).hint(hint));
    let is_on = |value: &String| {
        !["", "0", "false", "f", "no", "n", "off"].contains(&value.to_lowercase().as_str())
    };
    let switches = ["FULL_REFRESH", "EMPTY", "SAMPLE"]
        .into_iter()
        .flat_map(|name| [format!("DBT_{name}"), format!("DBT_ENGINE_{name}")]);
    if let Some(name) = switches.into_iter().find(|name| project.env.get(name).is_some_and(is_on)) {
        return refusal(
            format!("{name} is set, so each dbt run would replace the table or leave rows out"),
            "unset it",
        );
    }
    let name = &node.name;
    if node.setting("full_refresh") == true {
        return refusal(
            format!(
                "{name} has `full_refresh: true`, so each dbt run would replace the windows before it"
            ),
            INSTEAD,
        );
    }
    if node.materialized() == "table" && !node.hooks().any(|(_, sql)| sql.contains("append_diff")) {
        let hint = "leave out --via-dbt, or materialize it as append_diff or incremental";
        return refusal(
            format!("{name} is a table, so each dbt run would replace the windows before it"),
            hint,
        );
    }
    if model.style.0.is_empty() {
        return refusal(
            format!("{name} reads no window var, so every dbt run would give the same rows"),
            INSTEAD,
        );
    }
    if matches!(model.form, Form::Batches(_)) && model.zone.name() != "UTC" {
        return refusal(
            "dbt cuts a microbatch model's days in UTC alone".into(),
            "pass --timezone UTC, or leave out --via-dbt",
        );
    }
    let is_judged = model.form == Form::Windowed
        && !model.reads_itself
        && query.analysis.unparsed.is_none()
        && !no_probe;
    match query.analysis.drift.as_ref().filter(|_| is_judged) {
        Some(drift) => refusal(
            format!("{name} may give other rows in windows than in one query: {}", drift.reason),
            &format!("{INSTEAD}, or add --no-probe if you know that it does not"),
        ),
        None => Ok(()),
    }
}

/// What the live table's rows show. `left` is what is still to be run of `range`.
pub fn require_strategy_to_fit(
    connection: &mut dyn Connection,
    model: &Model,
    choice: &TimeChoice,
    range: Span,
    left: &[Span],
) -> Result<()> {
    let (node, dialect, adapter) =
        (model.node, model.env.dialect(), &model.env.project.target.adapter);
    let clears_its_window =
        node.hooks().any(|(key, sql)| key == "pre-hook" && sql.to_lowercase().contains("delete"));
    let (strategy, key, live) = (Strategy::dbts(node, adapter), node.unique_key(), node.relation());
    if node.materialized() != "incremental"
        || !matches!(strategy, "append" | "merge" | "delete+insert")
    {
        return Ok(());
    }
    let time = live_time(connection, model, choice)?;
    let mut has_rows = |times: &[TimeRange], also: &str| -> Result<bool> {
        let rows = format!(
            "{} where {} and {also}",
            dialect.relation_sql(&live),
            within_any(dialect, time.as_ref(), times)
        );
        Ok(!connection.query(&format!("select 1 as found from {rows} limit 1"))?.rows.is_empty())
    };
    let left: Vec<TimeRange> = left.iter().copied().map(TimeRange::from).collect();
    let (appends, name) = (strategy == "append" || key.is_empty(), &node.name);
    let null_keys =
        key.iter().map(|column| format!("{column} is null")).collect::<Vec<_>>().join(" or ");
    let by_key =
        Strategy::dbt_replaces_by_key(node, adapter, time.as_ref().map(|time| time.name.as_str()));
    let problem = if appends && !clears_its_window && has_rows(&left, "true")? {
        format!("{name} appends, and {live} has rows in the range, which dbt would double")
    } else if !appends && !clears_its_window && has_rows(&left, &format!("({null_keys})"))? {
        format!("{live} has rows with a NULL unique_key in the range, which dbt would double")
    } else if by_key && time.is_some() && has_rows(&[beside(range, OutsideRows::Later)], "true")? {
        format!(
            "{name} merges by its unique_key, and {live} has rows after the range, which dbt would replace with older ones"
        )
    } else {
        return Ok(());
    };
    let other_way = if problem.ends_with("double") {
        "delete those rows first"
    } else {
        "let the range reach the table's end"
    };
    Err(Error::refused(problem)
        .hint(format!("use --in-place in place of --via-dbt, or {other_way}")))
}

/// None if the live table has none that we can tell; then all of its rows count as in the range.
fn live_time(
    connection: &mut dyn Connection,
    model: &Model,
    choice: &TimeChoice,
) -> Result<Option<TimeColumn>> {
    let (dialect, live) = (model.env.dialect(), model.node.relation());
    let Ok(mut time) = choice.among(&dialect.columns(connection, &live)?, "") else {
        return Ok(None);
    };
    if choice.declared.is_none() && matches!(time.kind, TimeType::Epoch | TimeType::Text) {
        let latest = connection.query(&format!(
            "select max({}) from {}",
            dialect.quote(&time.name),
            dialect.relation_sql(&live)
        ))?;
        time.kind = time.kind.refined_by(latest.scalar().unwrap_or_default());
    }
    Ok(Some(time))
}
