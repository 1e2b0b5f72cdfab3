//! The ways in which each engine reads the clock, and the same value at a given instant.

use std::ops::Range;

use jiff::Timestamp;

use crate::analysis::adapter::Adapter;
use crate::sql::scan::{self, Token, TokenKind};

/// What a reading gives, in the session's zone unless it says otherwise.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum ClockValue {
    Instant,
    Date,
    Timestamp,
    UtcTimestamp,
    /// A timestamp with no fraction.
    Seconds,
    Time,
    ZonedTime,
    /// Something that is not written as a constant.
    Other,
}

/// Whether a function can be written with no parentheses.
const WORD: bool = true;
const CALL: bool = false;

type Function = (&'static str, bool, ClockValue);

const STANDARD: &[Function] = &[
    ("current_timestamp", WORD, ClockValue::Instant),
    ("current_date", WORD, ClockValue::Date),
    ("current_time", WORD, ClockValue::ZonedTime),
];

const POSTGRES: &[Function] = &[
    ("localtimestamp", WORD, ClockValue::Timestamp),
    ("localtime", WORD, ClockValue::Time),
    ("now", CALL, ClockValue::Instant),
    ("transaction_timestamp", CALL, ClockValue::Instant),
    ("statement_timestamp", CALL, ClockValue::Instant),
    ("clock_timestamp", CALL, ClockValue::Instant),
    ("timeofday", CALL, ClockValue::Other),
];

const DUCKDB: &[Function] = &[
    ("localtimestamp", WORD, ClockValue::Timestamp),
    ("localtime", WORD, ClockValue::Time),
    ("now", CALL, ClockValue::Instant),
    ("today", CALL, ClockValue::Date),
    ("get_current_timestamp", CALL, ClockValue::Instant),
    ("transaction_timestamp", CALL, ClockValue::Instant),
    ("current_localtimestamp", CALL, ClockValue::Timestamp),
    ("current_localtime", CALL, ClockValue::Time),
    ("get_current_time", CALL, ClockValue::ZonedTime),
    ("ago", CALL, ClockValue::Other),
];

const TRINO: &[Function] = &[
    ("localtimestamp", WORD, ClockValue::Timestamp),
    ("localtime", WORD, ClockValue::Time),
    ("now", CALL, ClockValue::Instant),
    ("td_scheduled_time", CALL, ClockValue::Other),
];

const BIGQUERY: &[Function] =
    &[("current_datetime", WORD, ClockValue::Timestamp), ("current_time", WORD, ClockValue::Time)];

const DATABRICKS: &[Function] = &[
    ("localtimestamp", CALL, ClockValue::Timestamp),
    ("current_time", WORD, ClockValue::Other),
    ("now", CALL, ClockValue::Instant),
    ("getdate", CALL, ClockValue::Instant),
    ("curdate", CALL, ClockValue::Date),
];

const SNOWFLAKE: &[Function] = &[
    ("localtimestamp", WORD, ClockValue::Instant),
    ("localtime", WORD, ClockValue::Time),
    ("current_time", WORD, ClockValue::Time),
    ("getdate", CALL, ClockValue::Instant),
    ("systimestamp", CALL, ClockValue::Instant),
    ("sysdate", CALL, ClockValue::UtcTimestamp),
];

const REDSHIFT: &[Function] =
    &[("sysdate", WORD, ClockValue::Timestamp), ("getdate", CALL, ClockValue::Seconds)];

/// Their types are asked of the engine.
const OTHER: &[Function] = &[
    ("localtimestamp", WORD, ClockValue::Timestamp),
    ("localtime", WORD, ClockValue::Other),
    ("current_time", WORD, ClockValue::Other),
    ("sysdate", WORD, ClockValue::Other),
    ("systimestamp", WORD, ClockValue::Other),
    ("now", CALL, ClockValue::Instant),
    ("today", CALL, ClockValue::Date),
    ("curdate", CALL, ClockValue::Date),
    ("getdate", CALL, ClockValue::Timestamp),
    ("getutcdate", CALL, ClockValue::Other),
    ("sysdatetime", CALL, ClockValue::Other),
    ("utc_timestamp", CALL, ClockValue::Other),
    ("yesterday", CALL, ClockValue::Other),
    ("timeofday", CALL, ClockValue::Other),
];

fn functions(adapter: Adapter) -> impl Iterator<Item = &'static Function> {
    let own = match adapter {
        Adapter::Postgres => POSTGRES,
        Adapter::DuckDb => DUCKDB,
        Adapter::Trino => TRINO,
        Adapter::BigQuery => BIGQUERY,
        Adapter::Databricks => DATABRICKS,
        Adapter::Snowflake => SNOWFLAKE,
        Adapter::Redshift => REDSHIFT,
        Adapter::Other => OTHER,
    };
    let inherited = if adapter == Adapter::Redshift { POSTGRES } else { &[] };
    own.iter().chain(inherited).chain(STANDARD)
}

