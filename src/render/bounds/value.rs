//! Working out an SQL expression that is made from a window's bound, such as `'2024-06-11'::date + 1`.

use std::ops::ControlFlow;

use jiff::civil::{DateTime, Time, date};
use jiff::{SignedDuration, Span};
use sqlparser::ast::{
    BinaryOperator, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, SelectItem,
    SetExpr, visit_expressions,
};

use crate::sql::time::interval as span;
use crate::window::{Moment, Unit, Window, parse_date};
use crate::words::is_listed;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum WindowEnd {
    Start,
    End,
}

/// Where a bound is taken to lie. It starts a week and a year, so no truncation moves it.
pub const ORIGIN: DateTime = date(2001, 1, 1).at(0, 0, 0, 0);
/// A literal this close to a bound was made from it.
const NEAR: SignedDuration = SignedDuration::from_hours(3 * 24);
/// How many aliases are followed, one behind another.
pub const DEEPEST_ALIAS: usize = 4;

const TO_DATE: &str = "date to_date try_to_date parse_date from_iso8601_date todate";
const TO_EPOCH: &str = "td_time_parse to_unixtime unix_timestamp unix_seconds epoch";
/// These change a value's type or zone, or pass it on.
const PASSING: &str = "timestamp datetime to_timestamp try_to_timestamp to_timestamp_ntz \
    to_timestamp_tz to_timestamp_ltz parse_timestamp parse_datetime date_parse strptime \
    from_iso8601_timestamp todatetime convert_timezone timezone with_timezone at_timezone \
    coalesce nvl ifnull least greatest min max";

#[derive(Debug, Clone, Copy)]
pub struct Point {
    pub side: WindowEnd,
    /// The bound itself is `ORIGIN`. None if the expression is not understood.
    pub at: Option<DateTime>,
    pub spelling: Spelling,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Spelling {
    Date,
    /// `20240611`
    Digits,
    Seconds,
    Fraction,
    Epoch,
}

impl Point {
    fn moved(self, to: impl FnOnce(DateTime) -> Option<DateTime>) -> Point {
        Point { at: self.at.and_then(to), ..self }
    }

    fn truncated(self, unit: Unit) -> Point {
        self.moved(|at| Some(unit.start_of(Moment(at)).0))
    }

    fn shifted(self, by: Option<Span>, is_back: bool) -> Point {
        self.moved(|at| at.checked_add(if is_back { by?.negate() } else { by? }).ok())
    }

    /// With text such as ` 23:59:59` joined to it.
    fn with_time(self, text: Option<String>) -> Point {
        let time = text.filter(|_| self.spelling == Spelling::Date).and_then(|it| time_of(&it));
        self.moved(|at| Some(at.date().to_datetime(time?.0)))
    }
}

pub struct Evaluator<'a> {
    pub window: Window,
    /// The query's named outputs, at any depth.
    pub aliases: &'a [(String, Expr)],
    /// How many digits of a second a cast to a plain `timestamp` keeps.
    pub timestamp_digits: u32,
}

