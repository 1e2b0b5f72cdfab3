//! YAML 1.1, as dbt reads it. The only module that touches `serde_yaml`.
//!
//! `serde_yaml` types scalars by YAML 1.2, where `no` and `010` are text. So a document is read
//! twice: once for its shape, and once for the text of each scalar, which is typed here.

use std::fmt;

use indexmap::IndexMap;
use jiff::civil::Date;
use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value as Json;

use crate::error::{Error, Result};

pub type Map = IndexMap<String, Yaml>;
/// Vars by name.
pub type Vars = Map;

#[derive(Debug, Clone, PartialEq, Default)]
pub enum Yaml {
    #[default]
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(String),
    Date(Date),
    /// A date with a time of day, as it was written.
    DateTime(String),
    List(Vec<Yaml>),
    Map(Map),
}

impl Yaml {
    /// `name` is what errors call the document.
    pub fn parse(name: &str, source: &str) -> Result<Yaml> {
        let source = source.trim_start_matches('\u{feff}');
        let read = |shape| {
            YamlReader { source, shape }.deserialize(serde_yaml::Deserializer::from_str(source))
        };
        read(None)
            .and_then(|shape| {
                YamlReader { source, shape: Some(&shape) }
                    .deserialize(serde_yaml::Deserializer::from_str(source))
            })
            .map(RawYaml::resolve)
            .map_err(|cause| {
                Error::failed(format!("{name} is not valid YAML"))
                    .note(without_content(&cause))
                    .hint(format!("fix that line of {name}"))
            })
    }

    /// The value under `key`, or null.
    pub fn get(&self, key: &str) -> &Yaml {
        self.as_map().and_then(|map| map.get(key)).unwrap_or(&Yaml::Null)
    }

    pub fn as_map(&self) -> Option<&Map> {
        if let Yaml::Map(map) = self { Some(map) } else { None }
    }

    /// Any scalar but null, as text.
    pub fn text(&self) -> Option<String> {
        match self {
            Yaml::Text(text) | Yaml::DateTime(text) => Some(text.clone()),
            Yaml::Null | Yaml::List(_) | Yaml::Map(_) => None,
            scalar => Some(scalar.to_string()),
        }
    }

    /// The same value in JSON, where dates are text.
    pub fn to_json(&self) -> Json {
        match self {
            Yaml::Null => Json::Null,
            Yaml::Bool(value) => (*value).into(),
            Yaml::Int(value) => (*value).into(),
            Yaml::Float(value) => (*value).into(),
            Yaml::List(items) => items.iter().map(Yaml::to_json).collect(),
            Yaml::Map(map) => {
                map.iter().map(|(key, value)| (key.clone(), value.to_json())).collect()
            }
            text => text.text().into(),
        }
    }

    pub fn from_json(json: &Json) -> Yaml {
        match json {
            Json::Null => Yaml::Null,
            Json::Bool(value) => Yaml::Bool(*value),
            Json::Number(number) => {
                number.as_i64().map_or(Yaml::Float(number.as_f64().unwrap_or_default()), Yaml::Int)
            }
            Json::String(text) => Yaml::Text(text.clone()),
            Json::Array(items) => Yaml::List(items.iter().map(Yaml::from_json).collect()),
            Json::Object(map) => Yaml::Map(
                map.iter().map(|(key, item)| (key.clone(), Yaml::from_json(item))).collect(),
            ),
        }
    }

    /// Types an unquoted scalar.
    pub fn plain(text: &str) -> Yaml {
        match text {
            "" | "~" | "null" | "Null" | "NULL" => Yaml::Null,
            "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => {
                Yaml::Bool(true)
            }
            "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => {
                Yaml::Bool(false)
            }
            _ => number(text).or_else(|| moment(text)).unwrap_or_else(|| text.into()),
        }
    }
}

impl From<&str> for Yaml {
    fn from(text: &str) -> Self {
        Yaml::Text(text.to_owned())
    }
}

