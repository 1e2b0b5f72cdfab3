//! Python's values, as a dbt template sees them. Each operation gives Python's answer or a fault.
//!
//! None, booleans, numbers and strings are minijinja's own values; all else implements [`Py`].

mod args;
pub mod calendar;
mod callable;
pub mod date;
pub mod datetime;
pub mod dict;
pub mod format;
pub mod json;
pub mod lazy;
mod members;
pub mod ops;
pub mod re;
mod re_match;
pub mod sequence;
pub mod set;
mod strftime;
pub mod string;
pub mod text;
pub mod timedelta;
pub mod zone;

use std::any::Any;
use std::cell::RefCell;
use std::cmp::Ordering;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub use minijinja::Value;
use minijinja::value::{Object, ObjectRepr, ValueKind};

pub use self::args::Args;
pub use self::callable::{Module, function, module};
pub use self::dict::{Dict, record};
pub use self::lazy::generator;
pub use self::sequence::{list, tuple};
pub use self::text::{repr, to_str};
pub use super::fault::{Res, invalid, unsupported};
use super::limits;

/// The kind of a value from the warehouse whose Python type we do not know.
pub const UNTYPED: &str = "value of this SQL type";

pub type Iter = Box<dyn Iterator<Item = Res> + Send>;

/// A Python object. What an implementation leaves out is refused, never guessed.
pub trait Py: Any + Send + Sync {
    /// The name of its type.
    fn kind(&self) -> &'static str;

    /// The names that `invoke` takes, with spaces between.
    fn methods(&self) -> &'static str {
        ""
    }

    fn invoke(&self, name: &str, _args: Args) -> Res {
        Err(self.lacks(name))
    }

    /// An attribute that is no method. None means that Python has none of that name either.
    fn attr(&self, name: &str) -> Res<Option<Value>> {
        Err(self.lacks(name))
    }

    /// `self[key]`, or None where Python would raise a lookup or type error.
    fn item(&self, _key: &Value) -> Res<Option<Value>> {
        Ok(None)
    }

    fn is_callable(&self) -> bool {
        false
    }

    fn call(&self, _args: Args) -> Res {
        Err(invalid(format!("a {} cannot be called", self.kind())))
    }

    /// None if it is not iterable.
    fn iter(&self) -> Option<Iter> {
        None
    }

    fn size(&self) -> Option<usize> {
        None
    }

    fn is_true(&self) -> bool {
        self.size() != Some(0)
    }

    fn is_mapping(&self) -> bool {
        false
    }

    /// None leaves it to iteration.
    fn contains(&self, _item: &Value) -> Res<Option<bool>> {
        Ok(None)
    }

    /// Asked only about two different objects.
    fn equals(&self, _other: &Value) -> Res<bool> {
        Err(unsupported(format!("comparing a {}", self.kind())))
    }

    /// None if the two have no order.
    fn compare(&self, _other: &Value) -> Res<Option<Ordering>> {
        Ok(None)
    }

    /// `self OPERATOR other`, or None if these types do not take it.
    fn operate(&self, _operator: &str, _other: &Value) -> Res<Option<Value>> {
        Ok(None)
    }

    /// What stands for it as the key of a dict.
    fn key(&self) -> Res<dict::Key> {
        Err(unsupported(format!("a {} as a key", self.kind())))
    }

    fn repr(&self) -> Res<String> {
        Err(unsupported(format!("printing a {}", self.kind())))
    }

    fn str(&self) -> Res<String> {
        self.repr()
    }

    fn lacks(&self, name: &str) -> super::fault::Fault {
        unsupported(format!("`{}.{name}`", self.kind()))
    }
}

/// A [`Py`] inside a minijinja value, which only ever asks whether it is true.
struct Host {
    object: Option<Box<dyn Py>>,
    is_frozen: AtomicBool,
}

impl std::fmt::Debug for Host {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.object.as_ref().map_or("", |object| object.kind()))
    }
}

impl Object for Host {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn is_true(self: &Arc<Self>) -> bool {
        self.object.as_ref().is_some_and(|object| object.is_true())
    }
}

/// Frees nested values in a loop, as a list a million deep would overflow the stack.
impl Drop for Host {
    fn drop(&mut self) {
        thread_local!(static WAITING: RefCell<Option<Vec<Box<dyn Py>>>> = const { RefCell::new(None) });
        let is_outermost = WAITING.with_borrow_mut(|waiting| {
            let was_idle = waiting.is_none();
            waiting.get_or_insert_default().extend(self.object.take());
            was_idle
        });
        if is_outermost {
            while let Some(object) = WAITING.with_borrow_mut(|waiting| waiting.as_mut()?.pop()) {
                drop(object);
            }
            WAITING.set(None);
        }
    }
}

