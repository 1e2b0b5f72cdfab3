//! Finding an output column by its name, and the words in a column's name.

use super::Question;
use super::plan::QueryPlan;
use super::term::Slot;
use crate::sql::scan;

/// The names in some SQL, in lower case, without those of functions, types and units.
pub fn words(sql: &str) -> Vec<String> {
    let tokens: Vec<scan::Token> = scan::code(sql).collect();
    let is_name = |at: usize| {
        let is_called = tokens
            .get(at + 1)
            .is_some_and(|next| next.text == "(" || next.kind == scan::TokenKind::String);
        let is_type = at > 0
            && (tokens[at - 1].text == ":"
                || tokens[at - 1].is_word("as")
                || tokens[at - 1].kind == scan::TokenKind::String);
        !is_called && !is_type
    };
    (0..tokens.len())
        .filter(|at| is_name(*at))
        .filter_map(|at| Some(tokens[at].name()?.to_lowercase()))
        .collect()
}

/// The root's column that has this name in the output.
pub fn output_slot(plan: &QueryPlan, question: &Question, name: &str) -> Option<Slot> {
    let shape = &plan.nodes[plan.root].shape;
    let name = name.trim_matches(['"', '`']);
    let Some(output) = question.output else {
        let is_it =
            |field: &super::plan::Field| field.name.as_ref().is_some_and(|known| known.is(name));
        let known =
            shape.fields.iter().find(|field| is_it(field)).and_then(|field| field.name.clone());
        return shape.slot(&known.unwrap_or_else(|| plan.adapter.typed_name(name)));
    };
    let at = output.iter().position(|column| column.name == name);
    let at =
        at.or_else(|| output.iter().position(|column| column.name.eq_ignore_ascii_case(name)))?;
    let is_in_place = shape.has_known_order() && shape.fields.len() == output.len();
    match shape.fields.get(at) {
        Some(field) if is_in_place && field.name.as_ref().is_none_or(|known| known.is(name)) => {
            Some(Slot::At(at))
        }
        _ => shape.slot(&plan.adapter.catalog_name(&output[at].name)),
    }
}

/// A column of the root, as the warehouse spells it if that is known.
pub fn output_name(plan: &QueryPlan, question: &Question, slot: &Slot) -> Option<String> {
    let name = plan.nodes[plan.root].shape.name(slot)?;
    match question.output {
        Some(output) => {
            let found =
                output.iter().find(|column| plan.adapter.catalog_name(&column.name) == *name);
            found.map(|column| column.name.clone())
        }
        None => Some(name.text.to_string()),
    }
}
