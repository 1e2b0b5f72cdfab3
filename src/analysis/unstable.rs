//! What may come out otherwise each time that it is computed: chance, sequences, samples, ties,
//! and users' functions. Such a value is harmless only where exactly one chunk computes it.

use super::flow::{Flow, Reached};
use super::plan::{Distinct, OperatorKind, QueryPlan, Select};
use super::term::{Slot, Term};
use super::unique::UniqueKeys;
use super::uses::{Mark, MarkKind, Need, NodeId};
use super::{Obstacle, Question, Rule, functions};
use crate::sql::scan;

/// A mark, and the node that computes it.
pub type Unstable = (NodeId, Mark);

/// All that is unstable in the query's result. The clock is not, as it is pinned.
pub fn marks(plan: &QueryPlan, live: &Reached, unique: &UniqueKeys) -> Vec<Unstable> {
    let is_unstable = |(id, mark): &Unstable| match mark.kind {
        _ if plan.loosened == Some(Rule::Unstable) => false,
        MarkKind::Clock => false,
        MarkKind::Order | MarkKind::DistinctOn | MarkKind::Limit => {
            plan.nodes[*id].has_stored_rows && may_tie(plan, *id, *mark, unique)
        }
        MarkKind::Chance | MarkKind::UserFunction | MarkKind::HiddenClock | MarkKind::Sample => {
            true
        }
    };
    live.marks.iter().copied().filter(is_unstable).collect()
}

/// Whether the rows that are put in order may be equal in that order, and differ otherwise.
fn may_tie(plan: &QueryPlan, id: NodeId, mark: Mark, unique: &UniqueKeys) -> bool {
    let sorted = match &plan.nodes[id].kind {
        OperatorKind::Limit { inner, .. } => *inner,
        _ => id,
    };
    let OperatorKind::Select(select) = &plan.nodes[sorted].kind else { return true };
    let keys: Vec<Term> = match (mark.kind, &select.distinct) {
        (MarkKind::Order, _) => {
            let window = select.windows.iter().find(|window| window.token == mark.token);
            let Some(window) = window.filter(|window| window.is_understood) else { return true };
            [&window.partition[..], &window.order].concat()
        }
        (MarkKind::DistinctOn, Some(Distinct::On(keys))) => [&keys[..], &select.order].concat(),
        _ => select.order.clone(),
    };
    let is_key = |term: &Term| term.is_identified() && keys.contains(term);
    let shows_only_keys = select.stars.is_empty()
        && select.terms.iter().all(|term| is_key(term) || matches!(term, Term::Constant(_)));
    let has_unique_order = !select.may_multiply
        && unique.before_windows(plan, select).iter().any(|key| key.iter().all(is_key));
    !(has_unique_order || (mark.kind != MarkKind::Order && shows_only_keys))
}

/// Why chunks that each compute the whole query, and keep some of its times, may not add up.
pub fn of_slices(
    plan: &QueryPlan,
    flow: &Flow,
    marks: &[Unstable],
    time: Option<&Slot>,
) -> Option<Obstacle> {
    if let Some(obstacle) = plan.obstacle.as_ref() {
        let sign = sign_of_chance(plan.text.sql);
        let reason =
            sign.map(|word| format!("{}, and `{word}` may differ each time", obstacle.reason));
        if let Some(reason) = reason {
            return Some(Obstacle::new("volatile", reason));
        }
    }
    let time = time.map(|slot| Need::Column(plan.root, slot.clone()));
    let decisive = flow.follow([Need::Rows(plan.root)].into_iter().chain(time)).marks;
    let last_steps = row_for_row(plan);
    let is_drawn_for_one_row = |unstable: &Unstable| {
        matches!(unstable.1.kind, MarkKind::Chance | MarkKind::UserFunction)
            && last_steps.contains(&unstable.0)
            && !decisive.contains(unstable)
    };
    marks.iter().find(|unstable| !is_drawn_for_one_row(unstable)).map(|one| describe(plan, *one))
}

