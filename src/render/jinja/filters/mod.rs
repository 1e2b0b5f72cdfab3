//! Jinja2's filters, and dbt's.

mod items;
mod numbers;
mod words;

use crate::render::limits;
use crate::render::python::{Args, Res, Value, as_str, flag, len, ops};

pub fn apply(name: &str, value: &Value, args: Args) -> Res {
    limits::step()?;
    match name {
        // In a model these do nothing; they convert only in YAML files.
        "as_bool" | "as_number" | "as_native" | "as_text" => args.give(value.clone()),
        "default" | "d" => {
            let [default, if_false] = args.optional(["default_value", "boolean"])?;
            let is_missing = value.is_undefined() || (flag(if_false) && !value.is_true());
            Ok(if is_missing { default.unwrap_or("".into()) } else { value.clone() })
        }
        "length" | "count" => args.give(len(value)?),
        "attr" => {
            Ok(ops::own_attr(value, as_str(&args.exactly(["name"])?[0])?)?.unwrap_or_default())
        }
        "int" | "float" | "round" | "abs" => numbers::apply(name, value, args),
        "list" | "join" | "first" | "last" | "reverse" | "sort" | "dictsort" | "unique" | "min"
        | "max" | "sum" | "map" | "select" | "reject" | "selectattr" | "rejectattr" | "batch"
        | "slice" | "items" | "groupby" => items::apply(name, value, args),
        _ => words::apply(name, value, args),
    }
}