pub fn object(object: impl Py) -> Value {
    Value::from_object(Host { object: Some(Box::new(object)), is_frozen: AtomicBool::new(false) })
}

/// Marks a list or a dict as shared between renders, so that changing it is refused.
pub fn freeze(value: Value) -> Value {
    value.downcast_object_ref::<Host>().inspect(|host| host.is_frozen.store(true, Relaxed));
    value
}

fn is_frozen(value: &Value) -> bool {
    value.downcast_object_ref::<Host>().is_some_and(|host| host.is_frozen.load(Relaxed))
}

pub fn none() -> Value {
    Value::from(())
}

#[derive(Clone, Copy)]
pub enum PyValue<'a> {
    Undefined,
    None,
    Bool(bool),
    Int(i128),
    Float(f64),
    Str(&'a str),
    Object(&'a dyn Py),
}

pub fn view(value: &Value) -> PyValue<'_> {
    if let Some(text) = value.as_str() {
        return PyValue::Str(text);
    }
    if let Some(Host { object: Some(object), .. }) = value.downcast_object_ref() {
        return PyValue::Object(object.as_ref());
    }
    match value.kind() {
        ValueKind::None => PyValue::None,
        ValueKind::Bool => PyValue::Bool(value.is_true()),
        ValueKind::Number if value.is_integer() => {
            i128::try_from(value.clone()).map_or(PyValue::Undefined, PyValue::Int)
        }
        ValueKind::Number => {
            f64::try_from(value.clone()).map_or(PyValue::Undefined, PyValue::Float)
        }
        _ => PyValue::Undefined,
    }
}

pub fn as_object(value: &Value) -> Option<&dyn Py> {
    value.downcast_object_ref::<Host>()?.object.as_deref()
}

pub fn cast<T: Py>(value: &Value) -> Option<&T> {
    (as_object(value)? as &dyn Any).downcast_ref()
}

pub fn kind(value: &Value) -> &'static str {
    match view(value) {
        PyValue::Undefined => "undefined value",
        PyValue::None => "None",
        PyValue::Bool(_) => "bool",
        PyValue::Int(_) => "int",
        PyValue::Float(_) => "float",
        PyValue::Str(_) => "str",
        PyValue::Object(object) => object.kind(),
    }
}

pub fn expected(wanted: &str, found: &Value) -> super::fault::Fault {
    invalid(format!("expected {wanted}, found {}", kind(found)))
}

pub fn as_str(value: &Value) -> Res<&str> {
    value.as_str().ok_or_else(|| expected("a string", value))
}

pub fn as_int(value: &Value) -> Res<i64> {
    match view(value) {
        PyValue::Bool(value) => Ok(value.into()),
        PyValue::Int(value) => value.try_into().map_err(|_| unsupported("so large an integer")),
        _ => Err(expected("an integer", value)),
    }
}

/// An argument that may be left out or None.
pub fn given(value: Option<Value>) -> Option<Value> {
    value.filter(|value| !value.is_none())
}

pub fn int_or(value: Option<Value>, default: i64) -> Res<i64> {
    value.as_ref().map_or(Ok(default), as_int)
}

pub fn flag(value: Option<Value>) -> bool {
    value.is_some_and(|value| value.is_true())
}

pub fn iter(value: &Value) -> Res<Iter> {
    let items: Iter = match view(value) {
        PyValue::Undefined => Box::new(std::iter::empty()),
        PyValue::Str(text) => {
            limits::items(text.len())?;
            Box::new(text.chars().collect::<Vec<_>>().into_iter().map(|c| Ok(c.into())))
        }
        _ => as_object(value)
            .and_then(Py::iter)
            .ok_or_else(|| expected("something to loop over", value))?,
    };
    Ok(Box::new(items.map(|item| limits::step().and(item))))
}

pub fn collect(value: &Value) -> Res<Vec<Value>> {
    match sequence::items(value) {
        Some(items) => limits::items(items.len()).map(|()| items),
        None => iter(value)?.collect(),
    }
}

pub fn len(value: &Value) -> Res<usize> {
    match view(value) {
        PyValue::Undefined => Ok(0),
        PyValue::Str(text) => Ok(text.chars().count()),
        _ => as_object(value)
            .and_then(Py::size)
            .ok_or_else(|| expected("something with a length", value)),
    }
}
