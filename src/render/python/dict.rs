//! Dicts and their views.

use std::sync::{Arc, Mutex};

use indexmap::IndexMap;

use super::{
    Args, Iter, Py, PyValue, Res, Value, cast, collect, invalid, list, none, object, ops, repr,
    text, tuple, unsupported, view,
};
use crate::render::limits;
use crate::sync::lock;

/// Equal for values that Python takes as one key, such as `1`, `1.0` and `True`.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Key {
    Undefined,
    None,
    Int(i128),
    Float(u64),
    Str(Arc<str>),
    Tuple(Vec<Key>),
    Object(&'static str, String),
}

pub fn key(value: &Value) -> Res<Key> {
    Ok(match view(value) {
        PyValue::Undefined => Key::Undefined,
        PyValue::None => Key::None,
        PyValue::Bool(value) => Key::Int(value.into()),
        PyValue::Int(value) => Key::Int(value),
        PyValue::Float(value) if value.fract() == 0.0 && value.abs() < 1e38 => {
            Key::Int(value as i128)
        }
        PyValue::Float(value) => Key::Float(value.to_bits()),
        PyValue::Str(text) => Key::Str(value.to_str().unwrap_or_else(|| text.into())),
        PyValue::Object(object) => limits::deeper(|| object.key())?,
    })
}

#[derive(Clone, Default)]
pub struct Dict(Arc<Mutex<IndexMap<Key, (Value, Value)>>>);

/// A dict whose keys are strings.
pub fn record<K: AsRef<str>>(entries: impl IntoIterator<Item = (K, Value)>) -> Value {
    let entries = entries.into_iter().map(|(name, value)| {
        let name: Arc<str> = name.as_ref().into();
        (Key::Str(name.clone()), (name.into(), value))
    });
    object(Dict(Arc::new(Mutex::new(entries.collect()))))
}

impl Dict {
    pub fn pairs(&self) -> Vec<(Value, Value)> {
        lock(&self.0).values().cloned().collect()
    }

    pub fn get(&self, name: &Value) -> Res<Option<Value>> {
        let key = key(name)?;
        Ok(lock(&self.0).get(&key).map(|(_, value)| value.clone()))
    }

    pub fn insert(&self, name: Value, value: Value) -> Res<()> {
        let key = key(&name)?;
        limits::items(2)?;
        lock(&self.0).entry(key).or_insert((name, none())).1 = value;
        Ok(())
    }

    /// Takes what `dict()` and `update()` take.
    pub fn update(&self, args: Args) -> Res<()> {
        let [source] = Args::of(args.positional).optional([""])?;
        if let Some(source) = source {
            let pairs = match cast::<Dict>(&source) {
                Some(other) => other.pairs(),
                None if source.is_undefined()
                    || super::as_object(&source).is_some_and(Py::is_mapping) =>
                {
                    return Err(unsupported(format!(
                        "making a dict of this {}",
                        super::kind(&source)
                    )));
                }
                None => collect(&source)?.iter().map(pair).collect::<Res<_>>()?,
            };
            pairs.into_iter().try_for_each(|(name, value)| self.insert(name, value))?;
        }
        args.named.into_iter().try_for_each(|(name, value)| self.insert(name.into(), value))
    }

    fn walk(&self, part: Part) -> Iter {
        let (dict, count) = (self.clone(), lock(&self.0).len());
        Box::new((0..).map_while(move |at| {
            let entries = lock(&dict.0);
            if entries.len() != count {
                return Some(Err(invalid("the dict changed size during a loop over it")));
            }
            let (name, value) = entries.get_index(at)?.1.clone();
            Some(Ok(match part {
                Part::Keys => name,
                Part::Values => value,
                Part::Items => tuple([name, value]),
            }))
        }))
    }
}

fn pair(item: &Value) -> Res<(Value, Value)> {
    let pair = <[Value; 2]>::try_from(collect(item)?);
    pair.map(Into::into).map_err(|_| invalid("expected pairs of a key and a value"))
}

