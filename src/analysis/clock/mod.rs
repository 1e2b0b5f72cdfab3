//! How a query uses the clock: what decides its rows, and what is only a stamp.

mod rewrite;
mod spellings;

use std::collections::{BTreeSet, HashMap, HashSet};

use indexmap::IndexSet;

pub use self::rewrite::ClockPins;
pub use self::spellings::is_clock;
pub(super) use self::spellings::{is_relative_day, readings};
use super::adapter::Adapter;
use super::flow::{Flow, Reached};
use super::plan::QueryPlan;
use super::term::Slot;
use super::uses::{MarkKind, Need};
use super::{Question, TableName, TypedName, build, dependencies, on_big_stack};
use crate::sql::scan::{self, TokenKind};

#[derive(Debug, Clone, Default)]
pub struct ClockUse {
    sql: String,
    adapter: String,
    /// Where the literals start that differ in the other render.
    stamped: Vec<usize>,
    /// The other render differs in more than literals.
    is_reshaped: bool,
    has_readings: bool,
    roles: Roles,
}

#[derive(Debug, Clone, Default)]
struct Roles {
    /// SQL for the constants that something other than a stamp depends on.
    deciding: BTreeSet<String>,
    /// What the text of the query takes from the clock decides rows, and is not told apart.
    text_decides: bool,
    has_idle: bool,
    stamps: Vec<(String, String)>,
    columns: Vec<String>,
    unnamed: Vec<String>,
}

impl ClockUse {
    /// `other` is the same query rendered at another `run_started_at`, if that differs. The
    /// literals that differ count as readings of the clock.
    pub fn of(sql: &str, other: Option<&str>, adapter: &str) -> Self {
        let stamped = other.map_or(Some(Vec::new()), |other| changed_literals(sql, other));
        let is_reshaped = stamped.is_none();
        let stamped = stamped.unwrap_or_default();
        let has_readings = is_reshaped
            || !stamped.is_empty()
            || !readings(sql, Adapter::named(adapter)).is_empty();
        if !has_readings {
            return ClockUse { adapter: adapter.into(), ..ClockUse::default() };
        }
        let (sql, adapter, roles) = (sql.into(), adapter.into(), Roles::default());
        ClockUse { sql, adapter, stamped, is_reshaped, has_readings, roles }.traced(None, None)
    }

    /// The same, with nothing about the columns behind a `*` taken on trust.
    pub fn with_columns(
        &self,
        output: &[TypedName],
        tables: &HashMap<TableName, Vec<TypedName>>,
    ) -> Self {
        match self.has_readings {
            true => self.clone().traced(Some(output), Some(tables)),
            false => self.clone(),
        }
    }

    fn traced(
        mut self,
        output: Option<&[TypedName]>,
        tables: Option<&HashMap<TableName, Vec<TypedName>>>,
    ) -> Self {
        let question = Question {
            sql: &self.sql,
            adapter: &self.adapter,
            output,
            tables,
            ..Question::default()
        };
        let traced = on_big_stack(|| {
            let plan = build::build_with_stamps(&question, None, &self.stamped).ok()?;
            (plan.obstacle.is_none() && !plan.has_stray_reading).then(|| roles(&plan, &question))
        });
        let untraced = || {
            let readings = readings(&self.sql, Adapter::named(&self.adapter)).into_iter();
            let deciding = readings.map(|reading| self.sql[reading.bytes].to_owned()).collect();
            Roles { deciding, text_decides: !self.stamped.is_empty(), ..Roles::default() }
        };
        let mut roles = traced.flatten().unwrap_or_else(untraced);
        roles.text_decides |= self.is_reshaped;
        self.roles = roles;
        self
    }

    /// Whether the query never reads the clock.
    pub fn is_empty(&self) -> bool {
        !self.has_readings
    }

    /// False if it has no reading, or only stamps.
    pub fn decides_rows(&self) -> bool {
        self.roles.text_decides || !self.roles.deciding.is_empty()
    }

    /// Whether some reading does no more than stamp a column, or nothing at all.
    pub fn has_idle_readings(&self) -> bool {
        self.roles.has_idle
    }

