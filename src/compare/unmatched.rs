//! The rows of one side that have no equal on the other.

use super::floats::{close, is_float, tolerance_of};
use crate::warehouse::{Column, Dialect};

/// A column's value in a form that the engine can sort and group.
pub fn comparable(dialect: &dyn Dialect, value: &str, column: &Column) -> String {
    if dialect.can_group(&column.data_type) {
        value.to_owned()
    } else {
        dialect.as_text(value, &column.data_type)
    }
}

/// A query for the rows of `left` and `right` that have no partner on the other side.
///
/// Each row is partner to one row at most, NULL equals NULL, and floats are equal within the
/// relative `tolerance`. The first column is `backstitch_side`, 1 for left and 2 for right;
/// `columns` follow, those that cannot be grouped as text.
pub fn unmatched_rows(
    dialect: &dyn Dialect,
    left: &str,
    right: &str,
    columns: &[Column],
    tolerance: f64,
) -> String {
    // Inside, the columns are c0, c1 and so on, so that no name of the user's meets one of ours.
    let each = |part: &dyn Fn(usize, &Column) -> String| -> String {
        columns.iter().enumerate().map(|(at, column)| format!(", {}", part(at, column))).collect()
    };
    let key = |at: usize, column: &Column| match is_float(column) {
        true => dialect.float_key(&format!("c{at}")),
        false => format!("c{at}"),
    };
    let inputs = each(&|at, column| {
        format!("{} as c{at}", comparable(dialect, &dialect.quote(&column.name), column))
    });
    let both = format!(
        "select 1 as side{inputs} from {left}\nunion all\nselect 2 as side{inputs} from {right}"
    );

    let values = each(&|at, _| format!("c{at}"));
    let keys: Vec<_> = columns.iter().enumerate().map(|(at, column)| key(at, column)).collect();
    let mut rows = without_twins(&both, &values, &keys);

    let (mut exact, mut floats) = (Vec::new(), Vec::new());
    for (at, column) in columns.iter().enumerate() {
        match tolerance_of(column, tolerance) {
            Some(tolerance) => floats.push((format!("c{at}"), tolerance)),
            None => exact.push(key(at, column)),
        }
    }
    if !floats.is_empty() {
        rows = without_near_twins(dialect, &rows, &values, &exact, &floats);
    }
    let outputs = each(&|at, column| format!("c{at} as {}", dialect.quote(&column.name)));
    format!("select side as backstitch_side{outputs} from (\n{rows}\n) as unmatched")
}

fn partition_by(keys: &[String]) -> String {
    if keys.is_empty() { String::new() } else { format!("partition by {}", keys.join(", ")) }
}

/// Of each set of identical rows, keeps as many as one side has more than the other.
fn without_twins(rows: &str, values: &str, keys: &[String]) -> String {
    let twins = partition_by(keys);
    format!(
        "select side{values} from (\n\
         select side{values}, row_number() over ({twins} order by side) as place,\n\
         sum(2 - side) over ({twins}) as lefts, sum(side - 1) over ({twins}) as rights\n\
         from (\n{rows}\n) as sides\n\
         ) as counted where (side = 1 and place > rights) or (side = 2 and place > 2 * lefts)"
    )
}

/// Removes pairs that differ only by noise in their floats.
///
/// Rounding would part two close values that lie either side of a step. So each float column is
/// sorted and cut into runs of close values; rows in the same runs are paired off in order; and
/// each pair is checked, as a long run may drift further than the tolerance.
fn without_near_twins(
    dialect: &dyn Dialect,
    rows: &str,
    values: &str,
    exact: &[String],
    floats: &[(String, f64)],
) -> String {
    let each = |part: &dyn Fn(&str, f64) -> String| -> Vec<String> {
        floats.iter().map(|(name, tolerance)| part(name, *tolerance)).collect()
    };
    let alike = partition_by(exact);
    let before = each(&|c, _| format!("lag({c}) over ({alike} order by {c}) as {c}_before"));
    let runs = each(&|c, tolerance| {
        let is_close = close(dialect, c, &format!("{c}_before"), tolerance);
        // Redshift has only frames of rows, so of equal values the one that starts a run comes first.
        let starts = format!("case when {is_close} then 0 else 1 end");
        format!(
            "sum({starts}) over ({alike} order by {c}, {starts} desc rows unbounded preceding) as {c}_run"
        )
    });
    let run_names = each(&|c, _| format!("{c}_run"));
    let same_runs = partition_by(&[exact, &run_names].concat());
    let pair = format!("over ({same_runs}, place)");
    let pair_is_close = each(&|c, tolerance| {
        close(dialect, &format!("min({c}) {pair}"), &format!("max({c}) {pair}"), tolerance)
    });
    let (before, runs, run_names) = (before.join(", "), runs.join(",\n"), run_names.join(", "));
    let (order, pair_is_close) = (each(&|c, _| c.into()).join(", "), pair_is_close.join("\nand "));
    format!(
        "select side{values} from (\n\
         select side{values}, count(*) {pair} = 2\nand {pair_is_close} as is_paired from (\n\
         select side{values}, {run_names},\n\
         row_number() over ({same_runs}, side order by {order}) as place from (\n\
         select side{values},\n{runs} from (\n\
         select side{values}, {before} from (\n{rows}\n) as leftover\n\
         ) as sorted\n) as cut\n) as placed\n) as paired where not is_paired"
    )
}