/// Whether some engine reads the clock by this name, which is in lower case.
pub fn is_clock(name: &str) -> bool {
    let lists = [STANDARD, POSTGRES, DUCKDB, TRINO, BIGQUERY, DATABRICKS, SNOWFLAKE, OTHER];
    lists.into_iter().flatten().any(|function| function.0 == name)
}

/// One place where a query reads the clock.
#[derive(Debug, Clone)]
pub struct Reading {
    pub bytes: Range<usize>,
    /// With its name in lower case, and without spaces.
    pub spelling: String,
    gives: ClockValue,
    /// A precision or a zone.
    argument: Option<String>,
}

pub fn readings(sql: &str, adapter: Adapter) -> Vec<Reading> {
    let code: Vec<Token> = scan::code(sql).collect();
    (0..code.len()).filter_map(|at| reading_at(&code, at, adapter)).collect()
}

fn reading_at(code: &[Token], at: usize, adapter: Adapter) -> Option<Reading> {
    let text = |at: usize| code.get(at).map_or("", |token| token.text);
    let is = |at: usize, word: &str| code.get(at).is_some_and(|token| token.is_word(word));
    let other = |first: usize| Reading {
        bytes: code[first].start..code[at].span().end,
        spelling: code[at].text.to_lowercase(),
        gives: ClockValue::Other,
        argument: None,
    };
    if code[at].kind == TokenKind::String {
        return is_relative_time(code[at].text, adapter).then(|| other(at));
    }
    let name = code[at].name()?.to_ascii_lowercase();
    let is_call = text(at + 1) == "(";
    let mut first = at;
    while text(first.wrapping_sub(1)) == "." {
        first = first.checked_sub(2)?;
        let schema = code[first].name()?;
        (is_call && matches!(&*schema, "pg_catalog" | "main" | "system")).then_some(())?;
    }
    if is_call && reads_clock_by_default(&name, &code[at + 2..], adapter) {
        return Some(other(first));
    }
    let &(_, is_word, gives) = functions(adapter).find(|function| function.0 == name)?;
    let is_plain =
        |argument: &str| argument.parse::<u8>().is_ok() || argument.starts_with(['\'', '"']);
    let (last, argument) = match (is_call, text(at + 2), text(at + 3)) {
        _ if is(first.wrapping_sub(1), "as") => return None,
        (true, ")", _) => (at + 2, None),
        (true, argument, ")") if is_plain(argument) => (at + 3, Some(argument.to_owned())),
        (true, ..) => return Some(other(first)),
        (false, ..) if is_word && code[at].kind == TokenKind::Word && text(at + 1) != "." => {
            (at, None)
        }
        // DuckDB takes `"current_date"` for the clock unless a column has that name.
        (false, ..) if is_word && adapter == Adapter::DuckDb && text(at + 1) != "." => {
            return Some(other(first));
        }
        (false, ..) => return None,
    };
    let arguments: String = code[at + 1..=last].iter().map(|token| token.text).collect();
    let bytes = code[first].start..code[last].span().end;
    Some(Reading { bytes, spelling: name + &arguments, gives, argument })
}

/// Postgres takes `'today'` for a time wherever one is expected, which the text does not show.
fn is_relative_time(literal: &str, adapter: Adapter) -> bool {
    let mut words = literal.trim_matches('\'').split_whitespace();
    matches!(adapter, Adapter::Databricks | Adapter::Postgres | Adapter::Redshift | Adapter::Other)
        && words.next().is_some_and(is_relative_day)
        && words.all(|word| word.contains(':'))
}

/// Text that reads the clock when it is cast.
pub fn is_relative_day(text: &str) -> bool {
    ["now", "today", "yesterday", "tomorrow"].iter().any(|known| known.eq_ignore_ascii_case(text))
}

