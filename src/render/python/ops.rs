//! Operators.

use std::cmp::Ordering;

pub use super::members::{attr, call, call_method, item, own_attr, slice};
use super::{
    PyValue, Res, Value, as_int, as_object, as_str, expected, format, invalid, iter, kind, text,
    to_str, unsupported, view,
};
use crate::render::fault::Fault;
use crate::render::limits;

#[derive(Clone, Copy)]
enum Number {
    Int(i128),
    Float(f64),
}

fn number(value: &Value) -> Option<Number> {
    match view(value) {
        PyValue::Bool(value) => Some(Number::Int(value.into())),
        PyValue::Int(value) => Some(Number::Int(value)),
        PyValue::Float(value) => Some(Number::Float(value)),
        _ => None,
    }
}

/// A number as a float, if that loses nothing.
pub fn as_float(value: &Value) -> Res<f64> {
    match number(value).ok_or_else(|| expected("a number", value))? {
        Number::Float(value) => Ok(value),
        Number::Int(value) if value.unsigned_abs() <= 1 << 53 => Ok(value as f64),
        Number::Int(_) => Err(too_large()),
    }
}

pub fn too_large() -> Fault {
    unsupported("so large a number")
}

pub fn binary(operator: &str, left: &Value, right: &Value) -> Res {
    if operator == "~" {
        return text::made(to_str(left)? + &to_str(right)?);
    }
    if let Some(pair) = number(left).zip(number(right)) {
        if ["/", "//", "%"].contains(&operator) && !right.is_true() {
            return Err(invalid("division by zero"));
        }
        return match pair {
            (Number::Int(a), Number::Int(b)) if operator != "/" && (operator != "**" || b >= 0) => {
                on_integers(operator, a, b).map(Value::from).ok_or_else(too_large)
            }
            _ => on_floats(operator, as_float(left)?, as_float(right)?).map(Value::from),
        };
    }
    let result = match (operator, view(left), view(right)) {
        ("+", PyValue::Str(_), PyValue::Str(_)) if left.is_safe() || right.is_safe() => {
            let (left, right) = (text::escape(left)?, text::escape(right)?);
            Some(text::like(&left, [as_str(&left)?, as_str(&right)?].concat())?)
        }
        ("+", PyValue::Str(a), PyValue::Str(b)) => Some(text::made([a, b].concat())?),
        ("%", PyValue::Str(pattern), _) if !left.is_safe() => {
            Some(text::made(format::percent(pattern, right)?)?)
        }
        ("*", PyValue::Str(text), PyValue::Int(_) | PyValue::Bool(_)) => {
            let times = as_int(right)?.max(0) as usize;
            limits::fits(text.len().saturating_mul(times))?;
            Some(text::like(left, text.repeat(times))?)
        }
        (
            "*",
            PyValue::Int(_) | PyValue::Bool(_) | PyValue::Float(_),
            PyValue::Str(_) | PyValue::Object(_),
        ) => {
            return binary("*", right, left);
        }
        (_, PyValue::Object(object), _) => object.operate(operator, right)?,
        _ => None,
    };
    result.ok_or_else(|| mismatch(operator, left, right))
}

fn mismatch(operator: &str, left: &Value, right: &Value) -> Fault {
    invalid(format!("cannot use `{operator}` between {} and {}", kind(left), kind(right)))
}

fn on_integers(operator: &str, a: i128, b: i128) -> Option<i128> {
    let floor = || Some(a.checked_div(b)? - i128::from(a % b != 0 && (a < 0) != (b < 0)));
    match operator {
        "+" => a.checked_add(b),
        "-" => a.checked_sub(b),
        "*" => a.checked_mul(b),
        "//" => floor(),
        "%" => a.checked_sub(floor()?.checked_mul(b)?),
        _ => a.checked_pow(b.try_into().ok()?),
    }
}

