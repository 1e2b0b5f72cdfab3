//! `datetime.timedelta`.

use std::cmp::Ordering;

use super::{Args, Py, PyValue, Res, Value, cast, invalid, object, ops, unsupported, view};

pub const SECOND: i128 = 1_000_000;
pub const DAY: i128 = 86_400 * SECOND;

/// In microseconds.
#[derive(Clone, Copy)]
pub struct Timedelta(pub i128);

pub fn timedelta(microseconds: i128) -> Res {
    if microseconds.div_euclid(DAY).abs() > 999_999_999 {
        return Err(invalid("the timedelta is too large"));
    }
    Ok(object(Timedelta(microseconds)))
}

pub fn construct(args: Args) -> Res {
    let names = ["days", "seconds", "microseconds", "milliseconds", "minutes", "hours", "weeks"];
    let units = [DAY, SECOND, 1, 1000, 60 * SECOND, 3600 * SECOND, 7 * DAY];
    let parts = args.optional(names)?.into_iter().zip(units);
    timedelta(parts.filter_map(|(count, unit)| Some(scale(unit, &count?))).sum::<Res<i128>>()?)
}

fn scale(microseconds: i128, factor: &Value) -> Res<i128> {
    if let PyValue::Float(factor) = view(factor) {
        let product = microseconds as f64 * factor;
        let is_exact = product.fract() == 0.0 && product.abs() < 1e15;
        return is_exact
            .then_some(product as i128)
            .ok_or_else(|| unsupported("rounding a timedelta"));
    }
    let product = microseconds.checked_mul(super::as_int(factor)?.into());
    product.filter(|product| product.abs() < 1 << 100).ok_or_else(ops::too_large)
}

impl Timedelta {
    /// Days, seconds and microseconds; only the days are ever negative.
    fn parts(self) -> [i128; 3] {
        [self.0.div_euclid(DAY), self.0.rem_euclid(DAY) / SECOND, self.0.rem_euclid(SECOND)]
    }
}

impl Py for Timedelta {
    fn kind(&self) -> &'static str {
        "timedelta"
    }

    fn methods(&self) -> &'static str {
        "total_seconds"
    }

    fn invoke(&self, _name: &str, args: Args) -> Res {
        args.give(ops::binary("/", &self.0.into(), &SECOND.into())?)
    }

    fn attr(&self, name: &str) -> Res<Option<Value>> {
        let at = ["days", "seconds", "microseconds"].iter().position(|part| *part == name);
        Ok(Some(self.parts()[at.ok_or_else(|| self.lacks(name))?].into()))
    }

    fn is_true(&self) -> bool {
        self.0 != 0
    }

    fn equals(&self, other: &Value) -> Res<bool> {
        Ok(self.compare(other)? == Some(Ordering::Equal))
    }

    fn compare(&self, other: &Value) -> Res<Option<Ordering>> {
        Ok(cast::<Timedelta>(other).map(|other| self.0.cmp(&other.0)))
    }

    fn operate(&self, operator: &str, other: &Value) -> Res<Option<Value>> {
        let whole = |value: Value| timedelta(i128::try_from(value)?);
        Ok(Some(match (operator, cast::<Timedelta>(other)) {
            ("+" | "-" | "%", Some(other)) => {
                whole(ops::binary(operator, &self.0.into(), &other.0.into())?)?
            }
            ("/" | "//", Some(other)) => ops::binary(operator, &self.0.into(), &other.0.into())?,
            ("+", None) if super::kind(other).starts_with("date") => {
                ops::binary("+", other, &object(*self))?
            }
            ("*", None) => timedelta(scale(self.0, other)?)?,
            ("//", None) if other.is_integer() => whole(ops::binary("//", &self.0.into(), other)?)?,
            ("/", None)
                if other.is_integer() && !ops::binary("%", &self.0.into(), other)?.is_true() =>
            {
                whole(ops::binary("//", &self.0.into(), other)?)?
            }
            _ => return Ok(None),
        }))
    }

    fn repr(&self) -> Res<String> {
        let parts = ["days", "seconds", "microseconds"].into_iter().zip(self.parts());
        let parts: Vec<_> = parts
            .filter(|(_, count)| *count != 0)
            .map(|(name, count)| format!("{name}={count}"))
            .collect();
        Ok(format!(
            "datetime.timedelta({})",
            if parts.is_empty() { "0".into() } else { parts.join(", ") }
        ))
    }

    fn str(&self) -> Res<String> {
        let [days, seconds, microseconds] = self.parts();
        let days = match days {
            0 => String::new(),
            1 | -1 => format!("{days} day, "),
            _ => format!("{days} days, "),
        };
        let fraction =
            if microseconds == 0 { String::new() } else { format!(".{microseconds:06}") };
        Ok(format!(
            "{days}{}:{:02}:{:02}{fraction}",
            seconds / 3600,
            seconds / 60 % 60,
            seconds % 60
        ))
    }
}
