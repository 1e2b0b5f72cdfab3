//! Lists and tuples.

use std::cmp::Ordering;
use std::sync::{Arc, Mutex};

use super::dict::{self, Key};
use super::{
    Args, Iter, Py, Res, Value, as_int, cast, collect, flag, given, int_or, invalid, none, object,
    ops, repr, text,
};
use crate::render::limits;
use crate::sync::lock;

pub struct List(Arc<Mutex<Vec<Value>>>);
pub struct Tuple(pub Vec<Value>);

pub fn list<T: Into<Value>>(items: impl IntoIterator<Item = T>) -> Value {
    object(List(Arc::new(Mutex::new(items.into_iter().map(Into::into).collect()))))
}

pub fn tuple<T: Into<Value>>(items: impl IntoIterator<Item = T>) -> Value {
    object(Tuple(items.into_iter().map(Into::into).collect()))
}

/// The items of a list or a tuple.
pub fn items(value: &Value) -> Option<Vec<Value>> {
    cast::<List>(value).map(List::items).or_else(|| Some(cast::<Tuple>(value)?.0.clone()))
}

/// Where an index, which may be negative, points among `count` items.
pub fn position(index: &Value, count: usize) -> Option<usize> {
    index.as_str().is_none().then_some(())?;
    let index = as_int(index).ok()?;
    usize::try_from(if index < 0 { index + count as i64 } else { index })
        .ok()
        .filter(|at| *at < count)
}

pub fn each(items: Vec<Value>) -> Option<Iter> {
    Some(Box::new(items.into_iter().map(Ok)))
}

pub fn reprs(items: &[Value]) -> Res<String> {
    text::join(items.iter().map(repr), ", ")
}

fn first_difference<'a>(
    left: &'a [Value],
    right: &'a [Value],
) -> Res<Option<(&'a Value, &'a Value)>> {
    limits::bytes(left.len())?;
    for (a, b) in left.iter().zip(right) {
        if !ops::equal(a, b)? {
            return Ok(Some((a, b)));
        }
    }
    Ok(None)
}

fn equal(left: &[Value], right: &[Value]) -> Res<bool> {
    Ok(left.len() == right.len() && first_difference(left, right)?.is_none())
}

fn order(left: &[Value], right: &[Value]) -> Res<Ordering> {
    first_difference(left, right)?
        .map_or(Ok(left.len().cmp(&right.len())), |(a, b)| ops::order(a, b))
}

/// `+` with `same`, the items of another of the same type, or `*` with a count.
fn combine(
    own: Vec<Value>,
    operator: &str,
    other: &Value,
    same: Option<Vec<Value>>,
) -> Res<Option<Vec<Value>>> {
    Ok(match (operator, same) {
        ("+", Some(more)) => {
            limits::items(own.len() + more.len())?;
            Some([own, more].concat())
        }
        ("*", None) => {
            let count = own.len().saturating_mul(as_int(other)?.max(0) as usize);
            limits::items(count)?;
            Some(own.into_iter().cycle().take(count).collect())
        }
        _ => None,
    })
}

fn matches(items: &[Value], wanted: &Value) -> Res<Vec<usize>> {
    limits::bytes(items.len())?;
    let found =
        items.iter().enumerate().map(|(at, item)| Ok(ops::equal(item, wanted)?.then_some(at)));
    found.filter_map(Result::transpose).collect()
}

/// `index` and `count`.
pub fn search(items: &[Value], name: &str, args: Args) -> Res {
    let [wanted] = args.exactly(["value"])?;
    let found = matches(items, &wanted)?;
    match name {
        "count" => Ok(found.len().into()),
        _ => found
            .first()
            .map(|at| Value::from(*at))
            .ok_or_else(|| invalid("the value is not in the list")),
    }
}

impl List {
    fn items(&self) -> Vec<Value> {
        lock(&self.0).clone()
    }
}

