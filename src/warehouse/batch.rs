//! Several small queries in one statement, for an engine where a statement costs more than its work.

use std::ops::Range;

use super::{Fault, Rows, SqlError, SqlResult};
use crate::sql::{scan, subquery};

/// Each one is a join, and planning many of those is slow.
const MOST_QUERIES: usize = 16;
/// Trino takes a million characters.
const MOST_BYTES: usize = 500_000;

/// Whether `sql` gives the same answer from within another query, which would not keep its order.
pub fn can_hold(sql: &str) -> bool {
    let mut depth = 0;
    let is_sorted = scan::code(sql).any(|token| {
        depth += i32::from(token.text == "(") - i32::from(token.text == ")");
        depth == 0 && token.is_word("order")
    });
    !is_sorted && scan::code(sql).next().is_some_and(|first| first.is_word("select"))
}

/// Takes `wanted` out of `waiting`, with as many of the others as one statement holds.
pub fn take(waiting: &mut Vec<String>, wanted: &str) -> Vec<String> {
    waiting.sort_by_key(|query| query != wanted);
    let mut bytes = 0;
    let fits = |query: &&String| {
        bytes += query.len();
        bytes <= MOST_BYTES
    };
    let count = waiting.iter().take(MOST_QUERIES).take_while(fits).count();
    waiting.drain(..count.max(1).min(waiting.len())).collect()
}

/// The answers to `queries`. A rejection that points at one of them is its answer, and the others
/// are sent again. Those that get no answer here must be sent alone.
pub fn answers(
    mut queries: Vec<String>,
    mut send: impl FnMut(&str) -> SqlResult<Rows>,
) -> SqlResult<Vec<(String, SqlResult<Rows>)>> {
    let mut found = Vec::new();
    while queries.len() > 1 {
        let (statement, lines) = joined(&queries);
        match send(&statement) {
            Ok(rows) => {
                let parts = split(rows, queries.len()).unwrap_or_default();
                found.extend(queries.drain(..).zip(parts.into_iter().map(Ok)));
            }
            Err(error) if !matches!(error.fault, Fault::User | Fault::TooBig) => return Err(error),
            Err(error) => match blamed(error, &lines) {
                Some((nth, error)) => found.push((queries.remove(nth), Err(error))),
                None => break,
            },
        }
    }
    Ok(found)
}

/// The name of the column that comes before those of the `nth` query. It is NULL in the others' rows.
fn marker(nth: usize) -> String {
    format!("backstitch_part_{nth}")
}

/// A join keeps the name and type of each column, which a union would not. Returns each query's lines too.
fn joined(queries: &[String]) -> (String, Vec<Range<usize>>) {
    let numbers: Vec<String> = (0..queries.len()).map(|nth| nth.to_string()).collect();
    let mut statement =
        format!("select * from (values {}) as parts (backstitch_part)", numbers.join(", "));
    let mut lines = Vec::new();
    for (nth, query) in queries.iter().enumerate() {
        let marker = marker(nth);
        statement += &format!("\nleft join (select {nth} as {marker}, * from ");
        // A subquery's parentheses have lines of their own.
        let first = statement.lines().count() + 1;
        statement += &subquery(query);
        lines.push(first..statement.lines().count());
        statement += &format!(" as part) as part_{nth} on backstitch_part = {marker}");
    }
    (statement, lines)
}

/// None unless all the markers are there.
fn split(all: Rows, count: usize) -> Option<Vec<Rows>> {
    let start = |nth| all.columns.iter().position(|column| column.name == marker(nth));
    let mut starts = (0..count).map(start).collect::<Option<Vec<usize>>>()?;
    starts.push(all.columns.len());
    let part = |pair: &[usize]| {
        let own = pair[0] + 1..pair[1];
        let mut columns = all.columns.get(own.clone())?.to_vec();
        // A column with no name is called by its place.
        for (place, column) in columns.iter_mut().enumerate() {
            if column.name == format!("_col{}", own.start + place) {
                column.name = format!("_col{place}");
            }
        }
        let rows = all.rows.iter().filter(|row| row.get(pair[0]).is_some_and(Option::is_some));
        let rows = rows.map(|row| Some(row.get(own.clone())?.to_vec())).collect::<Option<_>>()?;
        Some(Rows { columns, rows })
    };
    starts.windows(2).map(part).collect()
}

/// The query in whose lines `error` lies, and the error as that query alone would get it.
fn blamed(error: SqlError, lines: &[Range<usize>]) -> Option<(usize, SqlError)> {
    let (line, rest) = error.message.strip_prefix("line ")?.split_once(':')?;
    let line: usize = line.parse().ok().filter(|_| error.fault == Fault::User)?;
    let nth = lines.iter().position(|own| own.contains(&line))?;
    let message = format!("line {}:{rest}", line - lines[nth].start + 1);
    Some((nth, SqlError { message, ..error }))
}
