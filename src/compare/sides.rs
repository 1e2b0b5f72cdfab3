//! The two sides with their columns, and the SQL for some of their rows.

use super::columns::{Shared, find};
use super::error::CompareResult;
use super::rules::Ignored;
use super::{CompareError, Pair, Side, times};
use crate::error::{Error, Result};
use crate::sql::time::{TimeColumn, TimeRange, TimeType};
use crate::warehouse::{self, Column, Connection, Dialect, Engine, Warehouse, within};

/// In each array, the old side comes first.
pub struct Sides<'a> {
    pub pair: &'a Pair<'a>,
    pub dialect: &'static dyn Dialect,
    /// None where no digest can be taken.
    pub engine: Option<&'static dyn Engine>,
    /// Without those that are ignored.
    pub columns: [Vec<Column>; 2],
    pub ignored: Vec<Ignored>,
    pub shares_an_ignored_column: bool,
    pub shared: Vec<Shared>,
    /// Places in `shared`.
    pub key: Vec<usize>,
    days: Option<[DayColumn; 2]>,
}

struct DayColumn {
    time: TimeColumn,
    /// A row's day.
    expression: String,
}

impl<'a> Sides<'a> {
    pub fn describe(
        connection: &mut dyn Connection,
        warehouse: &Warehouse,
        pair: &'a Pair<'a>,
    ) -> CompareResult<Self> {
        let dialect = warehouse.dialect();
        let mut describe = |side: &Side| {
            let columns = dialect.describe(connection, &format!("select * from {} as t", side.sql));
            columns.map_err(CompareError::from).map_err(|failure| CompareError {
                error: failure.error.during(format!("could not read {}", side.label)),
                ..failure
            })
        };
        let mut columns = [describe(&pair.old)?, describe(&pair.new)?];

        let mut ignored: Vec<Ignored> = Vec::new();
        let mut shares_an_ignored_column = false;
        for rule in &pair.rules.ignored {
            let [old, new] = columns.each_mut().map(|columns| take(columns, &rule.name));
            shares_an_ignored_column |= old.is_some() && new.is_some();
            ignored.extend(new.or(old).map(|column| Ignored { name: column.name, ..rule.clone() }));
        }

        let [old, new] = &columns;
        let pairs = new.iter().filter_map(|is| Some([find(dialect, old, &is.name)?, is]));
        let shared: Vec<_> = pairs.map(|pair| Shared::new(dialect, pair)).collect();
        let days = |columns| DayColumn::of(warehouse, pair.time.as_ref()?, columns);
        Ok(Sides {
            pair,
            dialect,
            engine: warehouse.engine().ok(),
            key: choose_key(pair, &shared),
            days: days(old).zip(days(new)).map(Into::into),
            columns,
            ignored,
            shares_an_ignored_column,
            shared,
        })
    }

    pub fn day_column(&self) -> Option<String> {
        self.days.as_ref().map(|[_, new]| new.time.name.clone())
    }

    /// A row's day on one side.
    pub fn day(&self, side: usize) -> Option<&str> {
        self.days.as_ref().map(|days| days[side].expression.as_str())
    }

    /// The value of `day` as text.
    pub fn day_text(&self, day: Option<&str>) -> String {
        self.dialect.as_text(day.unwrap_or("null"), "date")
    }

    /// What follows `from` for one side's rows of `times`.
    pub fn rows(&self, at: usize, times: &[TimeRange]) -> Result<String> {
        let side = [&self.pair.old, &self.pair.new][at];
        let Some(days) = self.days.as_ref().filter(|_| times != [TimeRange::ALL]) else {
            return Ok(format!("{} as t", side.sql));
        };
        let rows = side.cut.map_or_else(|| Ok(side.sql.clone()), |cut| cut(times::hull(times)))?;
        let conditions: Vec<_> =
            times.iter().map(|range| within(self.dialect, &days[at].time, *range)).collect();
        Ok(match conditions.is_empty() {
            true => format!("{rows} as t where false"),
            false => format!("{rows} as t where ({})", conditions.join(") or (")),
        })
    }
}

impl DayColumn {
    fn of(warehouse: &Warehouse, time: &TimeColumn, columns: &[Column]) -> Option<Self> {
        let column = warehouse::find(columns, &time.name)?;
        let kind = match TimeType::of(&column.data_type) {
            Some(own) if own != time.kind.unrefined() => own,
            _ => time.kind,
        };
        let time = TimeColumn { name: column.name.clone(), kind, zone: time.zone.clone() };
        Some(DayColumn { expression: warehouse.day_sql(&time)?, time })
    }
}

fn take(columns: &mut Vec<Column>, name: &str) -> Option<Column> {
    let column = warehouse::find(columns, name)?.clone();
    columns.retain(|other| *other != column);
    Some(column)
}

/// The first key that both sides have. One that is just the time may name a partition, and comes last.
fn choose_key(pair: &Pair, shared: &[Shared]) -> Vec<usize> {
    let position =
        |name: &String| shared.iter().position(|one| one.column.name.eq_ignore_ascii_case(name));
    let keys = pair.rules.keys.iter().filter(|key| !key.is_empty());
    let keys = keys.filter_map(|key| key.iter().map(position).collect::<Option<Vec<_>>>());
    let time = pair.time.as_ref().and_then(|time| position(&time.name));
    keys.min_by_key(|key| key.iter().all(|at| Some(*at) == time)).unwrap_or_default()
}

/// A count from the warehouse. One that cannot be read must not pass for "no difference".
pub(super) fn count_at(row: &[Option<String>], at: usize) -> Result<u64> {
    let text = row.get(at).and_then(Option::as_deref).unwrap_or("NULL");
    text.parse().map_err(|_| Error::failed(format!("the warehouse gave `{text}` for a count")))
}