impl Py for List {
    fn kind(&self) -> &'static str {
        "list"
    }

    fn methods(&self) -> &'static str {
        "append extend insert pop remove clear reverse sort copy index count"
    }

    fn invoke(&self, name: &str, mut args: Args) -> Res {
        let count = lock(&self.0).len();
        match name {
            "append" => lock(&self.0).extend(args.exactly(["object"])?),
            "extend" => {
                let more = collect(&args.exactly(["iterable"])?[0])?;
                lock(&self.0).extend(more);
            }
            "insert" => {
                let [at, item] = args.exactly(["index", "object"])?;
                let at = as_int(&at)?;
                let at = if at < 0 { at + count as i64 } else { at };
                limits::bytes(count)?;
                lock(&self.0).insert(at.clamp(0, count as i64) as usize, item);
            }
            "pop" => {
                let [at] = args.optional(["index"])?;
                let at = position(&int_or(at, -1)?.into(), count);
                return Ok(lock(&self.0)
                    .remove(at.ok_or_else(|| invalid("there is no such item to pop"))?));
            }
            "remove" => {
                let at = as_int(&search(&self.items(), "index", args)?)?;
                lock(&self.0).remove(at as usize);
            }
            "clear" => args.exactly([]).map(|[]| lock(&self.0).clear())?,
            "reverse" => args.exactly([]).map(|[]| lock(&self.0).reverse())?,
            "sort" => {
                let (key, reverse) = (given(args.take("key")), flag(args.take("reverse")));
                args.exactly([])?;
                limits::items(count)?;
                let keyed = self.items().into_iter().map(|item| match &key {
                    Some(key) => Ok((ops::call(key, Args::of([item.clone()]))?, item)),
                    None => Ok((item.clone(), item)),
                });
                let sorted = ops::sort(keyed.collect::<Res<_>>()?, reverse)?;
                *lock(&self.0) = sorted;
            }
            "copy" => return limits::items(count).and_then(|()| args.give(list(self.items()))),
            _ => return search(&self.items(), name, args),
        }
        Ok(none())
    }

    fn attr(&self, _name: &str) -> Res<Option<Value>> {
        Ok(None)
    }

    fn item(&self, key: &Value) -> Res<Option<Value>> {
        let items = lock(&self.0);
        Ok(position(key, items.len()).map(|at| items[at].clone()))
    }

    /// A loop sees what is appended while it runs.
    fn iter(&self) -> Option<Iter> {
        let items = self.0.clone();
        Some(Box::new((0..).map_while(move |at: usize| lock(&items).get(at).cloned().map(Ok))))
    }

    fn size(&self) -> Option<usize> {
        Some(lock(&self.0).len())
    }

    fn contains(&self, item: &Value) -> Res<Option<bool>> {
        Ok(Some(!matches(&self.items(), item)?.is_empty()))
    }

    fn equals(&self, other: &Value) -> Res<bool> {
        cast::<List>(other).map_or(Ok(false), |other| equal(&self.items(), &other.items()))
    }

    fn compare(&self, other: &Value) -> Res<Option<Ordering>> {
        cast::<List>(other).map(|other| order(&self.items(), &other.items())).transpose()
    }

    fn operate(&self, operator: &str, other: &Value) -> Res<Option<Value>> {
        Ok(combine(self.items(), operator, other, cast::<List>(other).map(List::items))?.map(list))
    }

    fn repr(&self) -> Res<String> {
        Ok(format!("[{}]", reprs(&self.items())?))
    }
}

impl Py for Tuple {
    fn kind(&self) -> &'static str {
        "tuple"
    }

    fn methods(&self) -> &'static str {
        "index count"
    }

    fn invoke(&self, name: &str, args: Args) -> Res {
        search(&self.0, name, args)
    }

    fn attr(&self, _name: &str) -> Res<Option<Value>> {
        Ok(None)
    }

    fn item(&self, key: &Value) -> Res<Option<Value>> {
        Ok(position(key, self.0.len()).map(|at| self.0[at].clone()))
    }

    fn iter(&self) -> Option<Iter> {
        each(self.0.clone())
    }

    fn size(&self) -> Option<usize> {
        Some(self.0.len())
    }

    fn equals(&self, other: &Value) -> Res<bool> {
        cast::<Tuple>(other).map_or(Ok(false), |other| equal(&self.0, &other.0))
    }

    fn compare(&self, other: &Value) -> Res<Option<Ordering>> {
        cast::<Tuple>(other).map(|other| order(&self.0, &other.0)).transpose()
    }

    fn operate(&self, operator: &str, other: &Value) -> Res<Option<Value>> {
        let same = cast::<Tuple>(other).map(|other| other.0.clone());
        Ok(combine(self.0.clone(), operator, other, same)?.map(tuple))
    }

    fn key(&self) -> Res<Key> {
        limits::items(self.0.len())?;
        self.0.iter().map(dict::key).collect::<Res<_>>().map(Key::Tuple)
    }

    fn repr(&self) -> Res<String> {
        Ok(format!("({}{})", reprs(&self.0)?, if self.0.len() == 1 { "," } else { "" }))
    }
}
