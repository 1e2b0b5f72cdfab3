//! Moves the clock that SQL reads.

use jiff::civil::Date;

use crate::analysis::{ClockPins, ClockUse};
use crate::backfill::error::RunResult;
use crate::backfill::ledger::ClockReading;
use crate::backfill::model::PinnedClock;
use crate::backfill::session::Session;
use crate::error::{Error, Result};
use crate::sql::scan::{self, Token, TokenKind};
use crate::window::{Clock, Zone, add_days, parse_date};

/// `sql` with constants for `now()` and its kin.
pub fn pinned(session: &mut Session, sql: &str, clock: Clock, zone: &Zone) -> RunResult<String> {
    let (adapter, now) = (&session.env.project.target.adapter, clock.now());
    let mut treasure_data = ClockPins::new(adapter, None);
    treasure_data.pin_spelling("td_scheduled_time()".into(), now.as_second().to_string());
    let sql = with_dated_intervals(&treasure_data.apply(sql), clock.today(zone))?;

    let usage = ClockUse::of(&sql, None, adapter);
    let reading = ClockReading::Microseconds(now.as_microsecond());
    let pinned = PinnedClock::at(session, &reading, &usage, &sql)?;
    match pinned.is_complete() {
        true => Ok(pinned.apply(&sql)),
        false => Err(Error::refused("it reads the clock in a way that cannot be moved")
            .hint("use current_date, current_timestamp or now()")
            .into()),
    }
}

/// Whether `sql` calls Treasure Data's `td_interval`, which counts from the engine's today.
pub fn has_intervals(sql: &str) -> bool {
    scan::code(sql).any(|token| token.is_word("td_interval"))
}

/// `td_interval(time, '-7d/0d')` becomes `td_interval(time, '-7d/2024-06-11')`.
fn with_dated_intervals(sql: &str, today: Date) -> Result<String> {
    let (tokens, mut dated): (Vec<Token>, _) = (scan::code(sql).collect(), sql.to_owned());
    for at in (0..tokens.len()).rev().filter(|at| tokens[*at].is_word("td_interval")) {
        let refusal = || Error::refused("its `td_interval` has a range that is not in whole days");
        let range = second_argument(&tokens[at + 1..]).ok_or_else(refusal)?;
        let text = range.text.trim_matches('\'');
        let (length, offset) = text.split_once('/').unwrap_or((text, "0d"));
        if parse_date(offset).is_ok() {
            continue;
        }
        let days = |text: &str| text.strip_suffix('d')?.parse::<i64>().ok();
        let offset = days(length).and(days(offset)).ok_or_else(refusal)?;
        dated.replace_range(range.span(), &format!("'{length}/{}'", add_days(today, offset)));
    }
    Ok(dated)
}

/// Of the call whose parenthesis is the first of `tokens`, if it is a string.
fn second_argument<'t, 's>(tokens: &'t [Token<'s>]) -> Option<&'t Token<'s>> {
    let mut depth = 0;
    let comma = tokens.iter().position(|token| {
        depth += i32::from(token.text == "(") - i32::from(token.text == ")");
        depth == 1 && token.text == ","
    })?;
    tokens.get(comma + 1).filter(|token| token.kind == TokenKind::String)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_interval_counts_from_the_day_of_the_run() {
        let dated = |range: &str| {
            let sql = format!("td_interval(coalesce(a, b), '{range}', 'JST')");
            let dated = with_dated_intervals(&sql, jiff::civil::date(2024, 6, 11)).ok()?;
            dated.split('\'').nth(1).map(str::to_owned)
        };
        assert_eq!(dated("-7d").as_deref(), Some("-7d/2024-06-11"));
        assert_eq!(dated("-10d/-20d").as_deref(), Some("-10d/2024-05-22"));
        assert_eq!(dated("-1M/2020-01-01").as_deref(), Some("-1M/2020-01-01"));
        assert_eq!(dated("-1M"), None);
    }
}