/// The nodes of which each row becomes at most one row of the output, with no part in any other.
fn row_for_row(plan: &QueryPlan) -> Vec<NodeId> {
    let (mut found, mut next) = (Vec::new(), Some(plan.root));
    while let Some(id) = next.filter(|id| plan.nodes[*id].references <= 1) {
        let OperatorKind::Select(select) = &plan.nodes[id].kind else { break };
        if !select.windows.is_empty() || select.may_multiply {
            break;
        }
        found.push(id);
        next = only_source(select);
    }
    found
}

fn only_source(select: &Select) -> Option<NodeId> {
    match &select.sources[..] {
        [only] => Some(only.node),
        _ => None,
    }
}

pub fn describe(plan: &QueryPlan, (id, mark): Unstable) -> Obstacle {
    let call = || plan.text.quote_call(mark.token);
    let (kind, reason) = match (mark.kind, &plan.nodes[id].kind) {
        (MarkKind::Clock | MarkKind::Chance, _) => {
            ("volatile", format!("`{}` differs each time", call()))
        }
        (MarkKind::UserFunction, _) => {
            ("volatile", format!("`{}` is not known to be stable", call()))
        }
        (MarkKind::HiddenClock, _) => ("volatile", format!("`{}` reads the clock", call())),
        (MarkKind::Order, _) => ("ties", format!("`{}` may differ each time, on a tie", call())),
        (MarkKind::DistinctOn, _) => {
            let quote = plan.text.quote_call_from(mark.token + 1, mark.token + 2);
            ("ties", format!("`{quote}` may pick another row on a tie"))
        }
        (MarkKind::Limit, OperatorKind::Limit { obstacle, .. }) => {
            ("limit", format!("{}, and may pick others each time", obstacle.reason))
        }
        (MarkKind::Limit | MarkKind::Sample, _) => {
            ("sample", "it reads a random sample of a table".into())
        }
    };
    Obstacle::new(kind, reason)
}

/// SQL that was not parsed is unstable if any word of it may be.
pub fn of_unparsed(question: &Question) -> Option<Obstacle> {
    let adapter = super::adapter::Adapter::named(question.adapter);
    let is_users = |word: &str, next: &str| {
        let Some(facts) = question.facts.filter(|_| next == "(") else { return false };
        let called = facts.function(word, adapter).map(|function| facts.with_callees(function));
        called.is_some_and(|called| called.iter().any(|one| !one.is_stable || one.reads_clock()))
    };
    let word = sign_of_chance(question.sql).or_else(|| first_word(question.sql, is_users))?;
    let reason = format!("its SQL was not parsed, and `{word}` may give other rows each time");
    Some(Obstacle::new("volatile", reason))
}

/// A word that draws rows or values by chance, or picks among rows whose order may have ties.
pub fn sign_of_chance(sql: &str) -> Option<String> {
    if !scan::is_readable(sql) {
        return Some("a quote that is never closed".into());
    }
    first_word(sql, |word, next| match word {
        "tablesample" | "limit" | "fetch" | "nextval" | "rownum" | "positional" => true,
        "distinct" => next == "on",
        "using" => next == "sample",
        "rows" => next == "between" || next == "unbounded" || next.parse::<u32>().is_ok(),
        "sample" => next == "(" || crate::words::is_listed("bernoulli system row block", next),
        _ => {
            let lists = [functions::is_random, functions::keeps_order, functions::picks_any_row];
            next == "(" && (functions::reads_other_rows(word) || lists.iter().any(|has| has(word)))
        }
    })
}

/// The first word for which `is_it` holds, given that word and the next token in lower case.
fn first_word(sql: &str, is_it: impl Fn(&str, &str) -> bool) -> Option<String> {
    let word =
        |token: scan::Token| token.name().unwrap_or_else(|| token.text.into()).to_lowercase();
    let words: Vec<String> = scan::code(sql).map(word).collect();
    let next = |at: usize| words.get(at + 1).map_or("", String::as_str);
    let at = (0..words.len()).find(|at| is_it(&words[*at], next(*at)))?;
    Some(match words[at].as_str() {
        first @ ("distinct" | "using") => format!("{first} {}", next(at)),
        word => word.into(),
    })
}
