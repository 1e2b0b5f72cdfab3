//! How many rows of one version of a table another lacks: by key where there is one, else by each day's count.

use jiff::civil::Date;

use crate::backfill::error::RunResult;
use crate::backfill::live::DayCounts;
use crate::backfill::model::{Query, row_key};
use crate::backfill::session::{Session, read_count};
use crate::project::Node;
use crate::sql::scan;
use crate::warehouse::{Column, Fault, find};
use crate::window::{Window, join};

/// One version of a table, or of some of its days.
pub struct Version<'v> {
    /// What follows `from` in a query for its rows.
    pub from: String,
    pub columns: &'v [Column],
    pub counts: &'v DayCounts,
}

/// The columns by which a row is found again.
pub struct Key {
    pub columns: Vec<String>,
    /// The columns whose values say nothing of which row it is, such as a load time.
    unsteady: Vec<String>,
    /// The model says that a key has one row. One that its query proves may have a row of each run, as in a daily snapshot.
    is_declared: bool,
    /// The query uses chance, and the analysis cannot tell for which columns.
    may_be_chance: bool,
}

#[derive(Default)]
pub struct LostRows {
    pub rows: u64,
    /// The key by which they were looked for, if any.
    pub key: Option<Vec<String>>,
}

impl Key {
    /// The key of `node` among the columns that both versions have.
    pub fn of(
        session: &Session,
        (node, query): (&Node, Option<&Query>),
        (old, new): (&Version, &Version),
    ) -> Option<Key> {
        let shared: Vec<Column> = pairs(old, new).map(|(old, _)| old.clone()).collect();
        let nothing = crate::analysis::Analysis::of_nothing();
        let analysis = query.map_or(&nothing, |query| &query.analysis);
        let manifest = &session.env.project.manifest;
        let columns = row_key(manifest, node, &shared, analysis)?;
        let is_declared = row_key(manifest, node, &shared, &nothing).as_ref() == Some(&columns);
        let is_random = |name: String| crate::analysis::is_random(&name.to_lowercase());
        let may_be_chance = query.is_some_and(|query| {
            analysis.unparsed.is_some()
                && scan::code(&query.sql).filter_map(|token| token.name()).any(is_random)
        });
        Some(Key {
            columns,
            is_declared,
            unsteady: analysis.unsteady_columns.clone(),
            may_be_chance,
        })
    }

    fn is_steady(&self, column: &Column) -> bool {
        !self.unsteady.iter().any(|name| name.eq_ignore_ascii_case(&column.name))
    }
}

pub fn count(
    session: &mut Session,
    (old, new): (&Version, &Version),
    key: Option<&Key>,
) -> RunResult<LostRows> {
    let by_counts = LostRows { rows: by_day(old.counts, new.counts), key: None };
    let Some(key) = key.filter(|_| old.counts.rows() > 0) else { return Ok(by_counts) };
    match by_key(session, (old, new), key, by_counts.rows) {
        Ok(Some(rows)) => Ok(LostRows { rows, key: Some(key.columns.clone()) }),
        Ok(None) => Ok(by_counts),
        // The engine cannot compare these keys, or not so many.
        Err(failure) if failure.is(Fault::User) || failure.is(Fault::TooBig) => Ok(by_counts),
        Err(failure) => Err(failure),
    }
}

/// A day's gain makes up for no other day's loss. Without days on both sides, only the totals compare.
fn by_day(old: &DayCounts, new: &DayCounts) -> u64 {
    if old.days.is_empty() || new.days.is_empty() {
        return old.rows().saturating_sub(new.rows());
    }
    let of_days: u64 = old.days.keys().map(|day| lost_on(*day, old, new)).sum();
    of_days + old.undated.saturating_sub(new.undated)
}

fn lost_on(day: Date, old: &DayCounts, new: &DayCounts) -> u64 {
    let [old, new] = [old, new].map(|counts| counts.days.get(&day).copied().unwrap_or(0));
    old.saturating_sub(new)
}

/// The days that have fewer rows in `new`.
pub fn shrunken_days(old: &DayCounts, new: &DayCounts) -> Vec<Window> {
    join(old.days.keys().copied().filter(|day| lost_on(*day, old, new) > 0).map(Window::day))
}

