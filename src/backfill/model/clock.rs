//! One query sees one `now()`. So that its chunks do too, the clock is read once and written into each.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::backfill::error::RunResult;
use crate::backfill::session::Session;
use crate::sql::scan::{self, Token};
use crate::warehouse::{Connection, Fault};

const WORDS: [&str; 3] = ["current_date", "current_timestamp", "localtimestamp"];
const CALLS: [&str; 9] = [
    "now",
    "today",
    "getdate",
    "sysdate",
    "current_datetime",
    "get_current_timestamp",
    "current_localtimestamp",
    "transaction_timestamp",
    "statement_timestamp",
];

/// A constant for each spelling of the clock in a query.
#[derive(Debug, Clone, Default)]
pub struct PinnedClock(BTreeMap<String, String>);

impl PinnedClock {
    /// The engine's value, as text, of each reading of the clock in `sql`.
    pub fn read(session: &mut Session, sql: &str) -> RunResult<BTreeMap<String, String>> {
        let mut spellings: Vec<String> = readings(sql).into_iter().map(|(_, text)| text).collect();
        spellings.sort();
        spellings.dedup();
        if spellings.is_empty() {
            return Ok(BTreeMap::new());
        }
        let texts: Vec<String> =
            spellings.iter().map(|call| session.engine.as_text(call, "")).collect();
        match session.query(&format!("select {}", texts.join(", "))) {
            Ok(rows) => Ok(spellings.into_iter().zip(rows.texts().flatten()).collect()),
            Err(error) if error.fault == Fault::User => Ok(BTreeMap::new()),
            Err(error) => Err(error.into()),
        }
    }

    /// Pins nothing if that would change the query's columns, as it does a bare `select now()`.
    pub fn of(
        session: &mut Session,
        values: &BTreeMap<String, String>,
        sql: &str,
    ) -> RunResult<Self> {
        let mut pinned = PinnedClock::default();
        for (_, call) in readings(sql) {
            if let Some(value) = values.get(&call).filter(|_| !pinned.0.contains_key(&call)) {
                let columns = session.describe(&format!("select {call} as reading"))?;
                let data_type = columns.first().map_or("", |column| &column.data_type);
                pinned.0.insert(
                    call,
                    format!("cast({} as {data_type})", session.engine.literal(value)),
                );
            }
        }
        if pinned.0.is_empty() {
            return Ok(pinned);
        }
        match (session.describe(sql), session.describe(&pinned.apply(sql))) {
            (Ok(before), Ok(after)) if before == after => Ok(pinned),
            (Err(error), _) | (_, Err(error)) if error.fault != Fault::User => Err(error.into()),
            _ => Ok(PinnedClock::default()),
        }
    }

    pub fn apply(&self, sql: &str) -> String {
        let mut pinned = sql.to_owned();
        if !self.0.is_empty() {
            for (place, call) in readings(sql).into_iter().rev() {
                self.0.get(&call).inspect(|constant| pinned.replace_range(place, constant));
            }
        }
        pinned
    }
}

/// Each place where `sql` reads the clock, and how, with its name in lower case and without spaces.
fn readings(sql: &str) -> Vec<(Range<usize>, String)> {
    let code: Vec<Token> = scan::code(sql).collect();
    let text = |at: usize| code.get(at).map_or("", |token| token.text);
    let reading = |at: usize| {
        let is_one_of = |words: &[&str]| words.iter().any(|word| code[at].is_word(word));
        let is_a_name = at > 0 && (text(at - 1) == "." || code[at - 1].is_word("as"));
        let last = match (text(at + 1), text(at + 2), text(at + 3)) {
            _ if is_a_name || !(is_one_of(&WORDS) || is_one_of(&CALLS)) => return None,
            ("(", ")", _) => at + 2,
            ("(", precision, ")") if precision.parse::<u8>().is_ok() => at + 3,
            ("(", zone, ")") if zone.starts_with(['\'', '"']) => at + 3,
            ("(", ..) => return None,
            _ if is_one_of(&WORDS) => at,
            _ => return None,
        };
        let arguments: String = code[at + 1..=last].iter().map(|token| token.text).collect();
        let call = code[at].text.to_lowercase() + &arguments;
        Some((code[at].start..code[last].place().end, call))
    };
    (0..code.len()).filter_map(reading).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_readings_of_the_clock_are_pinned() {
        let calls = [("now()", "N"), ("current_date", "D"), ("current_timestamp(3)", "T")];
        let clock =
            PinnedClock(calls.map(|(call, constant)| (call.into(), constant.into())).into());
        assert_eq!(
            clock.apply("select NOW( ), t.now, now, 'now()', Current_Date - 3, current_timestamp(3) as current_date"),
            "select N, t.now, now, 'now()', D - 3, T as current_date"
        );
        assert_eq!(readings("CURRENT_DATE( 'Asia/Tokyo' )")[0].1, "current_date('Asia/Tokyo')");
    }
}
