//! A proved cut as the filters of a daily run, whose window and margins are whole days.

use jiff::civil::{Date, date};

use super::{Range, Test, TimeCut, TimeInput};
use crate::analysis::bounds::{Bounds, Calendar, TimeStep};
use crate::analysis::parse::shorten;
use crate::analysis::{Obstacle, TableName, TimeLimit};
use crate::sql::scan;
use crate::sql::time::{TimeColumn, TimeType};
use crate::window::{Unit, add_days, days_between};
use crate::words::is_listed;

#[derive(Debug, Clone, PartialEq)]
pub struct DailyCut {
    /// The window must start with one of these. `Day` if any day will do.
    pub grain: Unit,
    /// For how many more days, beyond its grain, an input's new row can change the output.
    pub reach: u32,
    pub filters: Vec<DailyFilter>,
    /// The filters leave no row outside the window, so the output needs none.
    pub is_exact: bool,
    /// The tables that have no filter.
    pub whole: Vec<TableName>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct DailyFilter {
    /// The item of a `from` clause that it goes around.
    pub bytes: std::ops::Range<usize>,
    pub alias: Option<String>,
    pub label: String,
    /// The run would read all of history without it.
    pub is_driving: bool,
    /// A row is kept if it is in any of them.
    pub ranges: Vec<DailyRange>,
}

/// The arguments of `append_diff_window`.
#[derive(Debug, Clone, PartialEq)]
pub struct DailyRange {
    pub sql: String,
    pub kind: TimeType,
    pub grain: Unit,
    pub before: u32,
    pub after: u32,
}

/// A range as a path from the output's time to an input's.
struct Path<'r> {
    sql: &'r str,
    input: TimeColumn,
    steps: Vec<TimeStep>,
}

impl TimeCut {
    /// `time` is the output's column, and `grain` the step of its values.
    pub fn daily(&self, time: &TimeColumn, grain: Unit) -> Result<DailyCut, Obstacle> {
        let stored = || self.inputs.iter().filter(|input| !input.is_generated);
        let is_also_whole =
            |table: &&TableName| self.whole.iter().any(|whole| whole.may_equal(table));
        if let Some(table) = stored().filter_map(|input| input.table.as_ref()).find(is_also_whole) {
            let name = shorten(&table.parts.last().cloned().unwrap_or_default());
            let reason = format!(
                "`{name}` is also read over all time, so each of its new rows may change any day"
            );
            return Err(Obstacle::new("read twice", reason));
        }
        let paths_of = |input| Ok((input, Path::all(input, time)?));
        let inputs: Vec<(&TimeInput, Vec<Path>)> =
            stored().map(paths_of).collect::<Result<_, _>>()?;
        if inputs.is_empty() {
            let reason = format!("`{}` does not come from a table", shorten(&time.name));
            return Err(Obstacle::new("no input", reason));
        }
        let paths = || inputs.iter().flat_map(|(_, paths)| paths);
        // Of two weeks, the output's own wins.
        let units = paths().flat_map(Path::units).chain([Unit::Day, grain]);
        let grain = units.max_by_key(|unit| unit.hours()).unwrap_or(grain);

        let (mut filters, mut reach) = (Vec::new(), 0);
        for (input, paths) in &inputs {
            let mut ranges = Vec::new();
            for path in paths {
                let (range, days) = path.fit(time, grain).ok_or_else(|| path.is_unbounded())?;
                reach = reach.max(days);
                ranges.extend((!ranges.contains(&range)).then_some(range));
            }
            filters.push(DailyFilter {
                bytes: input.site.bytes.clone(),
                alias: input.site.alias.clone(),
                label: input.label.clone(),
                is_driving: input.is_driving,
                ranges,
            });
        }
        let is_bare = |range: &DailyRange| (range.before, range.after) == (0, 0);
        let is_exact = !self.has_loose_rows
            && inputs.len() == self.inputs.len()
            && filters.iter().flat_map(|filter| &filter.ranges).all(is_bare)
            && paths().all(Path::keeps_days);
        let mut whole = self.whole.clone();
        whole.sort_by(|a, b| a.parts.cmp(&b.parts));
        whole.dedup();
        Ok(DailyCut { grain, reach, filters, is_exact, whole })
    }
}