impl Evaluator<'_> {
    /// None if `expr` has nothing of a bound in it.
    pub fn point(&self, expr: &Expr, depth: usize) -> Option<Point> {
        let point = |expr| self.point(expr, depth);
        match expr {
            Expr::Value(_) => self.literal(&text_of(expr)?),
            Expr::TypedString(typed) => {
                let value = self.literal(&typed.value.clone().into_string()?)?;
                let is_date = typed.data_type.to_string().eq_ignore_ascii_case("date");
                Some(value.moved(|at| (!is_date || value.spelling == Spelling::Date).then_some(at)))
            }
            Expr::Nested(inner) | Expr::AtTimeZone { timestamp: inner, .. } => point(inner),
            Expr::Cast { expr, data_type, .. } => {
                Some(self.cast(point(expr)?, &data_type.to_string().to_lowercase()))
            }
            Expr::Extract { field, expr, .. } if field.to_string() == "EPOCH" => {
                Some(Point { spelling: Spelling::Epoch, ..point(expr)? })
            }
            Expr::Identifier(_) | Expr::CompoundIdentifier(_) if depth < DEEPEST_ALIAS => {
                let name = column_name(expr)?;
                let mut named = self.aliases.iter().filter(|(alias, _)| *alias == name);
                named.find_map(|(_, expr)| self.point(expr, depth + 1))
            }
            Expr::Subquery(query) => match query.body.as_ref() {
                SetExpr::Select(select) => match &select.projection[..] {
                    [SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. }] => {
                        point(expr)
                    }
                    _ => None,
                },
                _ => None,
            },
            Expr::BinaryOp { left, op, right } => {
                let Some(value) = point(left) else { return point(right).map(unclear) };
                Some(match op {
                    BinaryOperator::Plus => value.shifted(length(right, value), false),
                    BinaryOperator::Minus => value.shifted(length(right, value), true),
                    BinaryOperator::StringConcat => value.with_time(text_of(right)),
                    _ => unclear(value),
                })
            }
            Expr::Function(function) => self.call(function, depth),
            _ => self.any_literal(expr).map(unclear),
        }
    }

    fn any_literal(&self, expr: &Expr) -> Option<Point> {
        let found = visit_expressions(expr, |inner| match inner {
            Expr::Value(_) | Expr::TypedString(_) => {
                self.point(inner, 0).map_or(ControlFlow::Continue(()), ControlFlow::Break)
            }
            _ => ControlFlow::Continue(()),
        });
        found.break_value()
    }

    fn literal(&self, text: &str) -> Option<Point> {
        let (day, rest) = text.split_at(text.find([' ', 'T']).unwrap_or(text.len()));
        let (midnight, is_digits) = (DateTime::from(parse_date(day).ok()?), day.len() == 8);
        let bounds = [(WindowEnd::Start, self.window.from), (WindowEnd::End, self.window.until)];
        let (side, offset) = bounds
            .map(|(side, bound)| (side, midnight.duration_since(bound.into())))
            .into_iter()
            .find(|(_, offset)| offset.abs() <= NEAR)?;
        let at = ORIGIN.checked_add(offset).ok();
        let spelling = if is_digits { Spelling::Digits } else { Spelling::Date };
        Some(match (rest, time_of(rest)) {
            ("", _) => Point { side, at, spelling },
            (_, Some((time, spelling))) => {
                Point { side, at: at.map(|at| at.date().to_datetime(time)), spelling }
            }
            _ => Point { side, at: None, spelling },
        })
    }

    fn cast(&self, value: Point, to: &str) -> Point {
        if to == "date" {
            return Point { spelling: Spelling::Date, ..value.truncated(Unit::Day) };
        }
        if !to.starts_with("timestamp") && !to.starts_with("datetime") {
            return value;
        }
        let stated = to.split(['(', ')']).nth(1).and_then(|digits| digits.parse().ok());
        let step = 10_i64.pow(9 - stated.unwrap_or(self.timestamp_digits).min(9));
        value.moved(|at| {
            let fraction = i64::from(at.subsec_nanosecond());
            let rounded = (fraction + step / 2) / step * step;
            at.checked_add(SignedDuration::from_nanos(rounded - fraction)).ok()
        })
    }

    fn call(&self, function: &Function, depth: usize) -> Option<Point> {
        let (name, arguments) = (function_name(function), arguments(function));
        let found = |(at, expr): (usize, &&Expr)| Some((at, self.point(expr, depth)?));
        let (position, value) = arguments.iter().enumerate().find_map(found)?;
        let mut others = arguments;
        others.remove(position);
        let value = value.moved(|at| others.iter().all(|it| fits_format(it, value)).then_some(at));
        let is_shift = name.ends_with("add") || name.ends_with("_sub");
        Some(match others[..] {
            [unit] if name.ends_with("trunc") => {
                unit_of(unit).map_or(unclear(value), |unit| value.truncated(unit))
            }
            [by] | [by, _] if name == "td_time_add" => value.shifted(length(by, value), false),
            [by] if is_shift => value.shifted(length(by, value), name.ends_with("_sub")),
            [unit, count] if is_shift => {
                value.shifted(span(&format!("{} {}", word(count), word(unit))), false)
            }
            [time] if name == "concat" && position == 0 => value.with_time(text_of(time)),
            _ if is_listed(TO_DATE, &name) => self.cast(value, "date"),
            _ if is_listed(TO_EPOCH, &name) => Point { spelling: Spelling::Epoch, ..value },
            _ if is_listed(PASSING, &name) => value,
            _ => unclear(value),
        })
    }
}

