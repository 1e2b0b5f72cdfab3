//! Ranges and generators, whose items are made as they are needed.

use super::sequence::position;
use super::{Args, Iter, Py, Res, Value, as_int, int_or, invalid, object, unsupported};
use crate::render::limits;
use std::sync::{Arc, Mutex};

struct Range {
    start: i64,
    stop: i64,
    step: i64,
    count: usize,
}

pub fn range(args: Args) -> Res {
    /// The limit of Jinja's sandbox.
    const LONGEST: i128 = 100_000;
    let ([first], [second, step]) = args.bind([""], ["", ""])?;
    let (start, stop) = match second {
        Some(stop) => (as_int(&first)?, as_int(&stop)?),
        None => (0, as_int(&first)?),
    };
    let step = int_or(step, 1)?;
    let span = i128::from(stop) - i128::from(start) + i128::from(step) - i128::from(step.signum());
    match span.checked_div(step.into()) {
        None => Err(invalid("a range's step cannot be zero")),
        Some(count) if count > LONGEST => Err(invalid("dbt allows no range of over 100,000 items")),
        Some(count) => Ok(object(Range { start, stop, step, count: count.max(0) as usize })),
    }
}

impl Py for Range {
    fn kind(&self) -> &'static str {
        "range"
    }

    fn item(&self, key: &Value) -> Res<Option<Value>> {
        let nth = |at| i128::from(self.start) + at as i128 * i128::from(self.step);
        Ok(position(key, self.count).map(|at| nth(at).into()))
    }

    fn iter(&self) -> Option<Iter> {
        let step = self.step;
        let numbers = std::iter::successors(Some(self.start), move |at| at.checked_add(step));
        Some(Box::new(numbers.take(self.count).map(|number| Ok(number.into()))))
    }

    fn size(&self) -> Option<usize> {
        Some(self.count)
    }

    fn repr(&self) -> Res<String> {
        let step = if self.step == 1 { String::new() } else { format!(", {}", self.step) };
        Ok(format!("range({}, {}{step})", self.start, self.stop))
    }
}

/// Lazy, good for one pass, and true even when empty.
struct Generator(Arc<Mutex<Iter>>);

pub fn generator(items: impl Iterator<Item = Res> + Send + 'static) -> Value {
    object(Generator(Arc::new(Mutex::new(Box::new(items)))))
}

impl Py for Generator {
    fn kind(&self) -> &'static str {
        "generator"
    }

    fn iter(&self) -> Option<Iter> {
        let items = self.0.clone();
        Some(Box::new(std::iter::from_fn(move || {
            let Ok(mut items) = items.try_lock() else {
                return Some(Err(unsupported("a generator that reads itself")));
            };
            limits::deeper(|| items.next().transpose()).transpose()
        })))
    }
}
