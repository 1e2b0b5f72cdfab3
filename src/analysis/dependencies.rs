//! Column lineage: the input columns behind each output column, and behind the set of rows.

use indexmap::{IndexMap, IndexSet};

use super::column_names::output_slot;
use super::flow::{Flow, Reached};
use super::plan::{OperatorKind, QueryPlan};
use super::term::Slot;
use super::uses::{MarkKind, Need};
use super::{InputColumn, Question, TableName};

/// Once this many steps have been followed, the columns that are left have an unknown origin.
const MAX_STEPS: usize = 500_000;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Origin {
    /// It depends on no other input column. It may not depend on each of these.
    Columns(Vec<InputColumn>),
    #[default]
    Unknown,
}

#[derive(Debug, Clone, Default)]
pub struct Lineage {
    /// For each output column, what its value in a given row is made of.
    pub columns: Vec<(String, Origin)>,
    /// What decides which rows there are: filters, joins, groups and ranks.
    pub rows: Origin,
    /// The tables of which the result depends on only some columns.
    pub(super) read: IndexMap<TableName, Vec<String>>,
    /// The tables of which the SQL needs only some columns.
    pub(super) named: IndexMap<TableName, Vec<String>>,
}

impl Lineage {
    pub fn of_column(&self, name: &str) -> &Origin {
        let found = self.columns.iter().find(|(column, _)| column == name);
        found.map_or(&Origin::Unknown, |(_, origin)| origin)
    }
}

/// The lineage, and the output columns that are made from the clock or from chance. `live` and
/// `named` are what the result and the text need.
pub fn trace(
    plan: &QueryPlan,
    question: &Question,
    flow: &Flow,
    [live, named]: [&Reached; 2],
) -> (Lineage, Vec<String>) {
    if plan.obstacle.is_some() {
        return (Lineage::default(), Vec::new());
    }
    let (mut columns, mut unsteady, mut steps) = (Vec::new(), Vec::new(), 0);
    for (name, slot) in outputs(plan, question) {
        let Some(slot) = slot.filter(|_| steps < MAX_STEPS) else {
            columns.push((name, Origin::Unknown));
            continue;
        };
        let reached = flow.follow([Need::Column(plan.root, slot)]);
        steps += reached.needs.len();
        let mut kinds = reached.marks.iter().map(|(_, mark)| mark.kind);
        if kinds.any(|kind| matches!(kind, MarkKind::Clock | MarkKind::Chance)) {
            unsteady.push(name.clone());
        }
        columns.push((name, origin(plan, &reached)));
    }
    let lineage = Lineage {
        columns,
        rows: origin(plan, &flow.follow([Need::Rows(plan.root)])),
        read: partly_needed(plan, live),
        named: partly_needed(plan, named),
    };
    (lineage, unsteady)
}

/// The output's columns, as the warehouse spells them if it was asked.
pub fn outputs(plan: &QueryPlan, question: &Question) -> Vec<(String, Option<Slot>)> {
    if let Some(output) = question.output {
        let with_slot = |name: &String| (name.clone(), output_slot(plan, question, name));
        return output.iter().map(|column| with_slot(&column.name)).collect();
    }
    let fields = plan.nodes[plan.root].shape.fields.iter().enumerate();
    fields
        .filter_map(|(at, field)| Some((field.name.as_ref()?.text.to_string(), Some(Slot::At(at)))))
        .collect()
}

fn origin(plan: &QueryPlan, reached: &Reached) -> Origin {
    let mut columns = IndexSet::new();
    for need in &reached.needs {
        let (Need::Rows(id) | Need::Column(id, _) | Need::Columns(id) | Need::Unlisted(id)) = need;
        let node = &plan.nodes[*id];
        match (&node.kind, need) {
            (OperatorKind::Table(Some(table)), Need::Column(_, slot)) => {
                let Some(name) = node.shape.name(slot) else { return Origin::Unknown };
                columns.insert(InputColumn { table: table.clone(), column: name.text.to_string() });
            }
            (OperatorKind::Table(None), _) | (OperatorKind::Table(_), Need::Unlisted(_)) => {
                return Origin::Unknown;
            }
            (OperatorKind::Opaque(_), _) if node.reads_table && node.side_reads.is_empty() => {
                return Origin::Unknown;
            }
            _ => {}
        }
    }
    Origin::Columns(columns.into_iter().collect())
}

/// For each table whose columns are known and not all needed, the needed ones in their order.
fn partly_needed(plan: &QueryPlan, reached: &Reached) -> IndexMap<TableName, Vec<String>> {
    let mut reads: IndexMap<String, Vec<(usize, &TableName)>> = IndexMap::new();
    for (id, table) in (0..plan.nodes.len()).filter_map(|id| Some((id, plan.table(id)?))) {
        let name = table.parts.last().map(|name| name.to_lowercase());
        reads.entry(name.unwrap_or_default()).or_default().push((id, table));
    }
    let mut found = IndexMap::new();
    for namesakes in reads.values() {
        let tables: IndexSet<&TableName> = namesakes.iter().map(|(_, table)| *table).collect();
        for table in tables {
            let ids = namesakes.iter().filter(|(_, other)| other.may_equal(table));
            let ids: Vec<usize> = ids.map(|(id, _)| *id).collect();
            found.extend(needed_columns(plan, reached, &ids).map(|names| (table.clone(), names)));
        }
    }
    found
}

/// `ids` are the reads of one table.
fn needed_columns(plan: &QueryPlan, reached: &Reached, ids: &[usize]) -> Option<Vec<String>> {
    let fields = &plan.nodes[*ids.first()?].shape.fields;
    let is_alike = |id: &usize| {
        let shape = &plan.nodes[*id].shape;
        !shape.is_open && shape.fields.iter().map(|f| &f.name).eq(fields.iter().map(|f| &f.name))
    };
    let is_needed =
        |at: &usize| ids.iter().any(|id| reached.needs.contains(&Need::Column(*id, Slot::At(*at))));
    let names = (0..fields.len()).filter(is_needed);
    let names: Vec<String> =
        names.map(|at| Some(fields[at].name.as_ref()?.text.to_string())).collect::<Option<_>>()?;
    (ids.iter().all(is_alike) && names.len() < fields.len()).then_some(names)
}
