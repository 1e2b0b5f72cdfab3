//! The filters that give numbers.

use crate::render::python::string::is_space;
use crate::render::python::{
    Args, PyValue, Res, Value, as_str, expected, int_or, invalid, kind, ops, to_str, unsupported,
    view,
};

pub fn apply(name: &str, value: &Value, args: Args) -> Res {
    match name {
        "int" => {
            let [default, base] = args.optional(["default", "base"])?;
            Ok(to_int(value, int_or(base, 10)?)?.map_or(default.unwrap_or(0.into()), Value::from))
        }
        "float" => {
            let [default] = args.optional(["default"])?;
            Ok(to_float(value)?.map_or(default.unwrap_or(0.0.into()), Value::from))
        }
        "abs" => args.give(match view(value) {
            PyValue::Float(number) => number.abs().into(),
            _ => ops::binary(
                "*",
                value,
                &if ops::order(value, &0.into())?.is_lt() { -1 } else { 1 }.into(),
            )?,
        }),
        _ => {
            let [places, method] = args.optional(["precision", "method"])?;
            round(value, int_or(places, 0)?, method.as_ref().map_or(Ok("common"), as_str)?)
        }
    }
}

/// A number's text without the spaces and underscores that Python allows in it.
fn bare(text: &str) -> Res<Option<String>> {
    let narrow =
        |c| ('0'..='9').zip('０'..='９').find(|(_, wide)| *wide == c).map_or(c, |(digit, _)| digit);
    let text: String = text.trim_matches(is_space).chars().map(narrow).collect();
    if text.chars().any(|c| !c.is_ascii() && c.is_numeric()) {
        return Err(unsupported("digits outside ASCII"));
    }
    let between_digits = |(at, _): (usize, &str)| {
        text[..at].ends_with(|c: char| c.is_ascii_digit())
            && text[at + 1..].starts_with(|c: char| c.is_ascii_digit())
    };
    Ok(text.match_indices('_').all(between_digits).then(|| text.replace('_', "")))
}

fn to_float(value: &Value) -> Res<Option<f64>> {
    match view(value) {
        PyValue::Undefined => Err(expected("a number", value)),
        PyValue::Str(text) => Ok(bare(text)?.and_then(|text| text.parse().ok())),
        PyValue::Object(_) if kind(value) == "Decimal" => Ok(to_str(value)?.parse().ok()),
        PyValue::None | PyValue::Object(_) => Ok(None),
        _ => ops::as_float(value).map(Some),
    }
}

fn to_int(value: &Value, base: i64) -> Res<Option<i128>> {
    match view(value) {
        PyValue::Int(number) => return Ok(Some(number)),
        PyValue::Object(_) if kind(value) == "Decimal" => {
            let whole = to_str(value)?.split('.').next().and_then(|whole| whole.parse().ok());
            return whole.map(Some).ok_or_else(ops::too_large);
        }
        PyValue::Str(text) => {
            let base = u32::try_from(base).ok().filter(|base| (2..=36).contains(base));
            let base = base.filter(|base| *base == 10 || !text.contains(['_', '-', '+']));
            let base = base.ok_or_else(|| unsupported("this number in this base"))?;
            let digits = bare(text)?.unwrap_or_default().to_ascii_lowercase();
            let prefix =
                [(2, "0b"), (8, "0o"), (16, "0x")].into_iter().find(|(own, _)| *own == base);
            let digits =
                prefix.and_then(|(_, prefix)| digits.strip_prefix(prefix)).unwrap_or(&digits);
            match i128::from_str_radix(digits, base) {
                Ok(number) => return Ok(Some(number)),
                Err(_) if digits.len() > 24 && digits.chars().all(|c| c.is_digit(base)) => {
                    return Err(ops::too_large());
                }
                Err(_) => {}
            }
        }
        _ => {}
    }
    match to_float(value)? {
        Some(number) if number.is_nan() || number.abs() >= 1e38 => Err(ops::too_large()),
        number => Ok(number.map(|number| number as i128)),
    }
}

fn round(value: &Value, places: i64, method: &str) -> Res {
    if let ("common", PyValue::Int(number), -30..0) = (method, view(value), places) {
        let unit = 10_i128.pow(places.unsigned_abs() as u32);
        let (units, rest) = (number.div_euclid(unit), number.rem_euclid(unit));
        let goes_up = rest * 2 > unit || (rest * 2 == unit && units % 2 != 0);
        return ops::binary("*", &(units + i128::from(goes_up)).into(), &unit.into());
    }
    let places = usize::try_from(places).ok().filter(|places| *places <= 15);
    let places = places.ok_or_else(|| unsupported("rounding to this many places"))?;
    let scale = 10_f64.powi(places as i32);
    Ok(match (method, view(value)) {
        ("common", PyValue::Int(_)) => value.clone(),
        // Printing rounds the exact value, and halves to even, as Python's `round` does.
        ("common", PyValue::Float(number)) => {
            format!("{number:.places$}").parse().unwrap_or(number).into()
        }
        // Python goes by way of an integer, which has no negative zero.
        ("ceil", _) => (((ops::as_float(value)? * scale).ceil() + 0.0) / scale).into(),
        ("floor", _) => (((ops::as_float(value)? * scale).floor() + 0.0) / scale).into(),
        _ => {
            return Err(invalid(format!(
                "cannot round this {} by the method `{method}`",
                kind(value)
            )));
        }
    })
}
