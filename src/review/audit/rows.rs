//! Rows added, removed and changed. The warehouse counts them, and hands over only a few.

use serde::Serialize;

use super::compare::{Table, find};
use super::profile::is_number;
use crate::error::Result;
use crate::sql::Relation;
use crate::sql::time::TimeType;
use crate::warehouse::diff::{close, is_float, tolerance_of, unmatched_rows};
use crate::warehouse::{Column, Connection, Dialect};

const SAMPLES: usize = 3;
const LONGEST_VALUE: usize = 200;

#[derive(Debug, Default, Serialize)]
pub struct RowDiff {
    /// Without one, a changed row counts as one removed and one added.
    pub key: Vec<String>,
    pub added: u64,
    pub removed: u64,
    pub changed: u64,
    pub changed_columns: Vec<ChangedColumn>,
    /// The columns that both sides have, which each sample's values follow.
    pub columns: Vec<String>,
    pub samples: Vec<Sample>,
}

#[derive(Debug, Serialize)]
pub struct ChangedColumn {
    pub name: String,
    pub rows: u64,
}

/// A changed row has both sides.
#[derive(Debug, Serialize)]
pub struct Sample {
    pub live: Option<Vec<Option<String>>>,
    pub new: Option<Vec<Option<String>>>,
}

impl RowDiff {
    pub fn is_empty(&self) -> bool {
        self.added + self.removed + self.changed == 0
    }
}

/// `scratch` is a free name for a table, so that the costly part runs once.
pub fn compare(
    dialect: &dyn Dialect,
    session: &mut dyn Connection,
    [live, new]: [&Table; 2],
    key: &[String],
    tolerance: f64,
    scratch: &Relation,
) -> Result<RowDiff> {
    let shared: Vec<_> = new
        .columns
        .iter()
        .filter_map(|is| Some([find(dialect, &live.columns, &is.name)?, is]))
        .collect();
    if shared.is_empty() {
        return Ok(RowDiff::default());
    }
    let names: Vec<_> = shared.iter().map(|[_, column]| column.name.clone()).collect();
    let position = |key: &String| names.iter().position(|name| name.eq_ignore_ascii_case(key));
    let key: Vec<usize> = key.iter().map(position).collect::<Option<_>>().unwrap_or_default();
    let is_key = |at: usize| key.is_empty() || key.contains(&at);

    let (values, columns): (Vec<_>, Vec<_>) =
        shared.iter().enumerate().map(|(at, pair)| in_one_type(dialect, *pair, at)).unzip();
    let side = |side: usize, table: &Table| {
        let values: Vec<_> = values.iter().map(|pair| pair[side].as_str()).collect();
        format!("(select {} from {}) as shared", values.join(", "), table.rows)
    };
    let unmatched = unmatched_rows(dialect, &side(0, live), &side(1, new), &columns, tolerance);

    // Text can be stored, grouped and given to `max` everywhere; floats stay, for their tolerance.
    let tolerances: Vec<_> = columns
        .iter()
        .enumerate()
        .map(|(at, c)| tolerance_of(c, tolerance).filter(|_| !is_key(at)))
        .collect();
    let stored = columns.iter().zip(&tolerances).map(|(column, tolerance)| {
        let name = dialect.quote(&column.name);
        match tolerance {
            Some(_) => name,
            None if !dialect.can_group(&column.data_type) => name,
            None => format!("{} as {name}", dialect.as_text(&name, &column.data_type)),
        }
    });
    let scratch = dialect.relation_sql(scratch);
    let stored = stored.collect::<Vec<_>>().join(", ");
    session.execute(&format!(
        "create table {scratch} as select backstitch_side, {stored} from (\n{unmatched}\n) as found"
    ))?;

    let stored: Vec<_> = columns.iter().map(|column| dialect.quote(&column.name)).collect();
    let keys: Vec<_> = (0..stored.len()).filter(|at| is_key(*at)).collect();
    let pairs = pairs_sql(&scratch, &stored, &keys);
    let mut diff = count(session, &pairs, &names, &tolerances)?;
    if !diff.is_empty() {
        diff.samples = samples(session, &pairs, &keys, names.len())?;
    }
    session.execute(&format!("drop table {scratch}"))?;
    Ok(RowDiff { key: key.iter().map(|at| names[*at].clone()).collect(), columns: names, ..diff })
}

