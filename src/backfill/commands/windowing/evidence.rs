//! What the rows themselves must show, besides the proof.

use std::collections::BTreeSet;

use jiff::civil::{Date, date};

use super::Windowing;
use super::answer::no_window;
use super::upstream::{daily_cut, is_read_whole, node_of};
use crate::analysis::is_load_time;
use crate::backfill::model::{Input, Model, Query};
use crate::backfill::plan::first_and_last;
use crate::backfill::session::{Session, read_count};
use crate::compare::{self, Pair, Side, TableDiff, input_name};
use crate::error::{Error, Result};
use crate::project::{Node, Project};
use crate::render::{Mode, Renderer, Request};
use crate::sql::time::{TimeColumn, TimeRange, TimeType};
use crate::sql::{Relation, scan, subquery};
use crate::warehouse::{Column, Connection, find, within};
use crate::window::{Unit, Window, add_days, join, listed};

/// The most days before the model's last on which a past run is tried.
const MOST_DAYS_BACK: i64 = 60;

/// What the model's rows are like today.
pub struct RowProfile {
    /// From the first to the day after the last.
    pub days: Window,
    pub count: u64,
    /// The longest unit that starts on each of their days, as if a source holds monthly totals.
    pub grain: Unit,
}

impl RowProfile {
    /// A row that no window will hold is refused.
    pub fn count(
        session: &mut Session,
        model: &Model,
        query: &Query,
        time: &TimeColumn,
    ) -> Result<Self> {
        let (engine, name, column) = (session.engine, &time.name, session.engine.quote(&time.name));
        let past =
            TimeRange::of_days(Some(date(1200, 1, 1)), Some(add_days(model.pinned_today(), 1)));
        let reply = session.query(&format!(
            "select past_day, count(*), count(own_time) from (select case when {} then {} end as past_day, \
             {column} as own_time from {} as model) as days group by past_day",
            within(engine, time, past),
            engine.as_text(&engine.day(time), "date"),
            subquery(&query.written),
        ))?;
        let (mut days, mut count, mut untimed, mut not_past) = (BTreeSet::new(), 0, 0, 0);
        for row in &reply.rows {
            let value = |at: usize| row.get(at).and_then(Option::as_deref);
            let (all, timed) = (read_count(value(1))?, read_count(value(2))?);
            (count, untimed) = (count + all, untimed + all - timed);
            match value(0).and_then(|day| day.parse::<Date>().ok()) {
                Some(day) => drop(days.insert(day)),
                None => not_past += timed,
            }
        }
        let (reason, hint) = match days.first().zip(days.last()) {
            _ if untimed > 0 => (
                format!("`{name}` is NULL in {untimed} of its rows, and no window holds those"),
                format!("leave them out with `{name} is not null`, or give them a time"),
            ),
            _ if not_past > 0 => (
                format!(
                    "`{name}` is after today, or is no day at all, in {not_past} of its rows, and a window ends today"
                ),
                "leave them out, or name another time column with `event_time`".into(),
            ),
            Some((&from, &last)) => {
                let units = [Unit::Year, Unit::Quarter, Unit::Month, Unit::Week(from.weekday())];
                let fits = |unit: &Unit| {
                    (days.len() > 1 || *unit == Unit::Month)
                        && days.iter().all(|day| unit.floor(*day) == *day)
                };
                let grain = units.into_iter().find(fits).unwrap_or(Unit::Day);
                return Ok(RowProfile {
                    days: Window { from, until: add_days(last, 1) },
                    count,
                    grain,
                });
            }
            None => (
                "it gives no rows, so its first day is not known and nothing can be compared"
                    .into(),
                "run this on a target that has its inputs' history".into(),
            ),
        };
        Err(no_window(model.node, &reason).hint(hint))
    }
}