fn unclear(value: Point) -> Point {
    Point { at: None, ..value }
}

/// False if `argument` is a format, such as `%Y-%m-%d %H:%M:%S`, that `value` is not written in.
fn fits_format(argument: &Expr, value: Point) -> bool {
    let format = text_of(argument).unwrap_or_default().to_lowercase();
    let has = |marks: &[&str]| marks.iter().any(|mark| format.contains(mark));
    let wanted = match (has(&["%h", "%t", "hh"]), has(&["."])) {
        (true, true) => Spelling::Fraction,
        (true, false) => Spelling::Seconds,
        _ if value.spelling == Spelling::Digits => Spelling::Digits,
        _ => Spelling::Date,
    };
    !has(&["%y", "yyyy"]) || value.spelling == wanted
}

/// The time in ` 23:59:59.999`. A zone may follow it.
fn time_of(text: &str) -> Option<(Time, Spelling)> {
    let text = text.strip_prefix([' ', 'T'])?;
    let is_of_time = |c: char| c.is_ascii_digit() || c == ':' || c == '.';
    let (time, zone) = text.split_at(text.find(|c| !is_of_time(c)).unwrap_or(text.len()));
    let is_second_time = zone.trim_start_matches([' ', 'T']).starts_with(is_of_time);
    let spelling = if time.contains('.') { Spelling::Fraction } else { Spelling::Seconds };
    Some((time.parse().ok().filter(|_| !is_second_time)?, spelling))
}

/// How far `expr` moves `value` when it is added.
fn length(expr: &Expr, value: Point) -> Option<Span> {
    let counted = match value.spelling {
        Spelling::Epoch => "seconds",
        Spelling::Digits => "",
        _ => "days",
    };
    interval(expr).or_else(|| span(&format!("{} {counted}", word(expr))))
}

pub fn interval(expr: &Expr) -> Option<Span> {
    match expr {
        Expr::Nested(inner) | Expr::Cast { expr: inner, .. } => interval(inner),
        Expr::Interval(interval) => {
            let unit = interval.leading_field.as_ref().map(ToString::to_string);
            span(&format!("{} {}", word(&interval.value), unit.unwrap_or_default()))
        }
        // dbt's `dateadd` on Postgres and DuckDB.
        Expr::BinaryOp { left, op: BinaryOperator::Multiply, right } => {
            let times = |length, count| interval(length)?.checked_mul(integer(count)?).ok();
            times(left, right).or_else(|| times(right, left))
        }
        _ => span(&text_of(expr)?),
    }
}

fn integer(expr: &Expr) -> Option<i64> {
    match expr {
        Expr::Nested(inner) | Expr::Cast { expr: inner, .. } => integer(inner),
        _ => word(expr).parse().ok(),
    }
}

pub fn unit_of(expr: &Expr) -> Option<Unit> {
    word(expr).parse().ok()
}

/// A short expression without its quotes and parentheses.
fn word(expr: &Expr) -> String {
    expr.to_string().trim_matches(['(', ')', '\'']).to_owned()
}

pub fn text_of(expr: &Expr) -> Option<String> {
    let Expr::Value(value) = expr else { return None };
    value.clone().into_string().or_else(|| Some(value.to_string()))
}

pub fn column_name(expr: &Expr) -> Option<String> {
    match expr {
        Expr::Identifier(name) => Some(name.value.to_lowercase()),
        Expr::CompoundIdentifier(parts) => Some(parts.last()?.value.to_lowercase()),
        _ => None,
    }
}

pub fn function_name(function: &Function) -> String {
    function.name.to_string().to_lowercase()
}

pub fn arguments(function: &Function) -> Vec<&Expr> {
    match &function.args {
        FunctionArguments::List(list) => unnamed(&list.args),
        _ => Vec::new(),
    }
}

pub fn unnamed(arguments: &[FunctionArg]) -> Vec<&Expr> {
    let exprs = arguments.iter().filter_map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Some(expr),
        _ => None,
    });
    exprs.collect()
}
