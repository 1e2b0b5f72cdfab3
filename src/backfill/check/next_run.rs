//! What the next `dbt run` will fix. A day that differs only until then is pending, and no drift.

use jiff::civil::Date;

use super::reader::PinnedReader;
use super::subject::CheckedModel;
use crate::analysis::ClockUse;
use crate::backfill::conditions::{names, not, shares_key, within_any};
use crate::backfill::error::RunResult;
use crate::backfill::model::{
    Deletions, Form, LaterRuns, Model, Strategy, changes_before_later_runs, expand_model,
    first_batch, key_columns,
};
use crate::compare::{TableDiff, times};
use crate::sql::time::TimeRange;
use crate::sql::{scan, subquery};
use crate::warehouse::{Column, Connection, Fault, find};
use crate::window::{Span, Window, add_days};

/// Of the `append_diff` materialization, in days.
const DEFAULT_LOOKBACK: i64 = 7;

#[derive(Default)]
pub struct NextRun {
    /// The days from this one on are not finished, or are built anew whatever they hold.
    pub redoes_from: Option<Date>,
    /// A subquery for the table as that run will leave it.
    pub table_after: Option<String>,
    pub remark: Option<String>,
}

impl NextRun {
    pub fn of(
        reader: &mut PinnedReader,
        subject: &CheckedModel,
        diff: &TableDiff,
    ) -> RunResult<Self> {
        let CheckedModel { model, today, .. } = subject;
        let last_day = diff.dated().iter().rfind(|entry| entry.old.rows > 0).and_then(|it| it.day);
        if let Form::Batches(size) = model.form {
            let redoes_from = Some(first_batch(model.node, size, (*today).into(), 0).date());
            return Ok(NextRun { redoes_from, ..NextRun::default() });
        }
        let (daily, takes_in_today) = match LaterRuns::of(model) {
            LaterRuns::Rebuild if model.form == Form::Plain => {
                // Under --until, the last day that was compared need not be the table's last.
                let redoes_from = last_day.filter(|_| subject.times.until.is_none());
                let remark = Some("the next `dbt run` builds the whole table anew".into());
                return Ok(NextRun { redoes_from, table_after: None, remark });
            }
            LaterRuns::ReadTheTable { sql } => {
                let clock = ClockUse::of(&sql, None, &model.env.project.target.adapter);
                (Ok(sql), model.form == Form::Plain && !clock.decides_rows())
            }
            LaterRuns::Unknown(reason) => (Err(reason), false),
            _ => {
                (model.daily_run(None).map(|run| run.sql).map_err(|error| error.to_string()), false)
            }
        };
        let partial =
            Strategy::partial_merge(model.node).map(|setting| format!("it sets `{setting}`"));
        let run =
            partial.map_or(daily, Err).and_then(|sql| Ok((deleted_first(reader, model)?, sql)));
        let unknown = match run {
            Ok((deleted, sql)) => match table_after(reader, subject, &deleted, &sql) {
                Ok(after) => {
                    let redoes_from = (!takes_in_today).then_some(*today);
                    return Ok(NextRun { redoes_from, table_after: after, remark: None });
                }
                Err(failure) if failure.is(Fault::User) => failure.error.to_string(),
                Err(failure) => return Err(failure),
            },
            Err(reason) => reason,
        };
        Ok(NextRun::unknown(*today, last_day, &unknown))
    }

    /// Only today waits then, and yesterday if the table does not have it yet.
    fn unknown(today: Date, last_day: Option<Date>, reason: &str) -> Self {
        let yesterday = add_days(today, -1);
        let reason = reason.lines().next().unwrap_or_default();
        NextRun {
            redoes_from: Some(if last_day < Some(yesterday) { yesterday } else { today }),
            table_after: None,
            remark: Some(format!("what the next `dbt run` will fix is not known: {reason}")),
        }
    }
}