/// One line of YAML that dbt reads back as the same value.
impl fmt::Display for Yaml {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Yaml::Date(date) => write!(f, "{date}"),
            Yaml::DateTime(text) => f.write_str(text),
            Yaml::Float(value) if value.fract() == 0.0 => write!(f, "{value}.0"),
            Yaml::Float(value) => write!(f, "{value}"),
            Yaml::List(items) => {
                write!(f, "[{}]", items.iter().map(Yaml::to_string).collect::<Vec<_>>().join(", "))
            }
            Yaml::Map(map) => {
                let pair = |(key, value): (&String, &Yaml)| {
                    format!("{}: {value}", Json::from(key.as_str()))
                };
                write!(f, "{{{}}}", map.iter().map(pair).collect::<Vec<_>>().join(", "))
            }
            other => write!(f, "{}", other.to_json()),
        }
    }
}

/// What is wrong and where, with nothing of the document, which may hold a password.
fn without_content(cause: &serde_yaml::Error) -> String {
    const FIXED_WORDS: [&str; 5] =
        ["did not find ", "could not find ", "found ", "mapping values ", "recursion limit "];
    let words = cause.to_string();
    match cause.location() {
        Some(at) if !FIXED_WORDS.iter().any(|start| words.starts_with(start)) => format!(
            "a value at line {} column {} may need quotes, as one that starts with {{, ! or * does",
            at.line(),
            at.column()
        ),
        _ => words,
    }
}

fn number(text: &str) -> Option<Yaml> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let leads = unsigned.starts_with(|c: char| c.is_ascii_digit()) || text.starts_with('.');
    let digits = leads.then(|| unsigned.replace('_', ""))?;
    let sign = if text.starts_with('-') { -1 } else { 1 };
    if digits.contains('.') {
        let signed_exponent =
            digits.split_once(['e', 'E']).is_none_or(|(_, power)| power.starts_with(['+', '-']));
        return digits
            .parse()
            .ok()
            .filter(|_| signed_exponent)
            .map(|value: f64| Yaml::Float(sign as f64 * value));
    }
    let value = match digits.split_at_checked(2) {
        Some(("0x", hex)) => i64::from_str_radix(hex, 16).ok(),
        Some(("0b", binary)) => i64::from_str_radix(binary, 2).ok(),
        _ if digits.starts_with('0') => i64::from_str_radix(&digits, 8).ok(),
        // `1:30` is base 60.
        _ => {
            let mut parts = digits.split(':');
            let first: i64 = parts.next()?.parse().ok()?;
            parts.try_fold(first, |sum, part| {
                let place =
                    part.parse::<u8>().ok().filter(|place| *place < 60 && part.len() <= 2)?;
                sum.checked_mul(60)?.checked_add(place.into())
            })
        }
    };
    value.map(|value| Yaml::Int(sign * value))
}

fn moment(text: &str) -> Option<Yaml> {
    let (day, time) = text.split_at_checked(10).filter(|(day, _)| day.as_bytes()[4] == b'-')?;
    let date = day.parse().ok()?;
    if time.is_empty() {
        return Some(Yaml::Date(date));
    }
    let has_seconds = time.starts_with(['T', 't', ' ']) && time.matches(':').count() >= 2;
    has_seconds.then(|| Yaml::DateTime(text.to_owned()))
}

/// A document with its repeated keys and merge keys still in place.
enum RawYaml {
    Scalar(Yaml),
    List(Vec<RawYaml>),
    Pairs(Vec<(String, RawYaml)>),
}

impl RawYaml {
    fn resolve(self) -> Yaml {
        let pairs = match self {
            RawYaml::Scalar(value) => return value,
            RawYaml::List(items) => {
                return Yaml::List(items.into_iter().map(RawYaml::resolve).collect());
            }
            RawYaml::Pairs(pairs) => pairs,
        };
        let (mut merged, mut own) = (Map::new(), Map::new());
        for (key, value) in pairs {
            match (key.as_str(), value.resolve()) {
                ("<<", Yaml::Map(map)) => merged.extend(map),
                ("<<", Yaml::List(maps)) => {
                    merged.extend(maps.iter().rev().filter_map(Yaml::as_map).flat_map(Map::clone))
                }
                (_, value) => drop(own.insert(key, value)),
            }
        }
        merged.extend(own);
        Yaml::Map(merged)
    }
}