/// Each side's value for the column `v<at>`, in a type that both can take.
fn in_one_type(dialect: &dyn Dialect, pair: [&Column; 2], at: usize) -> ([String; 2], Column) {
    let name = format!("v{at}");
    let both = |test: &dyn Fn(&Column) -> bool| pair.into_iter().all(test);
    let is_time = |c: &Column| TimeType::of(&c.data_type);
    let is_alike = pair[0].data_type == pair[1].data_type
        || both(&|c| is_number(c) && !is_float(c))
        || both(&|c| matches!(is_time(c), Some(TimeType::Date | TimeType::Timestamp)));
    let data_type = match pair.iter().find(|column| is_float(column)) {
        _ if is_alike => &pair[1].data_type,
        Some(float) if both(&is_number) => &float.data_type,
        _ => "text",
    };
    let values = pair.map(|column| {
        let value = dialect.quote(&column.name);
        let value = match () {
            () if is_alike => value,
            () if both(&is_number) => dialect.as_float(&value),
            () => dialect.as_text(&value, &column.data_type),
        };
        format!("{value} as {}", dialect.quote(&name))
    });
    (values, Column { name, data_type: data_type.to_owned() })
}

/// One row for each key: how many rows each side has, and each side's values as `l0`, `n0` and on.
fn pairs_sql(scratch: &str, columns: &[String], keys: &[usize]) -> String {
    let values = columns.iter().enumerate().map(|(at, name)| match keys.contains(&at) {
        true => format!("{name} as l{at}, {name} as n{at}"),
        false => format!(
            "max(case when backstitch_side = 1 then {name} end) as l{at}, \
             max(case when backstitch_side = 2 then {name} end) as n{at}"
        ),
    });
    format!(
        "(select sum(2 - backstitch_side) as lives, sum(backstitch_side - 1) as news,\n{}\n\
         from {scratch} group by {}) as pairs",
        values.collect::<Vec<_>>().join(",\n"),
        keys.iter().map(|at| columns[*at].as_str()).collect::<Vec<_>>().join(", ")
    )
}

fn count(
    session: &mut dyn Connection,
    pairs: &str,
    names: &[String],
    tolerances: &[Option<f64>],
) -> Result<RowDiff> {
    let changed = "least(lives, news)";
    let each = tolerances.iter().enumerate().map(|(at, tolerance)| {
        let (live, new) = (format!("l{at}"), format!("n{at}"));
        let is_same = match tolerance {
            Some(tolerance) => close(&live, &new, *tolerance),
            None => format!("{live} is not distinct from {new}"),
        };
        format!(", sum(case when {is_same} then 0 else {changed} end)")
    });
    let each: String = each.collect();
    let query = format!(
        "select sum(news - {changed}), sum(lives - {changed}), sum({changed}){each} from {pairs}"
    );
    let mut counts = session.query(&query)?.texts().flatten().map(|text| text.parse().unwrap_or(0));
    let [added, removed, changed] = [(); 3].map(|()| counts.next().unwrap_or(0));
    let columns = names.iter().cloned().zip(counts).filter(|(_, rows)| *rows > 0);
    let changed_columns = columns.map(|(name, rows)| ChangedColumn { name, rows }).collect();
    Ok(RowDiff { added, removed, changed, changed_columns, ..RowDiff::default() })
}

fn samples(
    session: &mut dyn Connection,
    pairs: &str,
    keys: &[usize],
    width: usize,
) -> Result<Vec<Sample>> {
    let list = |side: &str, columns: &mut dyn Iterator<Item = usize>| {
        columns.map(|at| format!("{side}{at}")).collect::<Vec<_>>().join(", ")
    };
    let values = format!("{}, {}", list("l", &mut (0..width)), list("n", &mut (0..width)));
    let kind = "case when lives = 0 then 'added' when news = 0 then 'removed' else 'changed' end";
    let query = format!(
        "select kind, {values} from (\n\
         select {kind} as kind, row_number() over (partition by {kind} order by {}) as place,\n\
         {values} from {pairs}\n) as numbered where place <= {SAMPLES} order by kind, place",
        list("l", &mut keys.iter().copied())
    );
    let samples = session.query(&query)?.rows.into_iter().map(|row| {
        let side = |skip: usize, lacks: &str| {
            let values =
                row.iter().skip(skip).take(width).map(|value| value.as_deref().map(shortened));
            (row.first().and_then(Option::as_deref) != Some(lacks)).then(|| values.collect())
        };
        Sample { live: side(1, "added"), new: side(1 + width, "removed") }
    });
    Ok(samples.collect())
}

pub fn shortened(value: &str) -> String {
    match value.char_indices().nth(LONGEST_VALUE) {
        Some((at, _)) => format!("{}…", &value[..at]),
        None => value.to_owned(),
    }
}
