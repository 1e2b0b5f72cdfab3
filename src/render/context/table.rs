//! What `run_query` gives: an agate table, its rows and its columns.

use std::cmp::Ordering;
use std::sync::Arc;

use super::adapter_kind::AdapterKind;
use crate::render::python::UNTYPED;
use crate::render::python::date::Date;
use crate::render::python::datetime::parse_iso;
use crate::render::python::sequence::{each, position};
use crate::render::python::{
    Args, Iter, Py, Res, Value, as_str, cast, kind, list, module, none, object, ops, text, tuple,
    unsupported,
};
use crate::warehouse::Rows;

pub struct AgateTable {
    names: Arc<[Value]>,
    rows: Vec<Vec<Value>>,
}

impl AgateTable {
    pub fn of(rows: Rows, adapter: AdapterKind) -> AgateTable {
        let mut names: Vec<String> = Vec::new();
        for (at, column) in rows.columns.iter().enumerate() {
            let copies =
                rows.columns[..at].iter().filter(|other| other.name == column.name).count();
            names.push(if copies == 0 {
                column.name.clone()
            } else {
                format!("{}_{}", column.name, copies + 1)
            });
        }
        let types: Vec<String> =
            rows.columns.iter().map(|column| column.data_type.to_lowercase()).collect();
        // A value that we cannot type is refused when it is used, not when it is fetched.
        let value = |(text, data_type): (Option<String>, &String)| {
            text.map_or_else(none, |text| {
                typed(&text, data_type, adapter).unwrap_or_else(|| module(UNTYPED, |_| None))
            })
        };
        let rows =
            rows.rows.into_iter().map(|row| row.into_iter().zip(&types).map(value).collect());
        AgateTable { names: names.into_iter().map(Value::from).collect(), rows: rows.collect() }
    }

    fn row(&self, at: usize) -> Value {
        object(Keyed {
            kind: "Row",
            keys: Some(self.names.clone()),
            values: self.rows[at].clone(),
            name: None,
        })
    }

    fn rows(&self) -> Vec<Value> {
        (0..self.rows.len()).map(|at| self.row(at)).collect()
    }
}

fn typed(text: &str, data_type: &str, adapter: AdapterKind) -> Option<Value> {
    let base = data_type.split(['(', ' ']).next().filter(|_| !data_type.ends_with(']'))?;
    match base.trim_start_matches('u') {
        "varchar" | "text" | "character" | "char" | "bpchar" | "name" | "string" | "enum"
        | "sql_identifier" | "character_data" | "yes_or_no" => Some(text.into()),
        "tinyint" | "smallint" | "integer" | "int" | "bigint" | "hugeint" | "int2" | "int4"
        | "int8" | "oid" | "cardinal_number" => text.parse::<i128>().ok().map(Value::from),
        "boolean" | "bool" => Some((text == "true").into()),
        "numeric" | "decimal" => Decimal::plain(text),
        "real" | "float" | "float4" if adapter == AdapterKind::DuckDb => None,
        "double" | "real" | "float" | "float4" | "float8" => {
            Decimal::plain(&text::float(text.parse().ok()?))
        }
        "date" => Some(object(Date(parse_iso(text).ok()?.wall.date()))),
        "timestamp" | "timestamptz" | "datetime" => parse_iso(text).ok().map(object),
        _ => None,
    }
}

impl Py for AgateTable {
    fn kind(&self) -> &'static str {
        "Table"
    }

    fn methods(&self) -> &'static str {
        "print_table as_matrix"
    }

    fn invoke(&self, name: &str, _args: Args) -> Res {
        Ok(if name == "print_table" { none() } else { list(self.rows.iter().cloned().map(tuple)) })
    }

    fn attr(&self, name: &str) -> Res<Option<Value>> {
        let column = |at: usize| {
            let values = self.rows.iter().map(|row| row[at].clone()).collect();
            object(Keyed {
                kind: "agate column",
                keys: None,
                values,
                name: Some(self.names[at].clone()),
            })
        };
        let all = |keys, values| object(Keyed { kind: "MappedSequence", keys, values, name: None });
        Ok(Some(match name {
            "column_names" => tuple(self.names.to_vec()),
            "rows" => all(None, self.rows()),
            "columns" => all(Some(self.names.clone()), (0..self.names.len()).map(column).collect()),
            _ => return Err(self.lacks(name)),
        }))
    }

    fn item(&self, key: &Value) -> Res<Option<Value>> {
        Ok(position(key, self.rows.len()).map(|at| self.row(at)))
    }

    fn iter(&self) -> Option<Iter> {
        each(self.rows())
    }

    fn size(&self) -> Option<usize> {
        Some(self.rows.len())
    }
}

