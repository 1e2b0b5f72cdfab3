//! The filters over collections. Those that are generators in Jinja2 are as lazy here.

use std::collections::HashSet;

use crate::render::jinja::predicates;
use crate::render::python::dict;
use crate::render::python::sequence::{each, position};
use crate::render::python::set::in_any_order;
use crate::render::python::{
    Args, Dict, Iter, Py, Res, Value, as_int, as_str, cast, collect, expected, flag, generator,
    given, invalid, iter, kind, list, none, object, ops, repr, text, to_str, tuple, unsupported,
};

pub fn apply(name: &str, value: &Value, mut args: Args) -> Res {
    match name {
        "list" => args.give(list(collect(value)?)),
        "join" => {
            let [separator, attribute] = args.optional(["d", "attribute"])?;
            let parts = iter(value)?.map(|item| to_str(&pick(item?, &attribute, &None)?));
            Ok(text::join(parts, &to_str(&separator.unwrap_or_default())?)?.into())
        }
        "first" => args.give(iter(value)?.next().transpose()?.unwrap_or_default()),
        "last" if kind(value) == "generator" => Err(expected("something with an end", value)),
        "last" => args.give(collect(value)?.pop().unwrap_or_default()),
        "reverse" if value.as_str().is_some() => {
            args.give(ops::slice(value, [&none(), &none(), &(-1).into()])?)
        }
        "reverse" if kind(value) == "generator" => {
            args.give(list(collect(value)?.into_iter().rev()))
        }
        "reverse" => args.give(generator(collect(value)?.into_iter().rev().map(Ok))),
        "items" if value.is_undefined() => args.give(generator(std::iter::empty())),
        "items" => args.give(generator(iter(&dict_of(value)?.invoke("items", Args::default())?)?)),
        "sort" => {
            let [reverse, case, attribute] =
                args.optional(["reverse", "case_sensitive", "attribute"])?;
            let attributes: Vec<Option<Value>> = match attribute.as_ref().and_then(Value::as_str) {
                Some(names) => names.split(',').map(|name| Some(name.into())).collect(),
                None => vec![attribute],
            };
            let keyed = in_any_order(value)?.into_iter().map(|item| {
                let keys =
                    attributes.iter().map(|name| Ok(fold(pick(item.clone(), name, &None)?, &case)));
                Ok((tuple(keys.collect::<Res<Vec<_>>>()?), item))
            });
            Ok(list(ops::sort(keyed.collect::<Res<_>>()?, flag(reverse))?))
        }
        "dictsort" => {
            let [case, by, reverse] = args.optional(["case_sensitive", "by", "reverse"])?;
            let by = by.as_ref().map_or(Ok("key"), as_str)?;
            let at = ["key", "value"]
                .iter()
                .position(|part| *part == by)
                .ok_or_else(|| invalid("sort by key or value"))?;
            let pairs = dict_of(value)?.pairs().into_iter().map(<[Value; 2]>::from);
            Ok(list(ops::sort(
                pairs.map(|pair| (fold(pair[at].clone(), &case), tuple(pair))).collect(),
                flag(reverse),
            )?))
        }
        "unique" => {
            let [case, attribute] = args.optional(["case_sensitive", "attribute"])?;
            let mut seen = HashSet::new();
            keep(iter(value)?, move |item| {
                Ok(seen.insert(dict::key(&fold(pick(item.clone(), &attribute, &None)?, &case))?))
            })
        }
        "min" | "max" => {
            let [case, attribute] = args.optional(["case_sensitive", "attribute"])?;
            let keyed = iter(value)?.map(|item| {
                item.and_then(|item| {
                    Ok((fold(pick(item.clone(), &attribute, &None)?, &case), item))
                })
            });
            Ok(ops::sort(keyed.collect::<Res<_>>()?, name == "max")?
                .into_iter()
                .next()
                .unwrap_or_default())
        }
        "sum" => {
            let [attribute, start] = args.optional(["attribute", "start"])?;
            if let Some(start) = start.as_ref().filter(|start| start.as_str().is_some()) {
                return Err(expected("a number or a list", start));
            }
            iter(value)?.try_fold(start.unwrap_or(0.into()), |sum, item| {
                ops::binary("+", &sum, &pick(item?, &attribute, &None)?)
            })
        }
        "map" if args.positional.is_empty() => {
            let ([attribute], [default]) = args.bind(["attribute"], ["default"])?;
            let attribute = Some(attribute);
            Ok(generator(unless_false(value)?.map(move |item| pick(item?, &attribute, &default))))
        }
        "map" => {
            let filter = to_str(&args.positional.remove(0))?;
            Ok(generator(
                unless_false(value)?.map(move |item| super::apply(&filter, &item?, args.clone())),
            ))
        }
        "groupby" => group(value, args),
        "batch" | "slice" => cut(name, value, args),
        _ => {
            let mut shift = || (!args.positional.is_empty()).then(|| args.positional.remove(0));
            let attribute = name
                .ends_with("attr")
                .then(|| shift().ok_or_else(|| invalid("name an attribute")))
                .transpose()?;
            let (test, wanted) = (shift(), name.starts_with("select"));
            keep(unless_false(value)?, move |item| {
                let item = pick(item.clone(), &attribute, &None)?;
                let holds =
                    test.as_ref().map(|test| predicates::holds(as_str(test)?, &item, args.clone()));
                Ok(holds.transpose()?.unwrap_or(item.is_true()) == wanted)
            })
        }
    }
}

