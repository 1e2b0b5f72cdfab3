//! Follows what has changed in a query's inputs to its output.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

use super::flow::Flow;
use super::plan::{OperatorKind, QueryPlan, Select};
use super::term::Slot;
use super::uses::{Need, NodeId};
use super::{Question, TableName, TypedName};
use crate::sql::Relation;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ColumnChange {
    Added,
    Removed,
    /// It may have other values, or another type.
    Redefined,
}

/// By their names in lower case.
pub type ChangedColumns = BTreeMap<String, ColumnChange>;

/// How a table or a query's result differs from what it was.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    /// It has the same rows, and its other columns have the same values and order.
    Columns(ChangedColumns),
    /// It may have other rows, or what has changed is not known.
    Rows,
}

impl Change {
    pub const NOTHING: Change = Change::Columns(ChangedColumns::new());

    pub fn is_nothing(&self) -> bool {
        *self == Change::NOTHING
    }

    /// Both changes together.
    pub fn and(self, other: Change) -> Change {
        let (Change::Columns(mut all), Change::Columns(more)) = (self, other) else {
            return Change::Rows;
        };
        for (name, change) in more {
            let known = all.entry(name).or_insert(change);
            *known = match (*known, change) {
                (only, ColumnChange::Redefined) | (ColumnChange::Redefined, only) => only,
                (one, other) if one == other => one,
                _ => ColumnChange::Redefined,
            };
        }
        Change::Columns(all)
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Followed {
    /// Only a star adds or removes a column. One that the SQL spells out is redefined.
    pub change: Change,
    /// The removed columns that the SQL names. Where an input's columns are not known, the name may be another's.
    pub missing: BTreeSet<String>,
}

/// What the changes of `inputs` do to the result of `question.sql`.
///
/// `question.tables` may hold the inputs' columns from before the changes or from after them. A
/// changed input that the SQL does not name, as one that only its Jinja reads, changes all rows.
pub fn follow_changes(question: &Question, inputs: &[(Relation, Change)]) -> Followed {
    let unknown = Followed { change: Change::Rows, missing: BTreeSet::new() };
    if inputs.iter().all(|(_, change)| change.is_nothing()) {
        return Followed { change: Change::NOTHING, ..unknown };
    }
    let followed = super::on_big_stack(|| {
        let tables = with_changed_columns(question, inputs);
        let question = Question { tables: Some(&tables), output: None, ..*question };
        let plan = super::build::build(&question, None).ok()?;
        let follower = Follower::new(&plan, inputs);
        let change = follower.output(inputs).map_or(Change::Rows, Change::Columns);
        Some(Followed { change, missing: follower.missing() })
    });
    followed.flatten().unwrap_or(unknown)
}

/// The changed columns of the inputs that `table` may be.
fn columns_of(table: &TableName, inputs: &[(Relation, Change)]) -> ChangedColumns {
    let named = inputs.iter().filter(|(input, _)| table.may_be(input));
    match named.fold(Change::NOTHING, |all, (_, change)| all.and(change.clone())) {
        Change::Columns(columns) => columns,
        Change::Rows => ChangedColumns::new(),
    }
}

/// Each input with the columns that it had and those that it has, so that a name finds either.
fn with_changed_columns(
    question: &Question,
    inputs: &[(Relation, Change)],
) -> HashMap<TableName, Vec<TypedName>> {
    let adapter = super::adapter::Adapter::named(question.adapter);
    let mut tables = question.tables.cloned().unwrap_or_default();
    for (table, columns) in &mut tables {
        let is_listed =
            |name: &String| columns.iter().any(|column| column.name.to_lowercase() == *name);
        let mut unlisted = columns_of(table, inputs).into_keys().collect::<Vec<_>>();
        unlisted.retain(|name| !columns.is_empty() && !is_listed(name));
        columns.extend(unlisted.iter().map(|name| TypedName {
            name: adapter.typed_name(name).key.to_string(),
            data_type: String::new(),
        }));
    }
    tables
}

struct Follower<'p> {
    plan: &'p QueryPlan<'p>,
    flow: Flow<'p>,
    /// For each node, the changed columns of tables that it shows by stars alone.
    starred: Vec<Starred>,
}

#[derive(Clone, Default)]
struct Starred {
    listed: BTreeMap<usize, ColumnChange>,
    unlisted: ChangedColumns,
    /// A column that its shape does not list may be made of a changed one.
    hides_changes: bool,
}

impl Starred {
    fn is_changed(&self) -> bool {
        !self.listed.is_empty() || !self.unlisted.is_empty()
    }

    /// Whether its columns have other positions than they had.
    fn is_shifted(&self) -> bool {
        let mut changes = self.listed.values().chain(self.unlisted.values());
        changes.any(|change| *change != ColumnChange::Redefined)
    }
}

impl<'p> Follower<'p> {
    fn new(plan: &'p QueryPlan<'p>, inputs: &[(Relation, Change)]) -> Self {
        let mut follower = Follower { plan, flow: Flow::new(plan), starred: Vec::new() };
        for (id, node) in plan.nodes.iter().enumerate() {
            let starred = match &node.kind {
                OperatorKind::Table(Some(table)) => {
                    follower.of_table(id, columns_of(table, inputs))
                }
                OperatorKind::Select(select) => follower.of_select(select),
                OperatorKind::Limit { inner, .. } => follower.starred[*inner].clone(),
                _ => Starred {
                    hides_changes: node.shape.is_open && follower.is_reached(Need::Unlisted(id)),
                    ..Starred::default()
                },
            };
            follower.starred.push(starred);
        }
        follower
    }