#[derive(Clone, Copy)]
struct YamlReader<'a> {
    source: &'a str,
    /// What the first reading found here.
    shape: Option<&'a RawYaml>,
}

impl YamlReader<'_> {
    fn child(self, index: usize) -> Self {
        let shape = match self.shape {
            Some(RawYaml::List(items)) => items.get(index),
            Some(RawYaml::Pairs(pairs)) => pairs.get(index).map(|(_, value)| value),
            _ => None,
        };
        YamlReader { shape, ..self }
    }
}

impl<'de> DeserializeSeed<'de> for YamlReader<'_> {
    type Value = RawYaml;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<RawYaml, D::Error> {
        match self.shape {
            Some(RawYaml::Scalar(Yaml::Text(_))) => deserializer.deserialize_str(self),
            _ => deserializer.deserialize_any(self),
        }
    }
}

macro_rules! read_again_as_text {
    ($($visit:ident: $type:ty),*) => {$(
        fn $visit<E: de::Error>(self, _: $type) -> Result<RawYaml, E> {
            self.visit_str("")
        }
    )*};
}

impl<'de> Visitor<'de> for YamlReader<'_> {
    type Value = RawYaml;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value without a tag")
    }

    read_again_as_text!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_i128: i128, visit_u128: u128, visit_f64: f64);

    fn visit_unit<E: de::Error>(self) -> Result<RawYaml, E> {
        Ok(RawYaml::Scalar(Yaml::Null))
    }

    fn visit_none<E: de::Error>(self) -> Result<RawYaml, E> {
        self.visit_unit()
    }

    /// Text that had to be copied: it has escapes or spans lines, so it is no number or date.
    fn visit_str<E: de::Error>(self, text: &str) -> Result<RawYaml, E> {
        Ok(RawYaml::Scalar(text.into()))
    }

    /// Text that lies in the source, where the character before it tells whether it was quoted.
    fn visit_borrowed_str<E: de::Error>(self, text: &'de str) -> Result<RawYaml, E> {
        let offset = text.as_ptr().addr().wrapping_sub(self.source.as_ptr().addr());
        let plain = self.source.get(..offset).is_some_and(|before| !before.ends_with(['"', '\'']));
        Ok(RawYaml::Scalar(if plain && self.shape.is_some() {
            Yaml::plain(text)
        } else {
            text.into()
        }))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<RawYaml, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = access.next_element_seed(self.child(items.len()))? {
            items.push(item);
        }
        Ok(RawYaml::List(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<RawYaml, A::Error> {
        let mut pairs = Vec::new();
        while let Some(key) = access.next_key()? {
            pairs.push((key, access.next_value_seed(self.child(pairs.len()))?));
        }
        Ok(RawYaml::Pairs(pairs))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(source: &str) -> String {
        Yaml::parse("test", source).unwrap().to_string()
    }

    #[test]
    fn scalars_are_typed_by_yaml_1_1() {
        assert_eq!(
            read(
                "[no, 'no', 010, \"010\", -0, 09, 1e3, 1.5e+3, 1_000, 1:30, 0x1f, 2024-01-01, '2024-01-01', ~, '', 0o7, 日本]"
            ),
            r#"[false, "no", 8, "010", 0, "09", "1e3", 1500.0, 1000, 90, 31, 2024-01-01, "2024-01-01", null, "", "0o7", "日本"]"#
        );
    }

    #[test]
    fn anchors_merges_and_repeated_keys_load() {
        let source = "\u{feff}base: &b {a: 1, b: no}\r\nx:\r\n  b: 2\r\n  <<: *b\r\n  c: 1\r\n  c: |\r\n    5\r\n";
        assert_eq!(
            read(source),
            r#"{"base": {"a": 1, "b": false}, "x": {"a": 1, "b": 2, "c": "5\n"}}"#
        );
        assert_eq!(read("# nothing"), "null");
    }

    #[test]
    fn endless_nesting_is_refused() {
        assert!(Yaml::parse("test", &"[".repeat(5000)).is_err());
    }
}