/// None if the key tells nothing. `by_counts` is what the days' counts say.
fn by_key(
    session: &mut Session,
    (old, new): (&Version, &Version),
    key: &Key,
    by_counts: u64,
) -> RunResult<Option<u64>> {
    let (in_key, others): (Vec<_>, Vec<_>) = pairs(old, new)
        .filter(|(column, _)| key.is_steady(column))
        .partition(|(column, _)| key.columns.contains(&column.name));
    let mut matching = Matching::of(session, &old.from, &new.from, &in_key)?;
    if matching.has_repeats && matching.lost + matching.lost_with_nulls > 0 {
        // A row that is there twice is not lost when its copy goes.
        matching = Matching::of(session, &without_copies(session, old, key), &new.from, &in_key)?;
    }
    // A NULL names no row, and a fix may be to fill it in.
    let mut lost = matching.lost + matching.lost_with_nulls.min(by_counts);
    if matching.found == 0 && key.may_be_chance {
        return Ok(None);
    }
    if matching.found == 0 && lost > 0 && !others.is_empty() {
        // The same rows may have been given new keys.
        let by_values = Matching::of(session, &old.from, &new.from, &others)?;
        lost = lost.min(by_values.lost + by_values.lost_with_nulls);
    }
    // The text of a value may change with its type, as 7 does to 7.00.
    let is_retyped = in_key.iter().any(|(old, new)| old.data_type != new.data_type);
    Ok(Some(if is_retyped { lost.min(by_counts) } else { lost }))
}

/// Each column that both have, as each has it.
fn pairs<'v>(
    old: &Version<'v>,
    new: &Version<'v>,
) -> impl Iterator<Item = (&'v Column, &'v Column)> {
    let (old, new) = (old.columns, new.columns);
    old.iter().filter_map(move |column| Some((column, find(new, &column.name)?)))
}

fn without_copies(session: &Session, rows: &Version, key: &Key) -> String {
    let engine = session.engine;
    let value = |column: &Column| match engine.quote(&column.name) {
        name if engine.can_group(&column.data_type) => name,
        name => format!("{} as {name}", engine.as_text(&name, &column.data_type)),
    };
    let values: Vec<String> =
        rows.columns.iter().filter(|it| key.is_steady(it) || !key.is_declared).map(value).collect();
    format!("(select distinct {} from {}) as backstitch_rows", values.join(", "), rows.from)
}

/// Old rows set against new ones that have the same values in some columns. Those need not be unique:
/// under `delete+insert`, a `unique_key` may be a whole day's.
struct Matching {
    lost: u64,
    /// Apart from `lost`: those with a NULL in one of the columns.
    lost_with_nulls: u64,
    found: u64,
    has_repeats: bool,
}

impl Matching {
    fn of(
        session: &mut Session,
        old: &str,
        new: &str,
        columns: &[(&Column, &Column)],
    ) -> RunResult<Self> {
        let engine = session.engine;
        let names: Vec<String> = (0..columns.len()).map(|at| format!("backstitch_{at}")).collect();
        let (mut old_values, mut new_values) = (Vec::new(), Vec::new());
        for ((old, new), name) in columns.iter().zip(&names) {
            let compares = old.data_type == new.data_type && engine.can_group(&old.data_type);
            let value = |column: &Column| match engine.quote(&column.name) {
                value if compares => format!("{value} as {name}"),
                value => format!("{} as {name}", engine.as_text(&value, &column.data_type)),
            };
            old_values.push(value(old));
            new_values.push(value(new));
        }
        let has_null: Vec<String> = names.iter().map(|name| format!("{name} is null")).collect();
        let total =
            |value: &str| format!("cast(coalesce({value}, 0) as {})", engine.integer_type());
        let totals = [
            "sum((old_rows - least(old_rows, new_rows)) * (1 - has_null))",
            "sum((old_rows - least(old_rows, new_rows)) * has_null)",
            "sum(least(old_rows, new_rows) * (1 - has_null))",
            "max(old_rows)",
        ];
        let query = format!(
            "select {} from (\
             select sum(is_old) as old_rows, sum(1 - is_old) as new_rows, \
             max(case when {} then 1 else 0 end) as has_null from (\
             select {}, 1 as is_old from {old} union all select {}, 0 as is_old from {new}\
             ) as both_versions group by {}) as matches",
            totals.map(total).join(", "),
            has_null.join(" or "),
            old_values.join(", "),
            new_values.join(", "),
            names.join(", "),
        );
        let row = session.query_anew(&query)?.texts().next().unwrap_or_default();
        let number = |at: usize| read_count(row.get(at).map(String::as_str));
        Ok(Matching {
            lost: number(0)?,
            lost_with_nulls: number(1)?,
            found: number(2)?,
            has_repeats: number(3)? > 1,
        })
    }
}