    fn of_table(&self, id: NodeId, changed: ChangedColumns) -> Starred {
        let shape = &self.plan.nodes[id].shape;
        if shape.is_open {
            return Starred { unlisted: changed, ..Starred::default() };
        }
        let change = |at| Some((at, *changed.get(&self.name(id, &Slot::At(at))?)?));
        Starred {
            listed: (0..shape.fields.len()).filter_map(change).collect(),
            ..Starred::default()
        }
    }

    fn of_select(&self, select: &Select) -> Starred {
        let mut starred = Starred::default();
        for (at, item) in select.items.iter().enumerate().filter(|(_, item)| item.is_from_star) {
            if let [Need::Column(id, slot)] = &item.uses.needs[..] {
                starred.listed.extend(self.starred_change(*id, slot).map(|change| (at, change)));
            }
        }
        for star in &select.stars {
            let Some(source) = star.source.map(|at| &self.starred[select.sources[at].node]) else {
                let mut sources = select.sources.iter();
                starred.hides_changes |=
                    sources.any(|source| self.is_reached(Need::Columns(source.node)));
                continue;
            };
            let is_shown = |name: &String| {
                !star.hidden.iter().any(|hidden| hidden.text.to_lowercase() == *name)
            };
            for (name, change) in source.unlisted.iter().filter(|(name, _)| is_shown(name)) {
                starred.hides_changes |= starred.unlisted.insert(name.clone(), *change).is_some();
            }
            starred.hides_changes |= source.hides_changes;
        }
        starred
    }

    fn name(&self, id: NodeId, slot: &Slot) -> Option<String> {
        Some(self.plan.nodes[id].shape.name(slot)?.text.to_lowercase())
    }

    fn starred_change(&self, id: NodeId, slot: &Slot) -> Option<ColumnChange> {
        let starred = self.starred.get(id)?;
        match slot {
            Slot::At(at) => starred.listed.get(at).copied(),
            Slot::Named(name) => starred.unlisted.get(&name.text.to_lowercase()).copied(),
        }
    }

    /// Whether `need` depends on a changed column.
    fn is_reached(&self, need: Need) -> bool {
        self.flow.follow([need]).needs.iter().any(|need| match need {
            Need::Column(id, slot) => self.starred_change(*id, slot).is_some(),
            Need::Columns(id) => self.starred.get(*id).is_some_and(Starred::is_changed),
            Need::Unlisted(id) => self.starred.get(*id).is_some_and(|it| !it.unlisted.is_empty()),
            Need::Rows(_) => false,
        })
    }

    /// Whether a union, a list of aliases or a key such as `group by 2` counts columns that have moved.
    fn counts_shifted_columns(&self) -> bool {
        let counted = self.plan.required.iter().filter_map(|need| match need {
            Need::Columns(id) => Some(id),
            _ => None,
        });
        let branches = self.plan.nodes.iter().flat_map(|node| match &node.kind {
            OperatorKind::SetOperation { branches, .. } => &branches[..],
            _ => &[],
        });
        counted.chain(branches).any(|id| self.starred[*id].is_shifted())
    }

    /// None if the rows may change.
    fn output(&self, inputs: &[(Relation, Change)]) -> Option<ChangedColumns> {
        let (plan, root) = (self.plan, self.plan.root);
        let is_named = |input: &Relation| {
            (0..plan.nodes.len()).filter_map(|id| plan.table(id)).any(|table| table.may_be(input))
        };
        let is_followed = |(input, change): &(Relation, Change)| {
            change.is_nothing() || (*change != Change::Rows && is_named(input))
        };
        if plan.obstacle.is_some()
            || !inputs.iter().all(is_followed)
            || self.starred[root].hides_changes
            || self.counts_shifted_columns()
            || self.is_reached(Need::Rows(root))
        {
            return None;
        }
        let slots = (0..plan.nodes[root].shape.fields.len()).map(Slot::At);
        let names: Vec<Option<String>> = slots.clone().map(|slot| self.name(root, &slot)).collect();
        let namesakes = |name: &String| names.iter().flatten().filter(|it| *it == name).count();
        let mut changed = self.starred[root].unlisted.clone();
        if changed.keys().any(|name| namesakes(name) > 0) {
            return None;
        }
        for (slot, name) in slots.zip(&names) {
            let change = match self.starred_change(root, &slot) {
                Some(change) => change,
                None if self.is_reached(Need::Column(root, slot)) => ColumnChange::Redefined,
                None => continue,
            };
            changed.insert(name.clone().filter(|name| namesakes(name) == 1)?, change);
        }
        Some(changed)
    }

    fn missing(&self) -> BTreeSet<String> {
        let mut missing = BTreeSet::new();
        for (own, node) in self.plan.nodes.iter().enumerate() {
            let OperatorKind::Select(select) = &node.kind else { continue };
            let written = select.items.iter().filter(|item| !item.is_from_star);
            let needs = written.flat_map(|item| &item.uses.needs);
            for need in needs.chain(&node.uses.needs).chain(&select.compared) {
                if let Need::Column(id, slot) = need
                    && *id != own
                    && self.starred_change(*id, slot) == Some(ColumnChange::Removed)
                {
                    missing.extend(self.name(*id, slot));
                }
            }
        }
        missing
    }
}
