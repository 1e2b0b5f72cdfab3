//! Jinja2's global functions.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use crate::render::python::{
    Args, Dict, Py, Res, Value, function, invalid, lazy, module, none, object, unsupported,
};

pub fn get(name: &str) -> Option<Value> {
    let dict = |args| {
        let dict = Dict::default();
        dict.update(args).map(|()| dict)
    };
    Some(match name {
        "range" => function(lazy::range),
        "dict" => function(move |args| dict(args).map(object)),
        "namespace" => function(move |args| dict(args).map(Namespace).map(object)),
        "joiner" => function(|args| {
            let ([separator], was_called) = (args.optional(["sep"])?, AtomicBool::new(false));
            let separator = separator.unwrap_or(", ".into());
            Ok(function(move |args| {
                args.give(if was_called.swap(true, Relaxed) {
                    separator.clone()
                } else {
                    "".into()
                })
            }))
        }),
        "cycler" => function(|args| match args.positional.is_empty() {
            true => Err(invalid("there is nothing to cycle through")),
            false => Ok(object(Cycler(args.positional, AtomicUsize::new(0)))),
        }),
        "lipsum" => function(|_| Err(unsupported("`lipsum`"))),
        "self" => module("self", |_| None),
        _ => return None,
    })
}

pub struct Namespace(Dict);

impl Namespace {
    pub fn set(&self, name: &str, value: Value) -> Res<()> {
        self.0.insert(name.into(), value)
    }
}

impl Py for Namespace {
    fn kind(&self) -> &'static str {
        "namespace"
    }

    fn attr(&self, name: &str) -> Res<Option<Value>> {
        // The sandbox hides an attribute that starts with `_`.
        if name.starts_with('_') { Err(self.lacks(name)) } else { self.0.get(&name.into()) }
    }

    fn repr(&self) -> Res<String> {
        Ok(format!("<Namespace {}>", self.0.repr()?))
    }
}

struct Cycler(Vec<Value>, AtomicUsize);

impl Py for Cycler {
    fn kind(&self) -> &'static str {
        "cycler"
    }

    fn methods(&self) -> &'static str {
        "next reset"
    }

    fn invoke(&self, name: &str, args: Args) -> Res {
        if name == "reset" {
            self.1.store(0, Relaxed);
            return args.give(none());
        }
        args.give(self.0[self.1.fetch_add(1, Relaxed) % self.0.len()].clone())
    }

    fn attr(&self, name: &str) -> Res<Option<Value>> {
        let current = &self.0[self.1.load(Relaxed) % self.0.len()];
        if name == "current" { Ok(Some(current.clone())) } else { Err(self.lacks(name)) }
    }
}