/// What its pre-hooks delete before a later run. An error says why that is not known.
fn deleted_first(reader: &PinnedReader, model: &Model) -> Result<Deletions, String> {
    let hooks = changes_before_later_runs(model).map_err(|error| error.to_string())?;
    Deletions::before_a_run(reader.engine(), &hooks, &model.node.relation())
        .ok_or_else(|| "its pre-hooks change its rows, and not by one plain `delete`".into())
}

/// The live rows that the run keeps, and those of its query `daily`. None if it changes nothing.
fn table_after(
    reader: &mut PinnedReader,
    subject: &CheckedModel,
    deleted: &Deletions,
    daily: &str,
) -> RunResult<Option<String>> {
    let (engine, CheckedModel { live, live_columns, .. }) = (reader.engine(), subject);
    let (left, own) = (deleted.apply(live.clone()), subject.model.node.relation());
    let mut daily = subquery(
        &expand_model(reader.session, &subject.model, scan::without_final_semicolon(daily))?.sql,
    );
    if left != *live {
        daily = scan::replace_table(&daily, &own, &left, &engine.quote_part(&own.name));
    }
    let given = engine.describe(reader, &format!("select * from {daily} as daily"))?;
    let as_stored = |column: &Column| {
        let name = engine.quote(&column.name);
        match find(&given, &column.name) {
            Some(own) if own.data_type == column.data_type => {
                format!("{} as {name}", engine.quote(&own.name))
            }
            Some(own) => {
                format!("cast({} as {}) as {name}", engine.quote(&own.name), column.data_type)
            }
            None => format!("cast(null as {}) as {name}", column.data_type),
        }
    };
    let values: Vec<_> = live_columns.iter().map(as_stored).collect();
    let new_rows = format!("(select {} from {daily} as daily)", values.join(", "));
    let kept = match Replaces::of(subject) {
        Replaces::Nothing => "true".into(),
        Replaces::Key(key) => format!("not {}", shares_key(engine, &key, "kept", &new_rows)),
        Replaces::Days => {
            let Some(time) = subject.live_time() else { return Ok(None) };
            let day = engine.as_text(&engine.day(&time), "date");
            let days =
                reader.query(&format!("select distinct {day} from {new_rows} as new_rows"))?;
            let days: Vec<_> =
                days.texts().flatten().filter_map(|day| day.parse().ok()).map(Some).collect();
            let mut replaced = times::covering(&days);
            replaced.extend(own_window(subject).map(|window| TimeRange::from(Span::from(window))));
            not(&within_any(engine, Some(&time), &replaced))
        }
    };
    let names = names(engine, live_columns);
    Ok(Some(subject.deletions.apply(format!(
        "(select {names} from {left} as kept where {kept}\nunion all\nselect {names} from {new_rows} as new_rows)"
    ))))
}

/// The days that `append_diff` replaces, even those for which its query gives no row.
fn own_window(subject: &CheckedModel) -> Option<Window> {
    let node = Some(subject.model.node).filter(|node| node.materialized() == "append_diff")?;
    let lookback = node.setting("lookback").as_i64().unwrap_or(DEFAULT_LOOKBACK);
    Some(Window { from: add_days(subject.today, -lookback), until: subject.today })
}

/// Which live rows give way to a run's new ones.
enum Replaces {
    Nothing,
    Key(Vec<String>),
    /// Those of the days on which it has rows.
    Days,
}

impl Replaces {
    fn of(subject: &CheckedModel) -> Self {
        let (node, adapter) = (subject.model.node, &subject.model.env.project.target.adapter);
        if node.materialized() != "incremental" {
            return Replaces::Days;
        }
        match Strategy::dbts(node, adapter) {
            "append" => Replaces::Nothing,
            "merge" | "delete+insert" if node.unique_key().is_empty() => Replaces::Nothing,
            "merge" | "delete+insert" => {
                key_columns(node, &subject.live_columns).map_or(Replaces::Days, Replaces::Key)
            }
            _ => Replaces::Days,
        }
    }
}