/// Values that can be had by position, and perhaps by name.
struct Keyed {
    kind: &'static str,
    keys: Option<Arc<[Value]>>,
    values: Vec<Value>,
    name: Option<Value>,
}

impl Py for Keyed {
    fn kind(&self) -> &'static str {
        self.kind
    }

    fn methods(&self) -> &'static str {
        "values keys items get  dict values_without_nulls"
    }

    fn invoke(&self, name: &str, args: Args) -> Res {
        match (name, &self.keys) {
            ("values", _) => args.give(tuple(self.values.clone())),
            ("get", _) => {
                let ([key], [default]) = args.bind(["key"], ["default"])?;
                Ok(self.item(&as_str(&key)?.into())?.or(default).unwrap_or_else(none))
            }
            ("values_without_nulls", None) => {
                args.give(tuple(self.values.iter().filter(|value| !value.is_none()).cloned()))
            }
            ("keys", Some(keys)) => args.give(tuple(keys.to_vec())),
            ("items", Some(keys)) => args.give(tuple(
                keys.iter()
                    .zip(&self.values)
                    .map(|(key, value)| tuple([key.clone(), value.clone()])),
            )),
            _ => Err(self.lacks(name)),
        }
    }

    fn attr(&self, name: &str) -> Res<Option<Value>> {
        match &self.name {
            Some(own) if name == "name" => Ok(Some(own.clone())),
            None if !["index", "count"].contains(&name) => Ok(None),
            _ => Err(self.lacks(name)),
        }
    }

    fn item(&self, key: &Value) -> Res<Option<Value>> {
        let by_name = || self.keys.as_ref()?.iter().position(|own| own.as_str() == key.as_str());
        Ok(position(key, self.values.len()).or_else(by_name).map(|at| self.values[at].clone()))
    }

    fn iter(&self) -> Option<Iter> {
        each(self.values.clone())
    }

    fn size(&self) -> Option<usize> {
        Some(self.values.len())
    }
}

/// A fraction from the warehouse. It prints and compares; arithmetic on it is refused.
struct Decimal(String);

impl Decimal {
    /// Python prints very small ones with an exponent.
    fn plain(text: &str) -> Option<Value> {
        let digits = text.trim_start_matches('-');
        let is_plain = digits.chars().all(|c| c.is_ascii_digit() || c == '.')
            && !digits.starts_with("0.000000");
        is_plain.then(|| object(Decimal(text.into())))
    }

    fn number(&self) -> Res {
        let significant = self.0.trim_matches(['-', '0', '.']).len();
        self.0
            .parse::<f64>()
            .ok()
            .filter(|number| significant <= 15 && number.abs() < 1e15)
            .map(Value::from)
            .ok_or_else(ops::too_large)
    }
}

impl Py for Decimal {
    fn kind(&self) -> &'static str {
        "Decimal"
    }

    fn is_true(&self) -> bool {
        self.0.contains(|c| matches!(c, '1'..='9'))
    }

    fn equals(&self, other: &Value) -> Res<bool> {
        Ok(self.compare(other)? == Some(Ordering::Equal))
    }

    fn compare(&self, other: &Value) -> Res<Option<Ordering>> {
        let other = match (cast::<Decimal>(other), kind(other)) {
            (Some(other), _) => other.number()?,
            (_, "int" | "bool") => other.clone(),
            // A float is never exactly the decimal that it prints as.
            (_, "float")
                if ops::equal(&self.number()?, other)? && ops::as_float(other)?.fract() != 0.0 =>
            {
                return Err(unsupported("comparing a decimal with so near a float"));
            }
            (_, "float") => other.clone(),
            _ => return Ok(None),
        };
        ops::order(&self.number()?, &other).map(Some)
    }

    fn repr(&self) -> Res<String> {
        Ok(format!("Decimal('{}')", self.0))
    }

    fn str(&self) -> Res<String> {
        Ok(self.0.clone())
    }
}