fn on_floats(operator: &str, a: f64, b: f64) -> Res<f64> {
    // The remainder has the sign of the divisor, and the quotient is made to agree with it.
    let truncated = a % b;
    let wraps = truncated != 0.0 && (truncated < 0.0) != (b < 0.0);
    let result = match operator {
        "+" => a + b,
        "-" => a - b,
        "*" => a * b,
        "/" => a / b,
        "//" => (((a - truncated) / b).round() - f64::from(u8::from(wraps))).copysign(a / b),
        "%" => (if wraps { truncated + b } else { truncated }).copysign(b),
        _ => a.powf(b),
    };
    if result.is_finite() {
        Ok(result)
    } else {
        Err(unsupported("a result that is no finite number"))
    }
}

pub fn negate(value: &Value) -> Res {
    match number(value).is_some() || kind(value) == "timedelta" {
        true => binary("*", value, &Value::from(-1)),
        false => Err(expected("a number", value)),
    }
}

pub fn is_same(left: &Value, right: &Value) -> bool {
    as_object(left).zip(as_object(right)).is_some_and(|(a, b)| std::ptr::addr_eq(a, b))
}

pub fn equal(left: &Value, right: &Value) -> Res<bool> {
    Ok(match (view(left), view(right)) {
        (PyValue::Str(a), PyValue::Str(b)) => a == b,
        (PyValue::None, PyValue::None) | (PyValue::Undefined, PyValue::Undefined) => true,
        (PyValue::None | PyValue::Undefined, _) | (_, PyValue::None | PyValue::Undefined) => false,
        (PyValue::Object(object), _) => {
            limits::step()?;
            is_same(left, right) || limits::deeper(|| object.equals(right))?
        }
        (_, PyValue::Object(object)) => object.equals(left)?,
        (PyValue::Str(_), _) | (_, PyValue::Str(_)) => false,
        _ => order(left, right)?.is_eq(),
    })
}

pub fn order(left: &Value, right: &Value) -> Res<Ordering> {
    let found = match (view(left), view(right), number(left).zip(number(right))) {
        (_, _, Some((Number::Int(a), Number::Int(b)))) => Some(a.cmp(&b)),
        (_, _, Some(_)) => as_float(left)?.partial_cmp(&as_float(right)?),
        (PyValue::Str(a), PyValue::Str(b), _) => Some(a.cmp(b)),
        (PyValue::Object(object), ..) => limits::deeper(|| object.compare(right))?,
        (_, PyValue::Object(object), _) => object.compare(left)?.map(Ordering::reverse),
        _ => None,
    };
    found.ok_or_else(|| invalid(format!("cannot order {} and {}", kind(left), kind(right))))
}

pub fn compare(operator: &str, left: &Value, right: &Value) -> Res<bool> {
    Ok(match operator {
        "==" => equal(left, right)?,
        "!=" => !equal(left, right)?,
        "<" => order(left, right)?.is_lt(),
        "<=" => order(left, right)?.is_le(),
        ">" => order(left, right)?.is_gt(),
        ">=" => order(left, right)?.is_ge(),
        "in" => contains(right, left)?,
        _ => !contains(right, left)?,
    })
}

pub fn contains(container: &Value, item: &Value) -> Res<bool> {
    if let Some(text) = container.as_str() {
        return Ok(text.contains(as_str(item)?));
    }
    if let Some(found) =
        as_object(container).map(|object| object.contains(item)).transpose()?.flatten()
    {
        return Ok(found);
    }
    for candidate in iter(container)? {
        if equal(&candidate?, item)? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// A stable sort, in which a comparison may fail.
pub fn sort(keyed: Vec<(Value, Value)>, reverse: bool) -> Res<Vec<Value>> {
    fn merge(mut left: Vec<(Value, Value)>, reverse: bool) -> Res<Vec<(Value, Value)>> {
        if left.len() < 2 {
            return Ok(left);
        }
        let mut right = merge(left.split_off(left.len() / 2), reverse)?.into_iter().peekable();
        let goes_first = if reverse { Ordering::Greater } else { Ordering::Less };
        let mut merged = Vec::new();
        for item in merge(left, reverse)? {
            while right.peek().map(|next| order(&next.0, &item.0)).transpose()? == Some(goes_first)
            {
                merged.extend(right.next());
            }
            merged.push(item);
        }
        merged.extend(right);
        Ok(merged)
    }
    Ok(merge(keyed, reverse)?.into_iter().map(|(_, item)| item).collect())
}
