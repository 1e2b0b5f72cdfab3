//! The names of a query's columns, if its text and its tables' columns leave no doubt about them.

use std::collections::{HashMap, HashSet};

use super::plan::{OperatorKind, QueryPlan};
use super::{Question, TableName, TypedName, build, inputs, on_big_stack};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct OutputName {
    pub text: String,
    /// The engine does not fold its case.
    pub is_quoted: bool,
}

/// `columns_of` gives the names of a table's columns, if they are known.
pub fn output_names(
    sql: &str,
    adapter: &str,
    columns_of: &dyn Fn(&TableName) -> Option<Vec<String>>,
) -> Option<Vec<OutputName>> {
    let untyped = |name| TypedName { name, data_type: String::new() };
    let described = inputs(sql, adapter).into_iter().filter_map(|table| {
        let columns = columns_of(&table)?.into_iter().map(untyped).collect();
        Some((table, columns))
    });
    let tables: HashMap<TableName, Vec<TypedName>> = described.collect();
    let question = Question { sql, adapter, tables: Some(&tables), ..Question::default() };
    on_big_stack(|| of_plan(&build::build(&question, None).ok()?))?
}

fn of_plan(plan: &QueryPlan) -> Option<Vec<OutputName>> {
    let shape = &plan.nodes[plan.root].shape;
    if !shape.has_known_order() || shape.fields.is_empty() || !has_understood_columns(plan) {
        return None;
    }
    // Engines rename a repeated name, or refuse it.
    let mut seen = HashSet::new();
    let names = shape.fields.iter().map(|field| {
        let name = field.name.as_ref().filter(|name| name.has_sure_case)?;
        seen.insert(name.text.to_lowercase())
            .then(|| OutputName { text: name.text.to_string(), is_quoted: name.is_quoted() })
    });
    names.collect()
}

/// Syntax that is not understood, such as `lateral view`, may add columns to those of a `*`.
fn has_understood_columns(plan: &QueryPlan) -> bool {
    let mut is_understood: Vec<bool> = Vec::with_capacity(plan.nodes.len());
    for node in &plan.nodes {
        let inputs_are = node.inputs().into_iter().all(|input| is_understood[input]);
        is_understood.push(match &node.kind {
            OperatorKind::Select(select) if select.items.iter().any(|item| item.is_from_star) => {
                select.obstacle.is_none() && inputs_are
            }
            OperatorKind::Select(_) => true,
            _ => inputs_are,
        });
    }
    is_understood[plan.root] && plan.obstacle.is_none()
}
