//! The columns that a model gives and its shadow takes, and the checks on each row between the two.

use crate::backfill::conditions;
use crate::backfill::error::RunError;
use crate::error::{Error, Result};
use crate::sql::subquery;
use crate::sql::time::{TimeColumn, TimeRange, TimeType};
use crate::warehouse::{Column, Engine, SqlError, find};

#[derive(Debug, Clone)]
pub struct Columns {
    /// The shadow's columns that chunks fill.
    pub stored: Vec<Column>,
    /// As the shadow spells it.
    pub time: Option<TimeColumn>,
    /// An enforced contract's types are the user's wish, even if they round.
    pub may_round: bool,
}

impl Columns {
    /// Matches the table's columns with those that the model gives, in each of its branches.
    /// Returns them with the table's columns that some branch leaves out.
    pub fn fit(
        (model, branches): (&str, &[&[Column]]),
        (table, stored): (&str, Vec<Column>),
        time: Option<&TimeColumn>,
    ) -> Result<(Self, Vec<Column>)> {
        for given in branches {
            if let Some(extra) = given.iter().find(|column| find(&stored, &column.name).is_none()) {
                return Err(Error::refused(format!(
                    "{model} gives a column `{}`, which {table} lacks",
                    extra.name
                )));
            }
            let kind = |columns: &[Column], time: &TimeColumn| {
                find(columns, &time.name).map(|column| TimeType::of(&column.data_type))
            };
            if let Some(time) = time.filter(|time| kind(given, time) != kind(&stored, time)) {
                return Err(Error::refused(format!(
                    "the time column `{}` has one type in {model} and another in {table}",
                    time.name
                )));
            }
        }
        let is_given =
            |column: &Column| branches.iter().all(|given| find(given, &column.name).is_some());
        let (stored, unfilled): (Vec<_>, Vec<_>) = stored.into_iter().partition(is_given);
        let as_stored = |time: &TimeColumn| {
            Some(TimeColumn { name: find(&stored, &time.name)?.name.clone(), ..time.clone() })
        };
        Ok((Columns { time: time.and_then(as_stored), stored, may_round: false }, unfilled))
    }

    /// The rows of `query`, whose columns are `given`, by name and in the shadow's order. Their times must lie
    /// in `times`. The checks stand in the select list, where no planner can move them below the model's filters.
    pub fn checked(
        &self,
        engine: &dyn Engine,
        query: &str,
        given: &[Column],
        times: TimeRange,
    ) -> String {
        let value = |column: &Column| {
            let given = find(given, &column.name).unwrap_or(column);
            let (name, alias) = (engine.quote(&given.name), engine.quote(&column.name));
            let time = self
                .time
                .as_ref()
                .filter(|time| time.name == column.name && times != TimeRange::ALL);
            let (rule, holds) = if let Some(time) = time {
                let time = TimeColumn { name: given.name.clone(), ..time.clone() };
                ("outside".into(), conditions::within(engine, &time, times))
            } else if !self.may_round && may_round(&given.data_type, &column.data_type) {
                let holds =
                    format!("{name} is null or cast({name} as {}) = {name}", column.data_type);
                (format!("rounded {}", column.name), holds)
            } else {
                return format!("{name} as {alias}");
            };
            // The report's first word is in two pieces, as some engines quote the statement in their errors.
            let (rule, text) =
                (engine.literal(&format!(":{rule}<")), engine.as_text(&name, &given.data_type));
            let report =
                ["'backstitch'".into(), rule, format!("coalesce({text}, 'NULL')"), "'>'".into()];
            format!("{} as {alias}", engine.checked_value(&name, &holds, &report))
        };
        let values: Vec<String> = self.stored.iter().map(value).collect();
        format!("select {} from {} as chunk", values.join(", "), subquery(query))
    }

    /// Turns the failure of one of the checks in `checked` into a refusal.
    pub fn explain(&self, error: SqlError, chunk: &str) -> RunError {
        let report = error.message.split_once("backstitch:");
        let report = report.and_then(|(_, report)| report.split_once('>')?.0.split_once('<'));
        match (report, &self.time) {
            (Some(("outside", "NULL")), Some(time)) => {
                Error::refused(format!("the chunk {chunk} gave a row whose `{}` is NULL", time.name))
                    .hint("the model's window leaves such rows out of its daily runs: filter them out, or give them a time")
                    .into()
            }
            (Some(("outside", value)), Some(time)) => RunError::of_the_cut(
                Error::refused(format!("the chunk {chunk} gave a row outside its window: `{}` is {value}", time.name))
                    .note(format!("days are cut at midnight in {}{}", time.zone.name(), reading(time.kind)))
                    .hint("make the model's filter and its time column agree, in their zone and in whether the end is included"),
            ),
            (Some((rule, value)), _) if rule.starts_with("rounded ") => Error::refused(format!(
                "the chunk {chunk} gave {value} for `{}`, which the column's type would round",
                &rule["rounded ".len()..]
            ))
            .hint("cast the column to one type in every branch of the model, and rebuild the table with --restart")
            .into(),
            _ => error.into(),
        }
    }
}

fn reading(kind: TimeType) -> &'static str {
    match kind {
        TimeType::Timestamp => {
            ", and the column is read as UTC (meta.append_diff.time_type says otherwise)"
        }
        TimeType::Epoch => ", and the column is read as epoch seconds",
        TimeType::EpochMillis => ", and the column is read as epoch milliseconds",
        _ => "",
    }
}

/// Whether an engine would quietly round a value of one type to store it as the other.
fn may_round(from: &str, to: &str) -> bool {
    let is = |data_type: &str, kinds: &[&str]| {
        let data_type = data_type.to_lowercase();
        !data_type.ends_with(']')
            && kinds.contains(&data_type.split(['(', ' ']).next().unwrap_or_default())
    };
    let fractions = is(from, &["numeric", "decimal", "double", "real", "float"])
        && is(to, &["tinyint", "smallint", "integer", "bigint", "hugeint", "numeric", "decimal"])
        && to != "numeric";
    from != to && (fractions || (is(from, &["timestamp"]) && is(to, &["date"])))
}
