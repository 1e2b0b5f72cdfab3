//! Follows an output column back to the tables that it comes from.

use std::collections::HashSet;

use super::InputColumn;
use super::plan::{OperatorKind, OutputShape, QueryPlan};
use super::term::{Cause, ColumnRef, Slot, Term};
use super::time_functions::operation;
use super::uses::NodeId;

/// The column of a union's branch that fills a column of the union.
pub fn branch_slot(
    plan: &QueryPlan,
    first: &OutputShape,
    branch: &OutputShape,
    by_name: bool,
    slot: &Slot,
) -> Option<Slot> {
    let have_order = first.has_known_order() && branch.has_known_order();
    match slot {
        _ if std::ptr::eq(first, branch) => Some(slot.clone()),
        Slot::At(at) if !by_name && have_order => {
            (*at < branch.fields.len()).then_some(Slot::At(*at))
        }
        _ if by_name || plan.is_forecast => branch.slot(first.name(slot)?),
        _ => None,
    }
}

/// For each branch of a set operation, its column that fills `slot`.
pub fn branch_slots(plan: &QueryPlan, id: NodeId, slot: &Slot) -> Vec<(NodeId, Option<Slot>)> {
    let OperatorKind::SetOperation { branches, by_name, .. } = &plan.nodes[id].kind else {
        return Vec::new();
    };
    let first = &plan.nodes[branches[0]].shape;
    let in_branch = |branch: &NodeId| {
        let shape = &plan.nodes[*branch].shape;
        let is_absent = matches!(slot, Slot::Named(_)) && !shape.is_open;
        let slot = branch_slot(plan, first, shape, *by_name, slot);
        (*branch, slot.filter(|slot| !(is_absent && matches!(slot, Slot::Named(_)))))
    };
    branches.iter().map(in_branch).collect()
}

/// What may lie between an output column and its source.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Through {
    /// Nothing but `max`.
    Copies,
    /// Casts, truncations, `coalesce`, `min` and `max`.
    Times,
}

/// The table columns that a column of a node comes from. Empty if any of its origins is unknown.
pub fn sources(plan: &QueryPlan, id: NodeId, slot: &Slot, through: Through) -> Vec<InputColumn> {
    let mut found: Vec<InputColumn> = Vec::new();
    for (id, slot) in ancestors(plan, id, slot, through).unwrap_or_default() {
        let node = &plan.nodes[id];
        if let (OperatorKind::Table(Some(table)), Some(name)) = (&node.kind, node.shape.name(&slot))
        {
            let column = InputColumn { table: table.clone(), column: name.text.to_string() };
            if !found.contains(&column) {
                found.push(column);
            }
        }
    }
    found
}

/// Every column on the way from this one to the tables, itself included.
pub fn ancestors(
    plan: &QueryPlan,
    id: NodeId,
    slot: &Slot,
    through: Through,
) -> Option<Vec<(NodeId, Slot)>> {
    let mut all = vec![(id, slot.clone())];
    let mut seen: HashSet<(NodeId, Slot)> = HashSet::new();
    let mut next = 0;
    while let Some((id, slot)) = all.get(next).cloned() {
        next += 1;
        let parents: Vec<(NodeId, Slot)> = match &plan.nodes[id].kind {
            OperatorKind::Table(_) => Vec::new(),
            OperatorKind::Limit { inner, .. } => vec![(*inner, slot)],
            OperatorKind::SetOperation { .. } => {
                let slots = branch_slots(plan, id, &slot).into_iter();
                slots.map(|(branch, slot)| Some((branch, slot?))).collect::<Option<_>>()?
            }
            OperatorKind::Select(select) => {
                let mut columns = Vec::new();
                origins(&select.term(&slot), through, plan, &mut columns)?;
                let parent = |column: ColumnRef| (select.sources[column.source].node, column.slot);
                columns.into_iter().map(parent).collect()
            }
            OperatorKind::Generated | OperatorKind::Opaque(_) => return None,
        };
        all.extend(parents.into_iter().filter(|parent| seen.insert(parent.clone())));
    }
    Some(all)
}

fn origins(
    term: &Term,
    through: Through,
    plan: &QueryPlan,
    found: &mut Vec<ColumnRef>,
) -> Option<()> {
    let inner = match (term, through) {
        (Term::Column(column), _) => {
            found.push(column.clone());
            return Some(());
        }
        (Term::Opaque(opaque), _) if opaque.cause == Cause::Max => &opaque.related[..],
        (_, Through::Copies) => return None,
        (Term::Opaque(opaque), _) if opaque.cause == Cause::Min => &opaque.related[..],
        _ if term.alternatives().len() > 1 => term.alternatives(),
        _ => std::slice::from_ref(operation(term, plan.adapter)?.1),
    };
    inner.iter().try_for_each(|inner| origins(inner, through, plan, found))
}

/// A column of the root as one expression, down to the first table that it comes from.
pub fn expression(plan: &QueryPlan, slot: &Slot) -> Term {
    let mut id = plan.root;
    let mut term = plan.nodes[id].shape.column(0, slot.clone());
    loop {
        let [column] = term.columns()[..] else { return term };
        let slot = column.slot.clone();
        let (next, value) = match &plan.nodes[id].kind {
            OperatorKind::Limit { inner: next, .. } => (*next, Term::Column(column.clone())),
            OperatorKind::SetOperation { branches, .. } => {
                (branches[0], plan.nodes[branches[0]].shape.column(0, slot))
            }
            OperatorKind::Select(select) => {
                let value = select.term(&slot).rewrite(plan.adapter, &|part| match part {
                    Term::Opaque(opaque) if matches!(opaque.cause, Cause::Min | Cause::Max) => {
                        opaque.related.first().cloned()
                    }
                    _ => None,
                });
                let source =
                    value.columns().first().map(|column| select.sources[column.source].node);
                match source {
                    Some(next) => (next, value),
                    None => return term.substitute(plan.adapter, |_| value.clone()),
                }
            }
            OperatorKind::Table(_) | OperatorKind::Generated | OperatorKind::Opaque(_) => {
                return term;
            }
        };
        (id, term) = (next, term.substitute(plan.adapter, |_| value.clone()));
    }
}
