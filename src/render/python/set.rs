//! Sets.

use super::Dict;
use super::sequence::{each, reprs};
use super::{Args, Iter, Py, Res, Value, cast, collect, none, object, ops, unsupported};

pub struct Set(Dict);

pub fn set(items: Vec<Value>) -> Res {
    let members = Dict::default();
    items.into_iter().try_for_each(|item| members.insert(item, none()))?;
    Ok(object(Set(members)))
}

/// The items of `value`, for a use in which their order does not matter.
pub fn in_any_order(value: &Value) -> Res<Vec<Value>> {
    cast::<Set>(value).map_or_else(|| collect(value), |set| Ok(set.members()))
}

impl Set {
    fn members(&self) -> Vec<Value> {
        self.0.pairs().into_iter().map(|(member, _)| member).collect()
    }

    /// Python orders a set by hashes, which for strings change from run to run.
    fn in_order(&self) -> Res<Vec<Value>> {
        Some(self.members())
            .filter(|members| members.len() < 2)
            .ok_or_else(|| unsupported("the order of a set"))
    }

    /// Its members that are in `other`, and those that are not.
    fn split(&self, other: &Value) -> Res<(Vec<Value>, Vec<Value>)> {
        let other = set(in_any_order(other)?)?;
        Ok(self
            .members()
            .into_iter()
            .partition(|member| ops::contains(&other, member).unwrap_or(false)))
    }
}

impl Py for Set {
    fn kind(&self) -> &'static str {
        "set"
    }

    fn methods(&self) -> &'static str {
        "add union intersection difference issubset isdisjoint"
    }

    fn invoke(&self, name: &str, args: Args) -> Res {
        let [other] = args.exactly([""])?;
        match name {
            "add" => self.0.insert(other, none()).map(|()| none()),
            "union" => set([self.members(), in_any_order(&other)?].concat()),
            "intersection" => set(self.split(&other)?.0),
            "difference" => set(self.split(&other)?.1),
            "issubset" => Ok(self.split(&other)?.1.is_empty().into()),
            _ => Ok(self.split(&other)?.0.is_empty().into()),
        }
    }

    fn iter(&self) -> Option<Iter> {
        self.in_order()
            .map_or_else(|fault| Some(Box::new(std::iter::once(Err(fault))) as Iter), each)
    }

    fn size(&self) -> Option<usize> {
        self.0.size()
    }

    fn contains(&self, item: &Value) -> Res<Option<bool>> {
        self.0.contains(item)
    }

    fn equals(&self, other: &Value) -> Res<bool> {
        let theirs =
            cast::<Set>(other).ok_or_else(|| unsupported("comparing a set with another type"))?;
        Ok(theirs.size() == self.size() && self.split(other)?.1.is_empty())
    }

    fn operate(&self, operator: &str, other: &Value) -> Res<Option<Value>> {
        (operator == "-" && cast::<Set>(other).is_some())
            .then(|| set(self.split(other)?.1))
            .transpose()
    }

    fn repr(&self) -> Res<String> {
        Ok(if self.is_true() {
            format!("{{{}}}", reprs(&self.in_order()?)?)
        } else {
            "set()".into()
        })
    }
}
