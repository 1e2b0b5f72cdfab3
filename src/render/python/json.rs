//! Values from JSON and YAML, and `json.dumps`.

use serde_json::Value as Json;

use super::date::Date;
use super::datetime::parse_iso;
use super::{
    Dict, PyValue, Res, Value, cast, expected, list, none, object, ops, record, repr, sequence,
    text, view,
};
use crate::project::Yaml;
use crate::render::limits;

pub fn from_json(json: &Json) -> Value {
    match json {
        Json::Null => none(),
        Json::Bool(value) => (*value).into(),
        Json::Number(number) => {
            number.as_i128().map_or_else(|| number.as_f64().into(), Value::from)
        }
        Json::String(text) => text.as_str().into(),
        Json::Array(items) => list(items.iter().map(from_json)),
        Json::Object(map) => record(map.iter().map(|(key, value)| (key, from_json(value)))),
    }
}

pub fn frozen(json: &Json) -> Value {
    super::freeze(match json {
        Json::Array(items) => list(items.iter().map(frozen)),
        Json::Object(map) => record(map.iter().map(|(key, value)| (key, frozen(value)))),
        _ => from_json(json),
    })
}

pub fn from_yaml(yaml: &Yaml) -> Res {
    Ok(match yaml {
        Yaml::Null => none(),
        Yaml::Bool(value) => (*value).into(),
        Yaml::Int(value) => (*value).into(),
        Yaml::Float(value) => (*value).into(),
        Yaml::Text(text) => text.as_str().into(),
        Yaml::Date(date) => object(Date(*date)),
        Yaml::DateTime(text) => object(parse_iso(text)?),
        Yaml::List(items) => list(items.iter().map(from_yaml).collect::<Res<Vec<_>>>()?),
        // Our YAML has every key as text, where Python would have a number, a date or a boolean.
        Yaml::Map(map) if map.keys().any(|key| !matches!(Yaml::plain(key), Yaml::Text(_))) => {
            return Err(super::unsupported("a YAML key that may be no string"));
        }
        Yaml::Map(map) => {
            record(map.keys().zip(map.values().map(from_yaml).collect::<Res<Vec<_>>>()?))
        }
    })
}

#[derive(Clone, Copy)]
pub struct JsonOptions {
    pub sort_keys: bool,
    pub indent: Option<usize>,
}

impl JsonOptions {
    pub fn text(self, value: &Value) -> Res<String> {
        self.at_level(value, 0)
    }

    fn at_level(self, value: &Value, level: usize) -> Res<String> {
        let inner = |item: &Value| limits::deeper(|| self.at_level(item, level + 1));
        Ok(match view(value) {
            PyValue::None => "null".into(),
            PyValue::Bool(value) => value.to_string(),
            PyValue::Float(number) if !number.is_finite() => return Err(ops::too_large()),
            PyValue::Int(_) | PyValue::Float(_) => repr(value)?,
            PyValue::Str(text) => quoted(text),
            _ => match cast::<Dict>(value) {
                Some(dict) => {
                    let mut keys: Vec<Value> =
                        dict.pairs().into_iter().map(|(key, _)| key).collect();
                    if self.sort_keys {
                        keys = ops::sort(
                            keys.into_iter().map(|key| (key.clone(), key)).collect(),
                            false,
                        )?;
                    }
                    let entry = |key: &Value| {
                        let name = match view(key) {
                            PyValue::Str(name) => quoted(name),
                            PyValue::Object(_) => {
                                return Err(expected("a key that JSON can hold", key));
                            }
                            _ => quoted(&inner(key)?),
                        };
                        Ok(format!("{name}: {}", inner(&dict.get(key)?.unwrap_or_default())?))
                    };
                    format!("{{{}}}", self.lay_out(keys.iter().map(entry), level)?)
                }
                None => {
                    let items = sequence::items(value)
                        .ok_or_else(|| expected("a value that JSON can hold", value))?;
                    format!("[{}]", self.lay_out(items.iter().map(inner), level)?)
                }
            },
        })
    }

    fn lay_out(
        self,
        parts: impl ExactSizeIterator<Item = Res<String>>,
        level: usize,
    ) -> Res<String> {
        let Some(indent) = self.indent.filter(|_| parts.len() > 0) else {
            return text::join(parts, ", ");
        };
        limits::fits(indent.saturating_mul(level + 1))?;
        let margin = |level| format!("\n{}", " ".repeat(indent * level));
        Ok(margin(level + 1)
            + &text::join(parts, &format!(",{}", margin(level + 1)))?
            + &margin(level))
    }
}

/// A JSON string in ASCII alone.
fn quoted(text: &str) -> String {
    let mut out = String::new();
    for c in Json::from(text).to_string().chars() {
        match c {
            ' '..='~' => out.push(c),
            _ => {
                c.encode_utf16(&mut [0; 2]).iter().for_each(|unit| out += &format!("\\u{unit:04x}"))
            }
        }
    }
    out
}
