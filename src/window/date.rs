//! Reading a date, and counting days.

use jiff::ToSpan;
use jiff::civil::Date;

use crate::error::{Error, Result};

/// Years outside this range are slips, and would overflow some engines.
const YEARS: std::ops::RangeInclusive<i16> = 1000..=9000;

/// Reads a date typed year first: `2024-06-01`, `2024/6/1`, `20240601`, `2024年6月1日`.
pub fn parse_date(text: &str) -> Result<Date> {
    // A Japanese keyboard types digits and separators full-width.
    let narrow = |c: char| match c {
        '！'..='～' => char::from_u32(c as u32 - 0xFEE0).unwrap_or(c),
        _ => c,
    };
    let typed: String = text.trim().chars().map(narrow).collect();
    let mut parts: Vec<&str> =
        typed.trim_end_matches('日').split(['-', '/', '.', '年', '月']).collect();
    let digits =
        parts.iter().all(|part| !part.is_empty() && part.bytes().all(|b| b.is_ascii_digit()));
    if digits && parts.len() == 1 && typed.len() == 8 {
        parts = vec![&typed[..4], &typed[4..6], &typed[6..]];
    }
    let hint = "write the year first, as in 2024-06-01";
    match parts[..] {
        [year, month, day] if digits && year.len() == 4 => {
            let date =
                || Date::new(year.parse().ok()?, month.parse().ok()?, day.parse().ok()?).ok();
            let problem = match date() {
                Some(date) if YEARS.contains(&date.year()) => return Ok(date),
                Some(_) => format!("is not in the years {} to {}", YEARS.start(), YEARS.end()),
                None => "is not a day in the calendar".into(),
            };
            Err(Error::failed(format!("`{text}` {problem}")).hint(hint))
        }
        [_, _, _] if digits => Err(Error::failed(format!(
            "`{text}` is ambiguous: which is the day, and which the month?"
        ))
        .hint(hint)),
        _ => Err(Error::failed(format!("`{text}` is not a date")).hint(hint)),
    }
}

pub fn add_days(date: Date, days: i64) -> Date {
    date.saturating_add(days.clamp(-7_000_000, 7_000_000).days())
}

pub fn days_between(from: Date, until: Date) -> i64 {
    from.duration_until(until).as_hours() / 24
}
