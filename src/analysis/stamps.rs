//! Finds the columns that are only a stamp: each value is NULL or one expression of the clock.

use std::cell::RefCell;
use std::collections::HashMap;

use super::class::Class;
use super::lineage::branch_slots;
use super::plan::{OperatorKind, QueryPlan, Select};
use super::term::{Cause, Slot, Term};
use super::time_functions::operation;
use super::uses::NodeId;

/// Longer SQL than this is not followed, so that it cannot grow without end.
const MAX_LENGTH: usize = 2000;

#[derive(Clone, PartialEq)]
enum Value {
    Null,
    Stamp(String),
    Other,
}

pub struct Stamps<'p> {
    plan: &'p QueryPlan<'p>,
    known: RefCell<HashMap<(NodeId, Slot), Value>>,
}

impl<'p> Stamps<'p> {
    pub fn new(plan: &'p QueryPlan<'p>) -> Self {
        Stamps { plan, known: RefCell::default() }
    }

    /// SQL for the value of a column that is a stamp.
    pub fn of(&self, id: NodeId, slot: &Slot) -> Option<String> {
        if self.plan.clock_constants.is_empty() {
            return None;
        }
        match self.value(id, slot) {
            Value::Stamp(sql) => Some(sql),
            Value::Null | Value::Other => None,
        }
    }

    fn value(&self, id: NodeId, slot: &Slot) -> Value {
        let key = (id, slot.clone());
        if let Some(known) = self.known.borrow().get(&key) {
            return known.clone();
        }
        let value = match (&self.plan.nodes[id].kind, slot) {
            (OperatorKind::Select(select), Slot::At(at)) => {
                self.item(select, *at).unwrap_or(Value::Other)
            }
            (OperatorKind::Limit { inner, .. }, _) => self.value(*inner, slot),
            (OperatorKind::SetOperation { .. }, _) => {
                let branches = branch_slots(self.plan, id, slot).into_iter();
                let values = branches.map(|(branch, slot)| {
                    slot.map_or(Value::Other, |slot| self.value(branch, &slot))
                });
                values.fold(Value::Null, |one, other| match (one, other) {
                    (Value::Null, value) | (value, Value::Null) => value,
                    (one, other) if one == other => one,
                    _ => Value::Other,
                })
            }
            _ => Value::Other,
        };
        self.known.borrow_mut().insert(key, value.clone());
        value
    }

    fn item(&self, select: &Select, at: usize) -> Option<Value> {
        let (item, term) = (select.items.get(at)?, select.terms.get(at)?);
        if select.obstacle.is_some() {
            return None;
        }
        if item.is_clock {
            let constant = self.plan.clock_constants.get(&item.uses.marks.first()?.token)?;
            return Some(Value::Stamp(constant.clone()));
        }
        match term {
            _ if term.class() == Class::Null && term.columns().is_empty() => Some(Value::Null),
            // A stamp that is worked on with the clock again is no longer one expression.
            _ if !item.uses.marks.is_empty() => None,
            _ => self.term(select, term).map(Value::Stamp),
        }
    }

    /// Only what keeps a NULL and makes no other is followed.
    fn term(&self, select: &Select, term: &Term) -> Option<String> {
        match term {
            Term::Column(column) => self.of(select.sources[column.source].node, &column.slot),
            Term::Opaque(extreme) if matches!(extreme.cause, Cause::Min | Cause::Max) => {
                self.term(select, extreme.related.first()?)
            }
            _ => {
                self.term(select, operation(term, self.plan.adapter)?.1)?;
                let stamp = |column: &_| self.term(select, &Term::Column(Clone::clone(column)));
                let sql = term.sql(&|column| Some(format!("({})", stamp(column)?)))?;
                (term.columns().len() == 1 && sql.len() < MAX_LENGTH).then_some(sql)
            }
        }
    }
}
