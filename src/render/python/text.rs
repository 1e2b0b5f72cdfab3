//! `str()` and `repr()`.

use std::sync::LazyLock;

use super::{PyValue, Res, Value, view};
use crate::render::limits;

pub fn to_str(value: &Value) -> Res<String> {
    match view(value) {
        PyValue::Undefined => Ok(String::new()),
        PyValue::Str(text) => Ok(text.to_owned()),
        PyValue::Object(object) => limits::deeper(|| object.str()),
        _ => repr(value),
    }
}

pub fn repr(value: &Value) -> Res<String> {
    Ok(match view(value) {
        PyValue::Undefined => "Undefined".into(),
        PyValue::None => "None".into(),
        PyValue::Bool(value) => if value { "True" } else { "False" }.into(),
        PyValue::Int(value) => value.to_string(),
        PyValue::Float(value) => float(value),
        PyValue::Str(text) if value.is_safe() => format!("Markup({})", quoted(text)),
        PyValue::Str(text) => quoted(text),
        PyValue::Object(object) => limits::deeper(|| object.repr())?,
    })
}

/// New text, counted against the limits.
pub fn made(text: String) -> Res {
    limits::bytes(text.len()).map(|()| text.into())
}

pub fn join(parts: impl IntoIterator<Item = Res<String>>, separator: &str) -> Res<String> {
    let mut joined = String::new();
    for (at, part) in parts.into_iter().enumerate() {
        joined.extend([if at == 0 { "" } else { separator }, &part?]);
        limits::fits(joined.len())?;
    }
    limits::bytes(joined.len()).map(|()| joined)
}

pub fn float(value: f64) -> String {
    if !value.is_finite() {
        return value.to_string().to_lowercase();
    }
    if value != 0.0 && !(1e-4..1e16).contains(&value.abs()) {
        return with_signed_exponent(&format!("{value:e}"));
    }
    let plain = value.to_string();
    if plain.contains('.') { plain } else { plain + ".0" }
}

/// Rust's `1e-5` as Python's `1e-05`.
pub fn with_signed_exponent(number: &str) -> String {
    let (digits, exponent) = number.split_once('e').unwrap_or((number, "0"));
    format!("{digits}e{:+03}", exponent.parse::<i32>().unwrap_or_default())
}

/// Whether `c` is in a Unicode class, such as `\p{Nd}`.
pub fn in_class(class: &Option<fancy_regex::Regex>, c: char) -> bool {
    class
        .as_ref()
        .is_some_and(|class| class.is_match(&*c.encode_utf8(&mut [0; 4])).unwrap_or(false))
}

fn quoted(text: &str) -> String {
    static UNPRINTABLE: LazyLock<Option<fancy_regex::Regex>> =
        LazyLock::new(|| fancy_regex::Regex::new(r"[\p{C}\p{Z}]").ok());
    let mark = if text.contains('\'') && !text.contains('"') { '"' } else { '\'' };
    let mut out = String::from(mark);
    for c in text.chars() {
        match c {
            '\n' => out += "\\n",
            '\r' => out += "\\r",
            '\t' => out += "\\t",
            _ if c == mark || c == '\\' => out.extend(['\\', c]),
            ' '..='~' => out.push(c),
            _ if !in_class(&UNPRINTABLE, c) => out.push(c),
            '\0'..='\u{ff}' => out += &format!("\\x{:02x}", c as u32),
            '\u{100}'..='\u{ffff}' => out += &format!("\\u{:04x}", c as u32),
            _ => out += &format!("\\U{:08x}", c as u32),
        }
    }
    out.push(mark);
    out
}

/// The `escape` filter. Its result is Markup, which escapes any plain string that is added to it.
pub fn escape(value: &Value) -> Res {
    if value.is_safe() {
        return Ok(value.clone());
    }
    let entities = [('&', "&amp;"), ('<', "&lt;"), ('>', "&gt;"), ('\'', "&#39;"), ('"', "&#34;")];
    let text = entities.iter().fold(to_str(value)?, |text, (c, entity)| text.replace(*c, entity));
    limits::bytes(text.len()).map(|()| Value::from_safe_string(text))
}

/// `text`, as Markup if `original` is.
pub fn like(original: &Value, text: String) -> Res {
    limits::bytes(text.len())?;
    Ok(if original.is_safe() { Value::from_safe_string(text) } else { text.into() })
}
