//! Jinja2's tests: `value is NAME`.

use crate::render::python::{
    Args, PyValue, Res, UNTYPED, Value, kind, ops, string, to_str, unsupported, view,
};
use crate::words::is_listed;

pub fn holds(name: &str, value: &Value, args: Args) -> Res<bool> {
    if let Some(operator) = comparison(name) {
        return ops::compare(operator, value, &args.exactly(["seq"])?[0]);
    }
    let leaves = |divisor: &Value, remainder: i32| {
        ops::equal(&ops::binary("%", value, divisor)?, &remainder.into())
    };
    match name {
        "divisibleby" => return leaves(&args.exactly(["num"])?[0], 0),
        "sameas" => return is_same(value, &args.exactly(["other"])?[0]),
        _ => args.exactly([])?,
    };
    let unknown = || unsupported(format!("the test `{name}` on this {}", kind(value)));
    Ok(match (name, view(value)) {
        ("defined", _) => !value.is_undefined(),
        ("undefined", _) => value.is_undefined(),
        ("none", _) => value.is_none(),
        _ if kind(value) == UNTYPED => return Err(unknown()),
        ("string", _) => value.as_str().is_some(),
        ("boolean", _) => kind(value) == "bool",
        ("true" | "false", _) => kind(value) == "bool" && value.is_true() == (name == "true"),
        ("integer", _) => kind(value) == "int",
        ("float", _) => kind(value) == "float",
        ("number", _) => is_listed("bool int float Decimal", kind(value)),
        ("escaped", _) if !value.is_undefined() => value.is_safe(),
        ("odd", _) => leaves(&2.into(), 1)?,
        ("even", _) => leaves(&2.into(), 0)?,
        ("lower" | "upper", _) => {
            string::classify(&to_str(value)?, &format!("is{name}")).ok_or_else(unknown)?
        }
        ("mapping", PyValue::Object(object)) => object.is_mapping(),
        ("callable", PyValue::Object(object)) => object.is_callable(),
        ("iterable", PyValue::Object(object)) if object.iter().is_some() => true,
        ("sequence", PyValue::Object(_)) if is_listed("list tuple dict range", kind(value)) => true,
        ("sequence", PyValue::Object(_))
            if is_listed("generator set dict_keys dict_values dict_items", kind(value)) =>
        {
            false
        }
        ("iterable" | "sequence", PyValue::Object(_))
            if !is_listed("date datetime timedelta Decimal", kind(value)) =>
        {
            return Err(unknown());
        }
        ("iterable" | "sequence", PyValue::Str(_) | PyValue::Undefined)
        | ("callable", PyValue::Undefined) => true,
        ("iterable" | "sequence" | "mapping" | "callable", _) => false,
        _ => return Err(unknown()),
    })
}

fn comparison(name: &str) -> Option<&'static str> {
    Some(match name {
        "==" | "eq" | "equalto" => "==",
        "!=" | "ne" => "!=",
        "<" | "lt" | "lessthan" => "<",
        "<=" | "le" => "<=",
        ">" | "gt" | "greaterthan" => ">",
        ">=" | "ge" => ">=",
        "in" => "in",
        _ => return None,
    })
}

fn is_same(left: &Value, right: &Value) -> Res<bool> {
    match kind(left) {
        own if own != kind(right) => Ok(false),
        "None" | "bool" => ops::equal(left, right),
        "list" | "dict" => Ok(ops::is_same(left, right)),
        // Whether equal numbers or strings are one object is up to the interpreter.
        other => Err(unsupported(format!("`sameas` on a {other}"))),
    }
}
