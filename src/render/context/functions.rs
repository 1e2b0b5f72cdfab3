//! The functions of dbt's context that need nothing but their arguments.

use md5::{Digest, Md5};

use crate::project::Yaml;
use crate::render::fault::{Fault, FaultCause, raised};
use crate::render::python::json::{self, JsonOptions};
use crate::render::python::{
    Args, Res, Value, as_str, calendar, collect, flag, function, generator, iter, module, none, re,
    record, set, to_str, tuple, unsupported, zone,
};
use crate::window::Clock;

pub fn get(name: &str) -> Option<Value> {
    let body: fn(Args) -> Res = match name {
        "return" => |args| {
            let [value] = args.exactly(["data"])?;
            Err(Fault::new(FaultCause::Return(value), "`return` is called outside a macro"))
        },
        "tojson" => |args| {
            let ([value], [_, sort_keys]) = args.bind(["value"], ["default", "sort_keys"])?;
            Ok(JsonOptions { sort_keys: flag(sort_keys), indent: None }.text(&value)?.into())
        },
        "fromjson" => from_json,
        "fromyaml" => |args| {
            let ([text], _) = args.bind(["value"], ["default"])?;
            json::from_yaml(&Yaml::parse("", as_str(&text)?).map_err(|_| unsupported("this YAML"))?)
        },
        "set" | "set_strict" => {
            |args| set::set(set::in_any_order(&args.bind(["value"], ["default"])?.0[0])?)
        }
        "zip" | "zip_strict" => |args| {
            let mut sources = args.positional.iter().map(iter).collect::<Res<Vec<_>>>()?;
            Ok(generator(std::iter::from_fn(move || {
                let row: Vec<Res> =
                    sources.iter_mut().map(Iterator::next).collect::<Option<_>>()?;
                (!row.is_empty()).then(|| row.into_iter().collect::<Res<Vec<_>>>().map(tuple))
            })))
        },
        "local_md5" => |args| {
            let digest = Md5::digest(as_str(&args.exactly(["value"])?[0])?);
            Ok(digest.iter().map(|byte| format!("{byte:02x}")).collect::<String>().into())
        },
        "diff_of_two_dicts" | "store_raw_result" => {
            |_| Err(unsupported("this function of materializations"))
        }
        _ => return None,
    };
    Some(function(body))
}

fn from_json(args: Args) -> Res {
    let ([text], [default]) = args.bind(["string"], ["default"])?;
    let text = as_str(&text)?;
    // Python reads these too, and keeps long numbers and `-0` as they are.
    let has_long_number =
        text.split(|c: char| !c.is_ascii_digit() && c != '.').any(|digits| digits.len() > 15);
    let is_plain = !["NaN", "Infinity", "\\ud", "\\uD"].iter().any(|word| text.contains(word));
    match serde_json::from_str::<serde_json::Value>(text) {
        Ok(parsed) if !has_long_number && !parsed.to_string().contains("-0.0") => {
            Ok(json::from_json(&parsed))
        }
        Err(cause)
            if is_plain
                && !cause.to_string().contains("limit")
                && !cause.to_string().contains("range") =>
        {
            Ok(default.unwrap_or_else(none))
        }
        _ => Err(unsupported("this JSON")),
    }
}

pub fn exceptions(warn: Value) -> Value {
    module("exceptions", move |name| match name {
        "warn" => Some(warn.clone()),
        _ => name.starts_with("raise_").then(|| {
            function(|args| {
                let message =
                    args.positional.first().or(args.named.first().map(|(_, message)| message));
                Err(raised(message.map(to_str).transpose()?.unwrap_or_default().trim()))
            })
        }),
    })
}

pub fn modules(clock: Clock) -> Value {
    record([
        ("pytz", zone::pytz()),
        ("datetime", calendar::datetime_module(clock)),
        ("re", re::re()),
        ("itertools", module("modules.itertools", itertools)),
    ])
}

fn itertools(name: &str) -> Option<Value> {
    let body: fn(Vec<Vec<Value>>) -> Res<Vec<Value>> = match name {
        "chain" => |lists| Ok(lists.concat()),
        "product" => |lists| {
            let count =
                lists.iter().fold(1_usize, |count, items| count.saturating_mul(items.len()));
            crate::render::limits::items(count.saturating_mul(lists.len()))?;
            let rows = lists.iter().fold(vec![Vec::new()], |rows, items| {
                rows.iter()
                    .flat_map(|row| {
                        items.iter().map(move |item| [row.clone(), vec![item.clone()]].concat())
                    })
                    .collect()
            });
            Ok(rows.into_iter().map(tuple).collect())
        },
        _ => return None,
    };
    Some(function(move |args| {
        Args { positional: Vec::new(), named: args.named }.exactly([])?;
        Ok(generator(
            body(args.positional.iter().map(collect).collect::<Res<_>>()?)?.into_iter().map(Ok),
        ))
    }))
}
