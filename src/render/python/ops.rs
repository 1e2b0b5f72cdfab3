//! Operators, attributes, subscripts and calls.

use std::cmp::Ordering;

use super::sequence::{self, List};
use super::{
    Args, Res, Value, View, as_int, as_object, as_str, cast, expected, format, function, invalid,
    is_listed, iter, kind, list, string, text, to_str, tuple, unsupported, view,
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
        View::Bool(value) => Some(Number::Int(value.into())),
        View::Int(value) => Some(Number::Int(value)),
        View::Float(value) => Some(Number::Float(value)),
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
        ("+", View::Str(_), View::Str(_)) if left.is_safe() || right.is_safe() => {
            let (left, right) = (text::escape(left)?, text::escape(right)?);
            Some(text::like(&left, [as_str(&left)?, as_str(&right)?].concat())?)
        }
        ("+", View::Str(a), View::Str(b)) => Some(text::made([a, b].concat())?),
        ("%", View::Str(pattern), _) if !left.is_safe() => {
            Some(text::made(format::percent(pattern, right)?)?)
        }
        ("*", View::Str(text), View::Int(_) | View::Bool(_)) => {
            let times = as_int(right)?.max(0) as usize;
            limits::fits(text.len().saturating_mul(times))?;
            Some(text::like(left, text.repeat(times))?)
        }
        ("*", View::Int(_) | View::Bool(_) | View::Float(_), View::Str(_) | View::Object(_)) => {
            return binary("*", right, left);
        }
        (_, View::Object(object), _) => object.operate(operator, right)?,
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
        (View::Str(a), View::Str(b)) => a == b,
        (View::None, View::None) | (View::Undefined, View::Undefined) => true,
        (View::None | View::Undefined, _) | (_, View::None | View::Undefined) => false,
        (View::Object(object), _) => {
            limits::step()?;
            is_same(left, right) || limits::deeper(|| object.equals(right))?
        }
        (_, View::Object(object)) => object.equals(left)?,
        (View::Str(_), _) | (_, View::Str(_)) => false,
        _ => order(left, right)?.is_eq(),
    })
}

