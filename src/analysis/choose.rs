//! Chooses the output column that is a model's time.

use std::collections::HashSet;

use super::Question;
use super::adapter::Adapter;
use super::chain::chain;
use super::class::Class;
use super::column_names::{output_slot, words};
use super::lineage::{self, Through};
use super::plan::QueryPlan;
use super::term::{Cause, Slot, Term};
use super::time_functions::{Operation, operation};
use crate::sql::time::TimeType;

/// Words that name the time at which a row was loaded or changed, and not that of its event.
const LOAD_WORDS: &[&str] = &[
    "load",
    "loaded",
    "insert",
    "inserted",
    "ingest",
    "ingested",
    "ingestion",
    "sync",
    "synced",
    "update",
    "updated",
    "modified",
    "etl",
    "dbt",
    "fivetran",
    "airbyte",
    "sdc",
    "extracted",
    "imported",
    "processed",
    "refreshed",
    "emitted",
    "partitiontime",
];

pub fn is_load_time(name: &str) -> bool {
    name.to_lowercase().split('_').any(|word| LOAD_WORDS.contains(&word))
}

pub struct TimeCandidate {
    pub name: String,
    pub slot: Option<Slot>,
    rank: Rank,
}

/// Less is better.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    /// The model's window limits something else.
    is_outside_window: bool,
    is_load_time: bool,
    evidence: Evidence,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Evidence {
    Hint,
    LaterRuns,
    NamedTime,
    Type,
    NameAlone,
    TextMonth,
}

/// The columns that may be the time, best first. Any of them will do if it can be cut.
pub fn candidates(question: &Question, plan: Option<&QueryPlan>) -> Vec<TimeCandidate> {
    let slot = |name: &str| output_slot(plan?, question, name);
    let spelled = |name: &str| {
        let typed = name.trim_matches(['"', '`']);
        let columns = || question.output.unwrap_or_default().iter().map(|column| &column.name);
        let same = columns().find(|known| *known == typed);
        same.or_else(|| columns().find(|known| known.eq_ignore_ascii_case(typed)))
            .map_or(typed, |name| name)
            .to_owned()
    };
    if let Some(declared) = question.time_column {
        let rank = Rank { is_outside_window: false, is_load_time: false, evidence: Evidence::Hint };
        return vec![TimeCandidate { name: spelled(declared), slot: slot(declared), rank }];
    }
    let hinted: HashSet<String> = question.time_hints.iter().flat_map(|hint| words(hint)).collect();
    let later = super::later_runs::new_names(question);
    let windowed = plan.map(super::drift::windowed_names).unwrap_or_default();
    let mut found: Vec<TimeCandidate> = Vec::new();
    for name in column_names(question, plan, [&hinted, &later, &windowed]) {
        let lower = name.to_lowercase();
        let slot = slot(&name);
        let traced = plan.zip(slot.as_ref());
        let declared =
            question.output.and_then(|output| output.iter().find(|column| column.name == name));
        let class = match (declared, traced) {
            (Some(column), _) => Class::of(&column.data_type, Adapter::named(question.adapter)),
            (None, Some((plan, slot))) => {
                plan.nodes[plan.root].shape.column(0, slot.clone()).class()
            }
            (None, None) => Class::Unknown,
        };
        if !matches!(
            class,
            Class::Date
                | Class::Timestamp
                | Class::Instant
                | Class::Integer
                | Class::Decimal(0)
                | Class::Text
                | Class::Unknown
        ) {
            continue;
        }
        let expression = traced.map(|(plan, slot)| (plan, lineage::expression(plan, slot)));
        let is_made_as_time =
            expression.as_ref().is_some_and(|(plan, term)| is_made_as_time(term, plan));
        let is_typed = class.time_type().is_some() || is_made_as_time;
        let is_named = is_time_name(&lower, class == Class::Unknown);
        let is_text_month = expression.as_ref().is_some_and(|(plan, term)| {
            let made_by = operation(term, plan.adapter);
            matches!(made_by, Some((Operation::Format { kind: TimeType::MonthText, .. }, _)))
        });
        if !(is_typed || is_named)
            || expression.is_some_and(|(_, term)| is_same_for_all_rows(&term))
        {
            continue;
        }
        let mut names = traced.map_or(Vec::new(), |(plan, slot)| lineage_names(plan, slot));
        names.push(lower.clone());
        let is_in = |set: &HashSet<String>| names.iter().any(|name| set.contains(name));
        let evidence = match () {
            _ if hinted.contains(&lower) => Evidence::Hint,
            // It is mostly a label beside a finer time.
            _ if is_text_month => Evidence::TextMonth,
            _ if is_in(&later) => Evidence::LaterRuns,
            _ if lower == "time" => Evidence::NamedTime,
            _ if is_typed => Evidence::Type,
            _ => Evidence::NameAlone,
        };
        let is_load_time = names.iter().any(|name| is_load_time(name));
        let is_outside_window = !is_in(&windowed) || is_load_time;
        found.push(TimeCandidate {
            name,
            slot,
            rank: Rank { is_outside_window, is_load_time, evidence },
        });
    }
    found.sort_by_key(|candidate| candidate.rank);
    let tier = |rank: Rank| (rank.is_outside_window, rank.is_load_time);
    let best = found.first().map(|best| tier(best.rank));
    found.retain(|candidate| Some(tier(candidate.rank)) == best);
    found
}