impl Py for Dict {
    fn kind(&self) -> &'static str {
        "dict"
    }

    fn methods(&self) -> &'static str {
        "get items keys values update pop popitem setdefault copy clear fromkeys"
    }

    fn invoke(&self, name: &str, args: Args) -> Res {
        match name {
            "keys" => args.give(object(DictView(self.clone(), Part::Keys))),
            "values" => args.give(object(DictView(self.clone(), Part::Values))),
            "items" => args.give(object(DictView(self.clone(), Part::Items))),
            "update" => self.update(args).map(|()| none()),
            "copy" => {
                let entries = lock(&self.0).clone();
                limits::items(entries.len() * 2)?;
                args.give(object(Dict(Arc::new(Mutex::new(entries)))))
            }
            "clear" => args.exactly([]).map(|[]| {
                lock(&self.0).clear();
                Value::from(())
            }),
            "popitem" => {
                let last = lock(&self.0).pop().ok_or_else(|| invalid("the dict is empty"))?.1;
                args.give(tuple([last.0, last.1]))
            }
            _ => {
                let ([wanted], [default]) = args.bind([""], [""])?;
                if name == "pop" {
                    let key = key(&wanted)?;
                    let removed = lock(&self.0).shift_remove(&key).map(|(_, value)| value);
                    return removed
                        .or(default)
                        .ok_or_else(|| invalid("there is no such key to pop"));
                }
                let default = default.unwrap_or_else(none);
                if name == "fromkeys" {
                    let dict = Dict::default();
                    collect(&wanted)?
                        .into_iter()
                        .try_for_each(|name| dict.insert(name, default.clone()))?;
                    return Ok(object(dict));
                }
                let found = self.get(&wanted)?;
                if name == "setdefault" && found.is_none() {
                    self.insert(wanted, default.clone())?;
                }
                Ok(found.unwrap_or(default))
            }
        }
    }

    fn attr(&self, _name: &str) -> Res<Option<Value>> {
        Ok(None)
    }

    fn item(&self, key: &Value) -> Res<Option<Value>> {
        self.get(key)
    }

    fn iter(&self) -> Option<Iter> {
        Some(self.walk(Part::Keys))
    }

    fn size(&self) -> Option<usize> {
        Some(lock(&self.0).len())
    }

    fn is_mapping(&self) -> bool {
        true
    }

    fn contains(&self, item: &Value) -> Res<Option<bool>> {
        Ok(Some(self.get(item)?.is_some()))
    }

    fn equals(&self, other: &Value) -> Res<bool> {
        let Some(other) = cast::<Dict>(other).filter(|other| other.size() == self.size()) else {
            return Ok(false);
        };
        for (name, value) in self.pairs() {
            if !other.get(&name)?.map_or(Ok(false), |theirs| ops::equal(&value, &theirs))? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn repr(&self) -> Res<String> {
        let entry = |(name, value)| Ok(format!("{}: {}", repr(&name)?, repr(&value)?));
        Ok(format!("{{{}}}", text::join(self.pairs().into_iter().map(entry), ", ")?))
    }
}

#[derive(Clone, Copy)]
enum Part {
    Keys,
    Values,
    Items,
}

struct DictView(Dict, Part);

impl Py for DictView {
    fn kind(&self) -> &'static str {
        ["dict_keys", "dict_values", "dict_items"][self.1 as usize]
    }

    fn iter(&self) -> Option<Iter> {
        Some(self.0.walk(self.1))
    }

    fn size(&self) -> Option<usize> {
        self.0.size()
    }

    fn contains(&self, item: &Value) -> Res<Option<bool>> {
        if matches!(self.1, Part::Keys) { self.0.contains(item) } else { Ok(None) }
    }

    fn repr(&self) -> Res<String> {
        let items = list(self.0.walk(self.1).collect::<Res<Vec<_>>>()?);
        Ok(format!("{}({})", self.kind(), repr(&items)?))
    }
}