pub fn order(left: &Value, right: &Value) -> Res<Ordering> {
    let found = match (view(left), view(right), number(left).zip(number(right))) {
        (_, _, Some((Number::Int(a), Number::Int(b)))) => Some(a.cmp(&b)),
        (_, _, Some(_)) => as_float(left)?.partial_cmp(&as_float(right)?),
        (View::Str(a), View::Str(b), _) => Some(a.cmp(b)),
        (View::Object(object), ..) => limits::deeper(|| object.compare(right))?,
        (_, View::Object(object), _) => object.compare(left)?.map(Ordering::reverse),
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

fn has_method(value: &Value, name: &str) -> bool {
    match view(value) {
        View::Str(_) => is_listed(string::METHODS, name),
        View::Object(object) => is_listed(object.methods(), name),
        _ => false,
    }
}

/// Python's own `getattr`.
pub fn own_attr(value: &Value, name: &str) -> Res<Option<Value>> {
    if has_method(value, name) {
        let (value, name) = (value.clone(), name.to_owned());
        return Ok(Some(function(move |args| call_method(&value, &name, args))));
    }
    const OF_NUMBERS: &str = "real imag numerator denominator conjugate bit_length bit_count \
        to_bytes from_bytes as_integer_ratio is_integer hex fromhex";
    match view(value) {
        View::Undefined => Err(invalid(format!("an undefined value has no `{name}`"))),
        _ if name.starts_with("__") && name.ends_with("__") => {
            Err(unsupported(format!("`{name}`")))
        }
        View::Object(object) => object.attr(name),
        _ if value.is_safe() || (number(value).is_some() && is_listed(OF_NUMBERS, name)) => {
            Err(unsupported(format!("`{}.{name}`", kind(value))))
        }
        _ => Ok(None),
    }
}

fn own_item(value: &Value, key: &Value) -> Res<Option<Value>> {
    match view(value) {
        View::Undefined => Err(invalid("an undefined value has no items")),
        View::Str(text) => sequence::position(key, text.chars().count())
            .and_then(|at| text.chars().nth(at))
            .map(|c| text::like(value, c.into()))
            .transpose(),
        View::Object(object) => object.item(key),
        _ => Ok(None),
    }
}

/// Jinja's `value.name`: the attribute, else the item.
pub fn attr(value: &Value, name: &str) -> Res {
    match own_attr(value, name)? {
        Some(found) => Ok(found),
        None => Ok(own_item(value, &name.into())?.unwrap_or_default()),
    }
}

/// Jinja's `value[key]`: the item, else the attribute.
pub fn item(value: &Value, key: &Value) -> Res {
    match (own_item(value, key)?, key.as_str()) {
        (None, Some(name)) => Ok(own_attr(value, name)?.unwrap_or_default()),
        (found, _) => Ok(found.unwrap_or_default()),
    }
}

pub fn slice(value: &Value, bounds: [&Value; 3]) -> Res {
    let [start, stop, step] =
        bounds.map(|bound| (!bound.is_none()).then(|| as_int(bound)).transpose());
    let (start, stop, step) = (start?, stop?, step?.unwrap_or(1));
    if step == 0 {
        return Err(invalid("a slice's step cannot be zero"));
    }
    let positions = |count: usize| {
        let (count, lowest) = (count as i64, if step < 0 { -1 } else { 0 });
        let clamp = |at: i64| (if at < 0 { at + count } else { at }).clamp(lowest, count + lowest);
        let (first, last) = if step < 0 { (count - 1, -1) } else { (0, count) };
        let stop = stop.map_or(last, clamp);
        std::iter::successors(Some(start.map_or(first, clamp)), move |at| at.checked_add(step))
            .take_while(move |at| if step < 0 { *at > stop } else { *at < stop })
            .map(|at| at as usize)
    };
    if let Some(text) = value.as_str() {
        let chars: Vec<char> = text.chars().collect();
        return text::like(value, positions(chars.len()).map(|at| chars[at]).collect());
    }
    let items = sequence::items(value).ok_or_else(|| expected("a string or a list", value))?;
    limits::items(items.len())?;
    let picked = positions(items.len()).map(|at| items[at].clone());
    Ok(if cast::<List>(value).is_some() { list(picked) } else { tuple(picked) })
}

pub fn call(callee: &Value, args: Args) -> Res {
    limits::step()?;
    as_object(callee).ok_or_else(|| expected("something to call", callee))?.call(args)
}

pub fn call_method(value: &Value, name: &str, args: Args) -> Res {
    if !has_method(value, name) {
        let callee = attr(value, name)?;
        if callee.is_undefined() {
            return Err(invalid(format!("this {} has no `{name}`", kind(value))));
        }
        return call(&callee, args);
    }
    limits::step()?;
    match as_object(value) {
        Some(_)
            if super::is_frozen(value)
                && !is_listed("get items keys values copy index count", name) =>
        {
            Err(unsupported("changing `graph`"))
        }
        Some(object) => object.invoke(name, args),
        None if value.is_safe() => on_markup(value, name, args),
        None => string::invoke(as_str(value)?, name, args),
    }
}

/// Markup's methods give Markup, and escape what they put into it.
fn on_markup(value: &Value, name: &str, mut args: Args) -> Res {
    if !is_listed("replace strip lower upper startswith endswith", name)
        || (name == "strip" && !args.positional.is_empty())
    {
        return Err(unsupported(format!("`{name}` on escaped text")));
    }
    if let Some(new) = args.positional.get_mut(1).filter(|_| name == "replace") {
        *new = text::escape(new)?;
    }
    let result = string::invoke(as_str(value)?, name, args)?;
    result.as_str().map_or(Ok(result.clone()), |text| text::like(value, text.into()))
}
