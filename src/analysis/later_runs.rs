//! Reads what a model's incremental runs add to its SQL. This needs no parse.

use std::collections::{HashMap, HashSet};

use super::column_names::{output_slot, words};
use super::lineage::{Through, sources};
use super::plan::QueryPlan;
use super::{HighWaterMark, Question};
use crate::sql::scan::{self, Token, TokenKind};

/// The names that later runs use more often than a full refresh does.
pub fn new_names(question: &Question) -> HashSet<String> {
    if question.later_sql.is_empty() {
        return HashSet::new();
    }
    let mut surplus: HashMap<String, isize> = HashMap::new();
    for word in question.later_sql.iter().flat_map(|sql| words(sql)) {
        *surplus.entry(word).or_default() += 1;
    }
    for word in words(question.sql) {
        surplus.entry(word).and_modify(|count| *count -= 1);
    }
    surplus.into_iter().filter(|(_, count)| *count > 0).map(|(word, _)| word).collect()
}

/// The column in `select max(column) from this`, or in another spelling of that.
pub fn mark(question: &Question, plan: Option<&QueryPlan>) -> Option<HighWaterMark> {
    let this = question.this?;
    let written = question.later_sql.iter().find_map(|sql| {
        let mentions = scan::mentions(sql, this);
        let tokens: Vec<Token> = mentions.first().map(|_| scan::code(sql).collect())?;
        let at_a_mention = mentions.iter().take(20).find_map(|mention| {
            let at = tokens.partition_point(|token| token.start < mention.start);
            let list = select_list(&tokens[..at])?;
            maxima(list)
                .next()
                .or_else(|| first_column(list).filter(|_| is_latest_first(&tokens[at..])))
        });
        at_a_mention.or_else(|| added_maximum(&tokens, question.sql))
    })?;
    let column = match question.output {
        Some(output) => {
            output.iter().find(|column| column.name.eq_ignore_ascii_case(&written))?.name.clone()
        }
        None => written,
    };
    let trace = |plan: &QueryPlan| {
        let slot = output_slot(plan, question, &column)?;
        Some(sources(plan, plan.root, &slot, Through::Copies))
    };
    Some(HighWaterMark { source: plan.and_then(trace).unwrap_or_default(), column })
}

/// The tokens between `select` and the `from` with which these tokens end.
fn select_list<'t, 's>(before: &'t [Token<'s>]) -> Option<&'t [Token<'s>]> {
    let (_, list) = before.split_last().filter(|(last, _)| last.is_word("from"))?;
    let mut depth = 0;
    let select = list.iter().rposition(|token| {
        depth += i32::from(token.text == ")") - i32::from(token.text == "(");
        depth == 0 && token.is_word("select")
    })?;
    Some(&list[select + 1..])
}

/// The first column inside each `max(...)`.
fn maxima<'t>(tokens: &'t [Token]) -> impl Iterator<Item = String> + 't {
    let is_max = |at: &usize| tokens[*at - 2].is_word("max") && tokens[*at - 1].text == "(";
    (2..tokens.len()).filter(is_max).filter_map(|at| first_column(&tokens[at..]))
}

fn first_column(tokens: &[Token]) -> Option<String> {
    let is_column = |at: &usize| {
        let is_qualifier = tokens.get(at + 1).is_some_and(|next| matches!(next.text, "(" | "."));
        matches!(tokens[*at].kind, TokenKind::Word | TokenKind::Quoted) && !is_qualifier
    };
    tokens[(0..tokens.len()).find(is_column)?].name()
}

/// Whether the query that these tokens end is in descending order.
fn is_latest_first(tokens: &[Token]) -> bool {
    let mut depth = 0;
    let mut own = tokens.iter().take_while(|token| {
        depth += i32::from(token.text == "(") - i32::from(token.text == ")");
        depth >= 0
    });
    own.any(|token| token.is_word("desc"))
}

/// A `max(column)` that only later runs have, as when they read the table through a CTE.
fn added_maximum(later: &[Token], full_refresh: &str) -> Option<String> {
    let mut usual: HashMap<String, usize> = HashMap::new();
    for column in maxima(&scan::code(full_refresh).collect::<Vec<_>>()) {
        *usual.entry(column).or_default() += 1;
    }
    maxima(later).find(|column| match usual.get_mut(column) {
        Some(count @ 1..) => {
            *count -= 1;
            false
        }
        _ => true,
    })
}

/// The zone in the first `td_interval` or `td_time_range` that names one, or in which the model reads the clock.
pub fn treasure_data_zone(sql: &str) -> Option<String> {
    if !sql.as_bytes().windows(3).any(|bytes| bytes.eq_ignore_ascii_case(b"td_")) {
        return None;
    }
    let tokens: Vec<Token> = scan::code(sql).collect();
    tokens.iter().enumerate().find_map(|(at, token)| {
        let mut arguments = tokens[at + 1..].iter().take(4);
        let reads_clock = arguments.any(|argument| argument.is_word("td_scheduled_time"));
        let takes_days = ["td_time_format", "td_time_string", "td_date_trunc"];
        let commas_before_zone = match token {
            _ if reads_clock && takes_days.iter().any(|name| token.is_word(name)) => 2,
            _ if token.is_word("td_interval") => 2,
            _ if token.is_word("td_time_range") => 3,
            _ => return None,
        };
        let (mut depth, mut commas) = (0, 0);
        for token in tokens[at + 1..].iter().take(200) {
            match token.text {
                "(" => depth += 1,
                ")" => depth -= 1,
                "," if depth == 1 => commas += 1,
                _ if commas == commas_before_zone && token.kind == TokenKind::String => {
                    return Some(token.text.trim_matches('\'').to_owned());
                }
                _ => {}
            }
            if depth <= 0 {
                break;
            }
        }
        None
    })
}