/// The output's columns. Where they are not all known, names from elsewhere may be among them.
fn column_names(
    question: &Question,
    plan: Option<&QueryPlan>,
    [hinted, later, windowed]: [&HashSet<String>; 3],
) -> Vec<String> {
    if let Some(output) = question.output {
        return output.iter().map(|column| column.name.clone()).collect();
    }
    let shape = plan.map(|plan| &plan.nodes[plan.root].shape);
    let fields = shape.iter().flat_map(|shape| &shape.fields);
    let mut names: Vec<String> =
        fields.filter_map(|field| Some(field.name.as_ref()?.text.to_string())).collect();
    if shape.is_none_or(|shape| shape.is_open) {
        let mut guesses: Vec<&String> = hinted.iter().collect();
        guesses.extend(
            later.iter().chain(windowed).filter(|name| plan.is_some() && is_time_name(name, false)),
        );
        guesses.retain(|guess| !names.iter().any(|name| name.eq_ignore_ascii_case(guess)));
        guesses.sort();
        guesses.dedup();
        names.extend(guesses.into_iter().cloned());
    }
    names
}

pub fn is_windowed(plan: &QueryPlan, slot: &Slot) -> bool {
    let windowed = super::drift::windowed_names(plan);
    lineage_names(plan, slot).iter().any(|name| windowed.contains(name))
}

fn lineage_names(plan: &QueryPlan, slot: &Slot) -> Vec<String> {
    let columns = lineage::ancestors(plan, plan.root, slot, Through::Times).unwrap_or_default();
    let name =
        |(id, slot): &(usize, Slot)| Some(plan.nodes[*id].shape.name(slot)?.text.to_lowercase());
    columns.iter().filter_map(name).collect()
}

/// Whether functions of time make the value, as `to_char(ts, 'YYYYMMDD')::int`.
fn is_made_as_time(term: &Term, plan: &QueryPlan) -> bool {
    use super::time_functions::Operation::{AddDays, Over1000, Times1000, ToInteger};
    match operation(term, plan.adapter) {
        Some((AddDays(_) | Over1000 | Times1000 | ToInteger, inner)) => {
            is_made_as_time(inner, plan) && chain(term, plan).is_some()
        }
        other => other.is_some(),
    }
}

/// A constant or the clock.
fn is_same_for_all_rows(term: &Term) -> bool {
    match term.first_opaque() {
        Some(opaque) => opaque.cause == Cause::Volatile,
        None => term.columns().is_empty(),
    }
}

/// `day` and `month` are times only if they are not numbers, so they count where types are unknown.
fn is_time_name(name: &str, is_untyped: bool) -> bool {
    let words: Vec<&str> = name.split('_').filter(|word| !word.is_empty()).collect();
    let (Some(first), Some(last)) = (words.first(), words.last()) else { return false };
    match *last {
        _ if *first == "current" => false,
        "date" | "timestamp" | "datetime" | "ts" | "dt" | "ymd" | "yyyymmdd" | "epoch" => true,
        "at" => words.len() > 1,
        "time" => is_untyped || words.len() == 1 || matches!(*first, "event" | "unix" | "block"),
        "key" | "id" | "ms" | "millis" | "utc" => {
            words.len() == 2 && matches!(*first, "date" | "ts" | "time" | "timestamp" | "epoch")
        }
        "day" | "hour" | "week" | "month" => is_untyped,
        _ => is_untyped && matches!(*first, "date" | "timestamp" | "datetime"),
    }
}