impl Windowing<'_> {
    /// Compares the model with its new version in `converted`: in a first run, and in one daily run.
    /// Returns the columns that were left out.
    pub fn require_same_rows(&mut self, converted: &Project) -> Result<Vec<String>> {
        let (env, name) = (self.model.env, &self.model.node.name);
        let node = converted.manifest.get(&self.model.node.unique_id);
        let node = node.filter(|node| node.materialized() == "append_diff").ok_or_else(|| {
            Error::refused(format!("{name} cannot be converted: something overrules its config()"))
                .hint("set `materialized` in the model's own file, and not in a macro")
        })?;
        let run_on = |today: Date, table_exists: bool| Request {
            vars: [("append_diff_today".into(), today.to_string().as_str().into())]
                .into_iter()
                .collect(),
            table_exists: Some(table_exists),
            full_refresh: !table_exists,
            ..Request::default()
        };
        let today = day_of_a_past_run(self.days);
        let window = TimeRange::of_days(Some(self.window_start(today)), Some(today));
        let runs = [
            (run_on(self.days.until, false), None, "a first run".to_owned()),
            (run_on(today, true), Some(window), format!("the run of {today}")),
        ];
        let renderer = Renderer::new(converted, env.warehouse, env.clock, Mode::Auto);
        let failed = |error: Error| {
            let hint = "`backstitch vendor --check` shows whether the project's macros were edited";
            Error::refused(format!("the converted {name} does not run, so nothing was written"))
                .note(error.to_string())
                .hint(hint)
        };
        let requests = runs.each_ref().map(|(request, ..)| (node, request.clone()));
        renderer.verify_all(&requests).map_err(failed)?;
        let mut ignored = Vec::new();
        for (request, window, run) in runs {
            let new = env.dialect().respelled(renderer.render(node, &request).map_err(failed)?.sql);
            self.session.describe(&new).map_err(|error| failed(error.into()))?;
            let old = window
                .map_or(self.query.written.clone(), |it| self.limited(self.rendered_sql(), it));
            let diff = self.compare(&old, &new)?;
            if !diff.is_same() {
                let message = format!(
                    "in {run}, the converted {name} gives other rows, so nothing was written"
                );
                return Err(Error::refused(message)
                    .note(differences(&diff))
                    .hint("if two runs of its own query differ too, as with ties in an order, settle those first"));
            }
            ignored = diff.ignored_columns.into_iter().map(|column| column.name).collect();
        }
        Ok(ignored)
    }

    /// The first daily run keeps the rows that the table has before its window, so those must be right.
    pub fn require_current_table(&mut self) -> Result<()> {
        let (live, name) = (self.model.node.relation(), self.model.node.label());
        let table = crate::backfill::ledger::Table::unread(&mut self.session, &live)?;
        if table.kind(&table.live.name) != Some(crate::warehouse::RelationKind::Table) {
            return Ok(());
        }
        let today = self.model.pinned_today();
        let start = self.window_start(today);
        // The next two runs replace the days from there until the end of today.
        let replaced = TimeRange::of_days(Some(start), Some(add_days(today, 1)));
        let replaced = within(self.session.engine, &self.time, replaced);
        let column = self.session.engine.quote(&self.time.name);
        let kept = |rows: &str| {
            format!("select * from {rows} as t where {column} is null or not ({replaced})")
        };
        let cause = match find(&self.session.columns(&live)?, &self.time.name) {
            None => format!("it has no column `{}`", self.time.name),
            Some(_) => {
                let (old, new) =
                    (kept(&self.session.name(&live)), kept(&subquery(self.rendered_sql())));
                let mut diff = self.compare(&old, &new)?;
                // A contract may give a column another type than the query's.
                diff.retyped_columns.clear();
                if diff.is_same() {
                    return Ok(());
                }
                differences(&diff)
            }
        };
        Err(Error::refused(format!(
            "{live} is out of date, and daily runs would fix only its days from {start}"
        ))
        .note(cause)
        .hint(format!("bring it up to date with `dbt run --select {name}`, then run this again")))
    }

    /// Takes from each input the rows that came after a past run. The days that no later run has
    /// replaced must not need them.
    pub fn require_no_late_rows(&mut self) -> Result<()> {
        for input in self.deep.reads.tables.clone() {
            let (engine, table) = (self.session.engine, self.session.name(&input.relation));
            let (times, mut spans) = (self.arrival_times(&input), Vec::new());
            for time in &times {
                if let [from, last] =
                    first_and_last(&mut self.session, &table, time, self.model.pinned_today())?[..]
                {
                    spans.push((Window { from, until: add_days(last, 1) }, &time.name));
                }
            }
            // A table that was loaded all at once tells nothing of when its rows come.
            let earliest = spans.into_iter().min_by_key(|(days, _)| days.until);
            let Some((days, column)) = earliest.filter(|(days, _)| days.days() > 2) else {
                continue;
            };
            let today = day_of_a_past_run(days);
            let before = times
                .iter()
                .map(|time| within(engine, time, TimeRange::of_days(None, Some(today))));
            let untimed = times.iter().map(|time| format!("{} is null", engine.quote(&time.name)));
            let kept: Vec<String> =
                before.chain([untimed.collect::<Vec<_>>().join(" and ")]).collect();
            let earlier = format!("(select * from {table} where ({}))", kept.join(") or ("));
            let as_it_was = |table: &Relation| (*table == input.relation).then(|| earlier.clone());
            let then =
                self.deep.reads.replace(self.model.env.dialect(), &self.deep.sql, &as_it_was);

            let settled = TimeRange::of_days(None, Some(self.window_start(add_days(today, 1))));
            let diff = self
                .compare(&self.limited(&then, settled), &self.limited(&self.deep.sql, settled))?;
            if diff.rows.counts.total() > 0 {
                let reason = format!(
                    "rows that came on or after {today} (`{}` by `{column}`) change days that the window had left by then",
                    input.relation.name
                );
                let obstacle = self.deep.analysis.time.as_ref().err();
                let in_a_parent =
                    obstacle.map(|it| format!("in a table that it reads, {}", it.reason));
                let error = no_window(self.model.node, &reason).note(differences(&diff));
                return Err(in_a_parent.into_iter().fold(error, Error::note).hint(
                    "give a --lookback that covers the latest of them, or use that input in a model that reads this one",
                ));
            }
        }
        Ok(())
    }

    /// The tables that each run reads whole. Their changes reach only the window.
    pub fn whole_inputs(&self) -> Vec<String> {
        self.cut.whole.iter().map(input_name).collect()
    }

    /// The columns of which the earliest says when a row of `input` came. None, if the window's own filter says so.
    fn arrival_times(&self, input: &Input) -> Vec<TimeColumn> {
        let node = node_of(&self.model.env.project.manifest, &input.relation);
        let node = node.map(Node::json).unwrap_or_default();
        let cut = daily_cut(&self.deep, &self.time, self.cut.grain);
        let typed = |column: &Column| {
            let kind = TimeType::of(&column.data_type)?;
            let is_time =
                matches!(kind, TimeType::Date | TimeType::Timestamp | TimeType::Timestamptz);
            is_time.then(|| TimeColumn {
                name: column.name.clone(),
                kind,
                zone: self.time.zone.clone(),
            })
        };
        let named = |key: &str| {
            let name = node["config"][key].as_str().or(node[key].as_str())?;
            typed(find(&input.columns, name.trim_matches('"'))?)
        };
        let own: Vec<TimeColumn> = match named("event_time") {
            _ if cut.is_some_and(|cut| !is_read_whole(&cut, input)) => Vec::new(),
            Some(time) => vec![time],
            None => input
                .columns
                .iter()
                .filter(|it| !is_load_time(&it.name))
                .filter_map(typed)
                .collect(),
        };
        if own.is_empty() { named("loaded_at_field").into_iter().collect() } else { own }
    }

    fn limited(&self, sql: &str, times: TimeRange) -> String {
        let condition = within(self.session.engine, &self.time, times);
        format!("select * from {} as model where {condition}", subquery(sql))
    }

    fn compare(&mut self, old: &str, new: &str) -> Result<TableDiff> {
        let name = &self.model.node.name;
        let sides =
            [old, new].map(|sql| Side::new(name, subquery(scan::without_final_semicolon(sql))));
        let pair = Pair::new(name.clone(), sides, Some(self.time.clone()), &self.rules);
        Ok(compare::compare(&mut self.session, self.model.env.warehouse, &pair)?)
    }
}

/// One of `days` that has others before and after it, so that margins and late rows show.
fn day_of_a_past_run(days: Window) -> Date {
    add_days(days.until, -(days.days() / 3).min(MOST_DAYS_BACK))
}

fn differences(diff: &TableDiff) -> String {
    let days = join(diff.differing_days().into_iter().flatten().map(Window::day));
    let columns = diff.rows.changed_columns.iter().map(|it| format!(", `{}`", it.name));
    match diff.rows.counts.total() {
        0 => "the columns differ".into(),
        _ if days.is_empty() => "rows with no time differ".into(),
        rows => format!(
            "{rows} row(s) differ, on {}{}",
            listed(&days),
            columns.collect::<String>().replacen(',', ", in", 1)
        ),
    }
}
