//! Writes constants in place of the readings of the clock, in any text that is made from a query.

use std::collections::BTreeMap;
use std::ops::Range;

use jiff::Timestamp;

use super::spellings::{self, Reading, readings};
use crate::analysis::adapter::Adapter;
use crate::sql::scan::{self, Token, TokenKind};
use crate::words::is_listed;

/// The default pins nothing.
#[derive(Debug, Clone, Default)]
pub struct ClockPins {
    adapter: String,
    instant: Option<Timestamp>,
    /// Constants for single spellings, which come before the instant.
    spelled: BTreeMap<String, String>,
    /// The alias that an item needs to keep its name, by the item's words.
    aliases: BTreeMap<Vec<String>, String>,
}

impl ClockPins {
    pub fn new(adapter: &str, instant: Option<Timestamp>) -> Self {
        ClockPins { adapter: adapter.into(), instant, ..ClockPins::default() }
    }

    /// A query for the engine's clock in microseconds since 1970, if the engine is known.
    pub fn instant_query(adapter: &str) -> Option<&'static str> {
        spellings::instant_query(Adapter::named(adapter))
    }

    /// The spellings in `sql` that have no constant yet, each with whether a cast of
    /// `current_timestamp` gives its value.
    pub fn unpinned(&self, sql: &str) -> BTreeMap<String, bool> {
        let readings = readings(sql, self.adapter()).into_iter();
        let unpinned = readings.filter(|reading| self.constant(reading).is_none());
        unpinned.map(|reading| (reading.spelling.clone(), reading.follows_from_instant())).collect()
    }

    pub fn pin_spelling(&mut self, spelling: String, constant: String) {
        self.spelled.insert(spelling, constant);
    }

    /// `alias` is written as it is.
    pub fn name_item(&mut self, item: &str, alias: String) {
        self.aliases.insert(words(&scan::code(item).collect::<Vec<_>>()), alias);
    }

    pub fn apply(&self, sql: &str) -> String {
        if self.instant.is_none() && self.spelled.is_empty() {
            return sql.to_owned();
        }
        let readings = readings(sql, self.adapter());
        let constants = readings
            .iter()
            .filter_map(|reading| Some((reading.bytes.clone(), self.constant(reading)?)));
        let mut edits: Vec<(Range<usize>, String)> = constants.collect();
        if !self.aliases.is_empty() {
            let code: Vec<Token> = scan::code(sql).collect();
            for item in select_items(&code) {
                if let (Some(alias), Some(last)) = (self.aliases.get(&words(item)), item.last()) {
                    edits.push((last.span().end..last.span().end, format!(" as {alias}")));
                }
            }
            edits.sort_by_key(|(bytes, _)| bytes.start);
        }
        let mut pinned = sql.to_owned();
        for (bytes, text) in edits.into_iter().rev() {
            pinned.replace_range(bytes, &text);
        }
        pinned
    }

    fn adapter(&self) -> Adapter {
        Adapter::named(&self.adapter)
    }

    fn constant(&self, reading: &Reading) -> Option<String> {
        let spelled = self.spelled.get(&reading.spelling).cloned();
        spelled.or_else(|| reading.at(self.instant?, self.adapter()))
    }
}

/// The items of select lists that are one reading and nothing more.
pub fn bare_readings(sql: &str, adapter: Adapter) -> Vec<String> {
    let spans: Vec<Range<usize>> =
        readings(sql, adapter).into_iter().map(|one| one.bytes).collect();
    let code: Vec<Token> = scan::code(sql).collect();
    let items = select_items(&code).into_iter();
    let items = items.filter_map(|item| Some(item.first()?.start..item.last()?.span().end));
    items.filter(|bytes| spans.contains(bytes)).map(|bytes| sql[bytes].to_owned()).collect()
}

fn words(tokens: &[Token]) -> Vec<String> {
    let word = |token: &Token| match token.kind {
        TokenKind::Word => token.text.to_lowercase(),
        _ => token.text.to_owned(),
    };
    tokens.iter().map(word).collect()
}

/// The tokens of each item of each select list.
fn select_items<'t, 's>(code: &'t [Token<'s>]) -> Vec<&'t [Token<'s>]> {
    const ENDS: &str = "from where group having order limit union intersect except";
    let mut items = Vec::new();
    // For each open bracket, where the item starts that is being read in it.
    let mut starts: Vec<Option<usize>> = vec![None];
    for (at, token) in code.iter().enumerate() {
        let word =
            if token.kind == TokenKind::Word { token.text.to_lowercase() } else { String::new() };
        let Some(start) = starts.last_mut() else { break };
        let mut end = |next: Option<usize>| {
            items.extend(start.map(|start| &code[start..at]));
            *start = start.and(next);
        };
        match token.text {
            "(" | "[" | "{" => starts.push(None),
            ")" | "]" | "}" => {
                end(None);
                starts.pop();
            }
            "," => end(Some(at + 1)),
            ";" => end(None),
            _ if !word.is_empty() && is_listed(ENDS, &word) => end(None),
            _ if word == "select" || (word == "distinct" && *start == Some(at)) => {
                *start = Some(at + 1)
            }
            _ => {}
        }
    }
    items.extend(starts.into_iter().flatten().map(|start| &code[start..]));
    items
}
