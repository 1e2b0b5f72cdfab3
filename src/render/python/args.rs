//! The arguments of a call, and binding them to parameters.

use super::{Res, Value, invalid};

#[derive(Clone, Default)]
pub struct Args {
    pub positional: Vec<Value>,
    pub named: Vec<(String, Value)>,
}

impl Args {
    pub fn of(positional: impl IntoIterator<Item = Value>) -> Self {
        Args { positional: positional.into_iter().collect(), named: Vec::new() }
    }

    pub fn take(&mut self, name: &str) -> Option<Value> {
        let at = self.named.iter().position(|(key, _)| key == name)?;
        Some(self.named.remove(at).1)
    }

    /// Binds every argument, by position or by name.
    pub fn bind<const R: usize, const O: usize>(
        mut self,
        required: [&str; R],
        optional: [&str; O],
    ) -> Res<([Value; R], [Option<Value>; O])> {
        let mut positional = std::mem::take(&mut self.positional).into_iter();
        let mut next = |name: &str| positional.next().or_else(|| self.take(name));
        let (found, options) = (required.map(&mut next), optional.map(&mut next));
        if positional.next().is_some() {
            return Err(invalid(format!("too many arguments: the call takes {}", R + O)));
        }
        if let Some((name, _)) = self.named.first() {
            return Err(invalid(format!("unexpected argument `{name}`")));
        }
        match found.iter().position(Option::is_none) {
            Some(at) => Err(invalid(format!("the argument `{}` is missing", required[at]))),
            None => Ok((found.map(Option::unwrap_or_default), options)),
        }
    }

    pub fn exactly<const N: usize>(self, names: [&str; N]) -> Res<[Value; N]> {
        Ok(self.bind(names, [])?.0)
    }

    pub fn optional<const N: usize>(self, names: [&str; N]) -> Res<[Option<Value>; N]> {
        Ok(self.bind([], names)?.1)
    }

    /// For a call that takes no arguments.
    pub fn give(self, result: impl Into<Value>) -> Res {
        self.exactly([]).map(|[]| result.into())
    }
}