impl<'r> Path<'r> {
    fn all(input: &'r TimeInput, time: &TimeColumn) -> Result<Vec<Self>, Obstacle> {
        input.ranges.iter().map(|range| Path::of(range, time)).collect()
    }

    fn of(range: &'r Range, time: &TimeColumn) -> Result<Self, Obstacle> {
        let bound = range.bound.as_ref().and_then(|bound| Path::through(&bound.test, time));
        let Test { sql, .. } = &range.expression;
        let by_expression = || Path::through(&range.expression, time).filter(|_| !may_shift(sql));
        bound.or_else(by_expression).ok_or_else(|| {
            let reason = format!("it is not known how far `{}` moves a row's time", shorten(sql));
            Obstacle::new("not understood", reason)
        })
    }

    fn through(test: &'r Test, time: &TimeColumn) -> Option<Self> {
        let limit = TimeLimit { from: None, until: None, with_nulls: false, kind: time.kind };
        let mut steps = test.conversion(&limit)?;
        steps.extend(test.margin.iter().flat_map(|margin| &margin.steps));
        // A day that is taken from a timestamp is that of its own clock, whatever the model's zone.
        let is_wall_time = time.kind.is_by_day() || time.kind == TimeType::LocalTimestamp;
        let kind = match test.margin.as_ref().map_or(time.kind, |margin| margin.kind) {
            TimeType::Timestamp if is_wall_time => TimeType::LocalTimestamp,
            kind => kind,
        };
        Some(Path { sql: &test.sql, input: TimeColumn { kind, ..time.clone() }, steps })
    }

    /// The units longer than a day that it rounds to.
    fn units(&self) -> impl Iterator<Item = Unit> {
        let units = self.steps.iter().filter_map(|step| match step {
            TimeStep::Untruncate(Calendar(unit)) | TimeStep::Round(Calendar(unit)) => Some(*unit),
            _ => None,
        });
        units.filter(|unit| unit.hours() > Unit::Day.hours())
    }

    /// Whether each row stays on its own day.
    fn keeps_days(&self) -> bool {
        let keeps = |step: &TimeStep| matches!(step, TimeStep::Untruncate(_) | TimeStep::Edges);
        self.steps.iter().all(keeps) && self.units().next().is_none()
    }

    /// The least margins that serve a window which starts or ends on any day, and the path's reach.
    fn fit(&self, time: &TimeColumn, window_grain: Unit) -> Option<(DailyRange, u32)> {
        let grain = if self.units().next().is_some() { window_grain } else { Unit::Day };
        let (mut before, mut after, mut reach) = (0, 0, 0);
        for day in every_kind_of_day() {
            let at = Some(time.value_at(day.into()));
            let needed = Bounds { from: at, until: at }.down(&self.steps);
            let from = self.input.moment_of(needed.from?).date();
            let until = Unit::Day.ceil(self.input.moment_of(needed.until?)).date();
            before = before.max(days_between(from, grain.floor(day)));
            after = after.max(days_between(grain.ceil(day.into()).date(), until));

            let at = Some(self.input.value_at(day.into()));
            let changed = Bounds { from: at, until: None }.up(&self.steps);
            let first = time.moment_of(changed.from?).date();
            let next_start = window_grain.ceil(add_days(first, 1).into()).date();
            reach = reach.max(days_between(next_start, day) + 1);
        }
        let [before, after, reach] = [before, after, reach].map(|days| u32::try_from(days).ok());
        let (sql, kind) = (self.sql.to_owned(), self.input.kind);
        Some((DailyRange { sql, kind, grain, before: before?, after: after? }, reach?))
    }

    fn is_unbounded(&self) -> Obstacle {
        Obstacle::new("margin", format!("no number of days bounds `{}`", shorten(self.sql)))
    }
}

/// Four years hold every length of month and year, and each change of the clocks.
fn every_kind_of_day() -> impl Iterator<Item = Date> {
    (0..4 * 366).map(|days| add_days(date(2023, 1, 1), days))
}

fn may_shift(sql: &str) -> bool {
    const SHIFTS: &str = "+ - interval add_months dateadd date_add date_sub datetime_add \
        datetime_sub td_time_add timeadd timestampadd timestamp_add timestamp_sub";
    scan::code(sql).any(|token| is_listed(SHIFTS, &token.text.to_lowercase()))
}
