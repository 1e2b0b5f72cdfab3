//! Each column in five figures, before and after.

use serde::Serialize;

use crate::compare::{TOLERANCE, comparable, is_float, is_number, shortened};
use crate::error::Result;
use crate::warehouse::{Column, Connection, Dialect};

/// One of the two things that are compared.
pub struct ComparedTable {
    /// A table's name, or a subquery in parentheses.
    pub rows: String,
    pub columns: Vec<Column>,
}

/// Trino spends a stage on each `count(distinct)`, and allows a query only so many.
const COLUMNS_IN_ONE_QUERY: usize = 25;

#[derive(Debug, Serialize)]
pub struct Profile {
    pub name: String,
    /// Whether the column is new, or one of its figures differs.
    pub moved: bool,
    pub live: Option<Stats>,
    pub new: Stats,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Stats {
    pub nulls: u64,
    pub distinct: u64,
    pub min: Option<String>,
    pub max: Option<String>,
    pub mean: Option<f64>,
}

impl Profile {
    /// The least and the greatest value are those of some row.
    pub fn without_values(mut self) -> Self {
        for stats in self.live.iter_mut().chain([&mut self.new]) {
            (stats.min, stats.max) = (None, None);
        }
        self
    }
}

/// The number of rows, and each column's figures.
pub fn measure(
    dialect: &dyn Dialect,
    session: &mut dyn Connection,
    table: &ComparedTable,
) -> Result<(u64, Vec<(Column, Stats)>)> {
    let (mut rows, mut all) = (0, Vec::new());
    for columns in table.columns.chunks(COLUMNS_IN_ONE_QUERY) {
        let figures: String = columns.iter().map(|column| figures(dialect, column)).collect();
        let reply =
            session.query(&format!("select count(*){figures}\nfrom {} as t", table.rows))?;
        let mut values = reply.rows.into_iter().flatten();
        let whole = |value: Option<String>| value.and_then(|text| text.parse().ok()).unwrap_or(0);
        rows = whole(values.next().flatten());
        for column in columns {
            let [filled, distinct, min, max, mean] = [(); 5].map(|()| values.next().flatten());
            let stats = Stats {
                nulls: u64::saturating_sub(rows, whole(filled)),
                distinct: whole(distinct),
                min: min.as_deref().map(shortened),
                max: max.as_deref().map(shortened),
                mean: mean.and_then(|text| text.parse().ok()),
            };
            all.push((column.clone(), stats));
        }
    }
    Ok((rows, all))
}

fn figures(dialect: &dyn Dialect, column: &Column) -> String {
    let name = dialect.quote(&column.name);
    let data_type = column.data_type.to_lowercase();
    let is_time = data_type.starts_with("date") || data_type.starts_with("time");
    let ordered = match is_number(column) || (is_time && !data_type.ends_with(']')) {
        true => name.clone(),
        false => dialect.as_text(&name, &column.data_type),
    };
    let mean =
        if is_number(column) { format!("avg({})", dialect.as_float(&name)) } else { "null".into() };
    let distinct = comparable(dialect, &name, column);
    format!(",\ncount({name}), count(distinct {distinct}), min({ordered}), max({ordered}), {mean}")
}

/// `tolerance` is None when the rows are known to be the same, so that only new columns have moved.
pub fn join(
    dialect: &dyn Dialect,
    new: Vec<(Column, Stats)>,
    live: Vec<(Column, Stats)>,
    tolerance: Option<f64>,
) -> Vec<Profile> {
    let profiles = new.into_iter().map(|(column, new)| {
        let is_it =
            |(was, _): &&(Column, _)| dialect.name_key(&was.name) == dialect.name_key(&column.name);
        let live = live.iter().find(is_it).map(|(_, stats)| stats.clone());
        let moved = live.as_ref().is_none_or(|live| {
            tolerance.is_some_and(|tolerance| has_moved(&column, live, &new, tolerance))
        });
        Profile { name: column.name, moved, live, new }
    });
    profiles.collect()
}

fn has_moved(column: &Column, live: &Stats, new: &Stats, tolerance: f64) -> bool {
    let is_close = |a: f64, b: f64, tolerance: f64| {
        a.total_cmp(&b).is_eq() || (a - b).abs() <= tolerance * a.abs().min(b.abs())
    };
    let is_same = |a: &Option<String>, b: &Option<String>| {
        let number =
            |text: &Option<String>| text.as_ref()?.parse().ok().filter(|_| is_float(column));
        a == b || number(a).zip(number(b)).is_some_and(|(a, b)| is_close(a, b, tolerance))
    };
    // A mean is a float sum whatever the column's type, so it is never exact.
    let has_same_mean = match (live.mean, new.mean) {
        (Some(a), Some(b)) => is_close(a, b, tolerance.max(TOLERANCE)),
        (a, b) => a.is_none() && b.is_none(),
    };
    (live.nulls, live.distinct) != (new.nulls, new.distinct)
        || !(is_same(&live.min, &new.min) && is_same(&live.max, &new.max) && has_same_mean)
}
