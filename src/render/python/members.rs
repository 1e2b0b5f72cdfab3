//! Attributes, subscripts and calls.

use super::datetime::parse_iso;
use super::sequence::{self, List};
use super::{
    Args, PyValue, Res, Value, as_int, as_object, as_str, cast, expected, function, invalid, kind,
    list, string, text, tuple, unsupported, view,
};
use crate::render::limits;
use crate::words::is_listed;

fn has_method(value: &Value, name: &str) -> bool {
    match view(value) {
        PyValue::Str(_) => is_listed(string::METHODS, name),
        PyValue::Object(object) => is_listed(object.methods(), name),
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
    const OF_DATES: &str = "year month day hour minute second microsecond tzinfo date time \
        strftime isoformat weekday isoweekday isocalendar toordinal timestamp astimezone";
    match view(value) {
        PyValue::Undefined => Err(invalid(format!("an undefined value has no `{name}`"))),
        _ if name.starts_with("__") && name.ends_with("__") => {
            Err(unsupported(format!("`{name}`")))
        }
        PyValue::Object(object) => object.attr(name),
        // A date given to `config()` is text in the manifest.
        PyValue::Str(text) if is_listed(OF_DATES, name) && parse_iso(text).is_ok() => {
            Err(unsupported(format!("`{name}` of text that may have been a date")))
        }
        _ if value.is_safe()
            || (is_listed("bool int float", kind(value)) && is_listed(OF_NUMBERS, name)) =>
        {
            Err(unsupported(format!("`{}.{name}`", kind(value))))
        }
        _ => Ok(None),
    }
}

fn own_item(value: &Value, key: &Value) -> Res<Option<Value>> {
    match view(value) {
        PyValue::Undefined => Err(invalid("an undefined value has no items")),
        PyValue::Str(text) => sequence::position(key, text.chars().count())
            .and_then(|at| text.chars().nth(at))
            .map(|c| text::like(value, c.into()))
            .transpose(),
        PyValue::Object(object) => object.item(key),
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