/// Functions that read the clock in place of an argument that is left out.
fn reads_clock_by_default(name: &str, arguments: &[Token], adapter: Adapter) -> bool {
    match (name, adapter) {
        ("unix_timestamp", Adapter::Databricks | Adapter::Other) => {
            arguments.first().is_some_and(|next| next.text == ")")
        }
        ("age", Adapter::Postgres | Adapter::Redshift | Adapter::DuckDb) => {
            let mut depth = 0;
            let end = arguments.iter().find(|token| {
                depth += i32::from(token.text == "(") - i32::from(token.text == ")");
                depth < 0 || (depth == 0 && token.text == ",")
            });
            end.is_some_and(|end| end.text == ")")
        }
        _ => false,
    }
}

/// A query for the engine's clock, in microseconds since 1970.
pub fn instant_query(adapter: Adapter) -> Option<&'static str> {
    Some(match adapter {
        Adapter::Postgres => "select cast(extract(epoch from now()) * 1000000 as bigint)",
        Adapter::DuckDb => "select epoch_us(now())",
        Adapter::Trino => "select cast(to_unixtime(current_timestamp) * 1000 as bigint) * 1000",
        Adapter::BigQuery | Adapter::Databricks => "select unix_micros(current_timestamp())",
        Adapter::Snowflake => {
            "select cast(date_part(epoch_millisecond, current_timestamp()) as bigint) * 1000"
        }
        Adapter::Redshift => {
            "select cast(extract(epoch from cast(sysdate as timestamptz)) * 1000000 as bigint)"
        }
        Adapter::Other => return None,
    })
}

impl Reading {
    /// Whether its value follows from that of `current_timestamp` by a cast.
    pub fn follows_from_instant(&self) -> bool {
        self.gives != ClockValue::Other
    }

    /// SQL of the same type for its value at an instant.
    pub(in crate::analysis) fn at(&self, instant: Timestamp, adapter: Adapter) -> Option<String> {
        let utc = instant.strftime("%Y-%m-%d %H:%M:%S%.6f").to_string();
        let argument = self.argument.as_deref();
        if adapter == Adapter::BigQuery {
            let instant = format!("timestamp('{utc}+00')");
            let zone = argument.map_or(String::new(), |zone| format!(", {zone}"));
            return match self.gives {
                ClockValue::Instant => Some(instant),
                ClockValue::Date => Some(format!("date({instant}{zone})")),
                ClockValue::Timestamp => Some(format!("datetime({instant}{zone})")),
                ClockValue::Time => Some(format!("time({instant}{zone})")),
                _ => None,
            };
        }
        let digits = match argument {
            Some(digits) => format!("({})", digits.parse::<u8>().ok()?),
            None => String::new(),
        };
        let instant = match adapter {
            Adapter::Postgres | Adapter::DuckDb | Adapter::Redshift => {
                format!("cast('{utc}+00' as timestamptz)")
            }
            Adapter::Databricks => format!("timestamp '{utc}+00:00'"),
            Adapter::Snowflake => format!("cast('{utc} +00:00' as timestamp_ltz)"),
            Adapter::Trino => {
                let utc = instant.strftime("%Y-%m-%d %H:%M:%S%.3f");
                format!("at_timezone(timestamp '{utc} UTC', current_timezone())")
            }
            Adapter::BigQuery | Adapter::Other => return None,
        };
        let cast = |data_type: String| Some(format!("cast({instant} as {data_type})"));
        match (self.gives, adapter) {
            (ClockValue::Instant, _) if digits.is_empty() => Some(instant.clone()),
            (ClockValue::Instant, Adapter::Snowflake) => cast(format!("timestamp_ltz{digits}")),
            (ClockValue::Instant, _) => cast(format!("timestamp{digits} with time zone")),
            (ClockValue::Date, _) => cast("date".into()),
            (ClockValue::Timestamp, Adapter::Databricks) => cast("timestamp_ntz".into()),
            (ClockValue::Timestamp, _) => cast(format!("timestamp{digits}")),
            (ClockValue::Seconds, _) => {
                Some(format!("date_trunc('second', cast({instant} as timestamp))"))
            }
            (ClockValue::UtcTimestamp, _) => Some(format!("cast('{utc}' as timestamp_ntz)")),
            (ClockValue::Time, Adapter::DuckDb) => {
                Some(format!("cast(cast({instant} as timestamp) as time)"))
            }
            (ClockValue::Time, _) => cast(format!("time{digits}")),
            (ClockValue::ZonedTime, _) => cast(format!("time{digits} with time zone")),
            (ClockValue::Other, _) => None,
        }
    }
}