fn dict_of(value: &Value) -> Res<&Dict> {
    cast(value).ok_or_else(|| expected("a dict", value))
}

/// `map` and `select` take None, and all else that is false, as empty.
fn unless_false(value: &Value) -> Res<Iter> {
    if value.is_true() || kind(value) == "list" { iter(value) } else { iter(&Value::UNDEFINED) }
}

fn keep(items: Iter, mut wanted: impl FnMut(&Value) -> Res<bool> + Send + 'static) -> Res {
    Ok(generator(items.filter_map(move |item| {
        item.and_then(|item| Ok(wanted(&item)?.then_some(item))).transpose()
    })))
}

/// Follows a path such as `config.tags.0`.
fn pick(item: Value, attribute: &Option<Value>, default: &Option<Value>) -> Res {
    let Some(attribute) = given(attribute.clone()) else { return Ok(item) };
    let step = |item: Value, key: Value| {
        let found = ops::item(&item, &key)?;
        Ok(given(default.clone()).filter(|_| found.is_undefined()).unwrap_or(found))
    };
    match attribute.as_str() {
        Some(path) => path
            .split('.')
            .map(|part| part.parse::<u32>().map_or(part.into(), Value::from))
            .try_fold(item, step),
        None => step(item, attribute),
    }
}

fn fold(key: Value, case_sensitive: &Option<Value>) -> Value {
    key.as_str()
        .filter(|_| !flag(case_sensitive.clone()))
        .map(|text| text.to_lowercase().into())
        .unwrap_or(key)
}

fn cut(name: &str, value: &Value, args: Args) -> Res {
    let ([count], [filler]) =
        args.bind([if name == "batch" { "linecount" } else { "slices" }], ["fill_with"])?;
    let count = usize::try_from(as_int(&count)?).ok().filter(|count| (1..=100_000).contains(count));
    let count = count.ok_or_else(|| unsupported(format!("`{name}` with this count")))?;
    let (items, filler) = (collect(value)?, given(filler));
    let (shortest, longer) = (items.len() / count, items.len() % count);
    let (sizes, full): (Vec<usize>, _) = match name {
        "batch" => (items.chunks(count).map(<[_]>::len).collect(), count),
        _ => ((0..count).map(|at| shortest + usize::from(at < longer)).collect(), shortest + 1),
    };
    let mut items = items.into_iter();
    Ok(generator(sizes.into_iter().map(move |size| {
        let mut part: Vec<Value> = items.by_ref().take(size).collect();
        filler.iter().for_each(|filler| part.resize(full, filler.clone()));
        Ok(list(part))
    })))
}

fn group(value: &Value, args: Args) -> Res {
    let ([attribute], [default, case]) = args.bind(["attribute"], ["default", "case_sensitive"])?;
    let attribute = Some(attribute);
    let key = |item: &Value| pick(item.clone(), &attribute, &default);
    let keyed = collect(value)?.into_iter().map(|item| Ok((fold(key(&item)?, &case), item)));
    let mut groups: Vec<(Value, Vec<Value>)> = Vec::new();
    for item in ops::sort(keyed.collect::<Res<_>>()?, false)? {
        let own = key(&item)?;
        match groups.last_mut() {
            Some((last, items))
                if ops::equal(&fold(last.clone(), &case), &fold(own.clone(), &case))? =>
            {
                items.push(item)
            }
            _ => groups.push((own, vec![item])),
        }
    }
    Ok(list(groups.into_iter().map(|(key, items)| object(Group([key, list(items)])))))
}

struct Group([Value; 2]);

impl Py for Group {
    fn kind(&self) -> &'static str {
        "group"
    }

    fn attr(&self, name: &str) -> Res<Option<Value>> {
        let at = ["grouper", "list"].iter().position(|part| *part == name);
        Ok(Some(self.0[at.ok_or_else(|| self.lacks(name))?].clone()))
    }

    fn item(&self, key: &Value) -> Res<Option<Value>> {
        Ok(position(key, 2).map(|at| self.0[at].clone()))
    }

    fn iter(&self) -> Option<Iter> {
        each(self.0.to_vec())
    }

    fn size(&self) -> Option<usize> {
        Some(2)
    }

    fn repr(&self) -> Res<String> {
        repr(&tuple(self.0.clone()))
    }
}