    /// SQL for each largest constant expression around a reading, those of stamps apart.
    pub fn deciding_constants(&self) -> impl Iterator<Item = &str> {
        self.roles.deciding.iter().map(String::as_str)
    }

    /// Whether the rows may differ whenever the text does, whatever those constants are.
    pub fn text_decides_rows(&self) -> bool {
        self.roles.text_decides
    }

    /// Each output column that is only a stamp, and SQL for its value.
    pub fn stamps(&self) -> &[(String, String)] {
        &self.roles.stamps
    }

    /// The output columns that are made from the clock, stamps or not.
    pub fn columns(&self) -> &[String] {
        &self.roles.columns
    }

    /// The items of select lists that may take their name from a reading.
    pub fn unnamed_items(&self) -> Vec<String> {
        let bare = rewrite::bare_readings(&self.sql, Adapter::named(&self.adapter));
        let items: IndexSet<String> = self.roles.unnamed.iter().cloned().chain(bare).collect();
        items.into_iter().collect()
    }
}

fn roles(plan: &QueryPlan, question: &Question) -> Roles {
    let flow = Flow::new(plan);
    let clock_tokens = |reached: Reached| -> HashSet<usize> {
        let marks = reached.marks.into_iter().map(|(_, mark)| mark);
        marks.filter(|mark| mark.kind == MarkKind::Clock).map(|mark| mark.token).collect()
    };
    let tokens_of =
        |slot: &Slot| clock_tokens(flow.follow([Need::Column(plan.root, slot.clone())]));
    let outputs = dependencies::outputs(plan, question).into_iter();
    let outputs: Vec<(String, Slot, HashSet<usize>)> = outputs
        .filter_map(|(name, slot)| Some((name, tokens_of(slot.as_ref()?), slot?)))
        .map(|(name, tokens, slot)| (name, slot, tokens))
        .collect();
    let mut stamps: Vec<(&String, &Slot, &HashSet<usize>, String)> = outputs
        .iter()
        .filter_map(|(name, slot, tokens)| {
            Some((name, slot, tokens, flow.stamps.of(plan.root, slot)?))
        })
        .collect();
    // A column that stops counting as a stamp makes its readings decide, and so may stop others.
    let deciding = loop {
        let listed = (0..plan.nodes[plan.root].shape.fields.len()).map(Slot::At);
        let others = listed.filter(|slot| stamps.iter().all(|stamp| stamp.1 != slot));
        let start = others.map(|slot| Need::Column(plan.root, slot));
        let deciding = clock_tokens(
            flow.follow(start.chain([Need::Rows(plan.root), Need::Unlisted(plan.root)])),
        );
        let count = stamps.len();
        stamps.retain(|stamp| stamp.2.is_disjoint(&deciding));
        if stamps.len() == count {
            break deciding;
        }
    };
    let made_from_clock = outputs.iter().filter(|(.., tokens)| !tokens.is_empty());
    Roles {
        has_idle: deciding.len() < plan.clock_constants.len(),
        deciding: deciding
            .iter()
            .filter_map(|token| plan.clock_constants.get(token).cloned())
            .collect(),
        text_decides: false,
        stamps: stamps.into_iter().map(|(name, .., sql)| (name.clone(), sql)).collect(),
        columns: made_from_clock.map(|(name, ..)| name.clone()).collect(),
        unnamed: plan.unnamed_constants.clone(),
    }
}

/// Where the literals start that differ between two texts. `None` if anything else does.
fn changed_literals(sql: &str, other: &str) -> Option<Vec<usize>> {
    let tokens = |sql| scan::code(scan::without_final_semicolon(sql)).collect::<Vec<_>>();
    let (ours, theirs) = (tokens(sql), tokens(other));
    let is_literal = |token: &scan::Token| {
        token.kind == TokenKind::String || token.text.bytes().all(|byte| byte.is_ascii_digit())
    };
    let changed = ours.iter().zip(&theirs).filter(|(ours, theirs)| ours.text != theirs.text);
    let starts = changed
        .map(|(ours, theirs)| (is_literal(ours) && is_literal(theirs)).then_some(ours.start));
    starts.collect::<Option<_>>().filter(|_| ours.len() == theirs.len())
}
