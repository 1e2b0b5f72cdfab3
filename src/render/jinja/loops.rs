//! A running `for` loop, which is also its `loop` variable.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard};

use crate::render::python::{
    Args, Iter, Py, Res, Value, as_object, cast, expected, invalid, iter, object, ops, tuple,
    unsupported,
};

pub struct Loop {
    state: Mutex<LoopState>,
    condition: Option<Value>,
    /// For a recursive loop: a function that runs the loop that it is given.
    body: Option<Value>,
    depth: usize,
}

/// Items are drawn, and their condition tested, no sooner than Jinja2 would: the body may change both.
struct LoopState {
    source: Iter,
    /// The collection, if it can be asked for its length.
    sized: Option<Value>,
    length: Option<usize>,
    ahead: VecDeque<Value>,
    turns: usize,
    previous: Value,
    current: Value,
    last_change: Option<Value>,
    finished_a_turn: bool,
}

impl Loop {
    pub fn over(items: &Value, condition: Option<Value>) -> Res<Loop> {
        let is_sized = condition.is_none() && as_object(items).and_then(Py::size).is_some();
        let mut source = iter(items)?;
        if let Some(condition) = condition.clone() {
            let keep = move |item: Value| {
                Ok(ops::call(&condition, Args::of([item.clone()]))?.is_true().then_some(item))
            };
            source = Box::new(source.filter_map(move |item| item.and_then(&keep).transpose()));
        }
        let state = Mutex::new(LoopState {
            source,
            sized: is_sized.then(|| items.clone()),
            length: None,
            ahead: VecDeque::new(),
            turns: 0,
            previous: Value::UNDEFINED,
            current: Value::UNDEFINED,
            last_change: None,
            finished_a_turn: false,
        });
        Ok(Loop { state, condition, body: None, depth: 1 })
    }

    /// Runs a recursive loop, and gives its text.
    pub fn recurse(items: &Value, condition: Option<Value>, body: &Value, depth: usize) -> Res {
        let level = Loop { body: Some(body.clone()), depth, ..Loop::over(items, condition)? };
        ops::call(body, Args::of([object(level)]))
    }

    pub fn of(value: &Value) -> Res<&Loop> {
        cast(value).ok_or_else(|| expected("a loop", value))
    }

    fn state(&self) -> Res<MutexGuard<'_, LoopState>> {
        self.state.try_lock().map_err(|_| unsupported("a loop whose condition reads the loop"))
    }

    pub fn advance(&self) -> Res<bool> {
        let mut state = self.state()?;
        state.peek()?;
        let Some(next) = state.ahead.pop_front() else { return Ok(false) };
        state.previous = std::mem::replace(&mut state.current, next);
        state.turns += 1;
        Ok(true)
    }

    pub fn current(&self) -> Res {
        Ok(self.state()?.current.clone())
    }

    pub fn finish_turn(&self) -> Res<()> {
        self.state()?.finished_a_turn = true;
        Ok(())
    }

    pub fn finished_a_turn(&self) -> Res<bool> {
        Ok(self.state()?.finished_a_turn)
    }
}

impl LoopState {
    fn peek(&mut self) -> Res<Option<Value>> {
        if self.ahead.is_empty() {
            self.ahead.extend(self.source.next().transpose()?);
        }
        Ok(self.ahead.front().cloned())
    }

    fn length(&mut self) -> Res<usize> {
        let known = self.length.or_else(|| as_object(self.sized.as_ref()?)?.size());
        if known.is_none() {
            for item in &mut self.source {
                self.ahead.push_back(item?);
            }
        }
        Ok(*self.length.insert(known.unwrap_or(self.turns + self.ahead.len())))
    }
}

impl Py for Loop {
    fn kind(&self) -> &'static str {
        "loop"
    }

    fn methods(&self) -> &'static str {
        "cycle changed"
    }

    fn invoke(&self, name: &str, args: Args) -> Res {
        let (mut state, values) = (self.state()?, args.positional);
        if name == "cycle" {
            let at = (state.turns - 1).checked_rem(values.len());
            return at
                .map(|at| values[at].clone())
                .ok_or_else(|| invalid("there is nothing to cycle through"));
        }
        let values = tuple(values);
        let last = state.last_change.replace(values.clone());
        Ok(last.map_or(Ok(true), |last| ops::compare("!=", &last, &values))?.into())
    }

    fn call(&self, args: Args) -> Res {
        let body =
            self.body.as_ref().ok_or_else(|| invalid("the loop is not marked `recursive`"))?;
        Loop::recurse(&args.exactly(["iterable"])?[0], self.condition.clone(), body, self.depth + 1)
    }

    fn attr(&self, name: &str) -> Res<Option<Value>> {
        let mut state = self.state()?;
        let turn = state.turns as i64;
        Ok(Some(match name {
            "index" => turn.into(),
            "index0" => (turn - 1).into(),
            "first" => (turn == 1).into(),
            "last" => state.peek()?.is_none().into(),
            "length" => state.length()?.into(),
            "revindex" => (state.length()? as i64 - turn + 1).into(),
            "revindex0" => (state.length()? as i64 - turn).into(),
            "previtem" => state.previous.clone(),
            "nextitem" => state.peek()?.unwrap_or_default(),
            "depth" => self.depth.into(),
            "depth0" => (self.depth - 1).into(),
            _ if name.starts_with('_') => return Err(self.lacks(name)),
            _ => return Ok(None),
        }))
    }
}
