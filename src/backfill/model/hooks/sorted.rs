//! A model's hooks, sorted by what a backfill does with each.

use super::statement::starts_with;
use crate::analysis::ClockUse;
use crate::backfill::error::RunResult;
use crate::backfill::ledger::ClockReading;
use crate::backfill::model::clock::PinnedClock;
use crate::backfill::model::renderers::Renderers;
use crate::backfill::session::Session;
use crate::project::Node;
use crate::sql::{Relation, scan};

/// Starts each of the leader's statements that must wait for those of the other tables.
pub(super) const RUN_END: &str = "/* on-run-end */ ";

/// `--hooks`: what becomes of the hooks that cannot be shown to be harmless.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum HookChoice {
    Run,
    Skip,
}

#[derive(Debug, Clone, Default)]
pub struct Hooks {
    /// Statements that run before the inputs are pinned.
    pub before: Vec<String>,
    /// Statements that run with the publish. [`Hooks::in_order`] joins those of several tables.
    pub after: Vec<String>,
    /// A statement that writes what the model's later runs read, such as a watermark.
    pub keeps_state: Option<String>,
    /// Statements of post-hooks, with the shadow in the place of the table.
    pub to_run: Vec<String>,
    /// What the plan says of the others.
    pub skipped: Vec<String>,
    /// One of `after` updates or inserts rows of the table itself.
    pub(super) rewrites_live_rows: bool,
}

/// What the command as a whole says of one model's hooks.
#[derive(Clone, Copy)]
pub struct HookScope<'s, 'a> {
    pub renderers: &'s Renderers<'a>,
    pub choice: Option<HookChoice>,
    /// The tables and views of the run, parents first.
    pub selected: &'s [&'a Node],
    /// The model is the run's first table, which answers for the views' hooks and the `on-run-*` ones.
    pub is_leader: bool,
}

impl Hooks {
    /// `statements`, with `now()` and its kin as they were at `reading`.
    pub fn on_the_clock(
        session: &mut Session,
        reading: Option<&ClockReading>,
        statements: &[String],
    ) -> RunResult<Vec<String>> {
        let Some(reading) = reading else { return Ok(statements.to_vec()) };
        let adapter = &session.env.project.target.adapter;
        let pinned = |statement: &String| {
            let usage = ClockUse::of(statement, None, adapter);
            Ok(PinnedClock::at(session, reading, &usage, statement)?.apply(statement))
        };
        statements.iter().map(pinned).collect()
    }

    /// The `after` of each table of a publish, parents first, as one list in dbt's order.
    pub fn in_order<'h>(tables: impl Iterator<Item = &'h [String]>) -> Vec<&'h str> {
        let mut statements: Vec<&str> = tables.flatten().map(String::as_str).collect();
        statements.sort_by_key(|sql| sql.starts_with(RUN_END));
        statements.into_iter().map(|sql| sql.trim_start_matches(RUN_END)).collect()
    }

    /// Whether running them again changes nothing more.
    pub fn can_repeat(&self) -> bool {
        self.to_run.iter().all(|statement| starts_with(statement, "delete"))
    }

    /// Whether they would give other rows on a part of the table.
    pub fn need_all_rows(&self, shadow: &Relation, is_in_order: bool) -> bool {
        self.rewrites_live_rows
            || self.adds_rows()
            || self.reads_the_table(shadow)
            || is_in_order && !self.can_repeat()
    }

    fn reads_the_table(&self, shadow: &Relation) -> bool {
        let reads = |sql: &String| {
            let is_table =
                |span: &std::ops::Range<usize>| !sql[span.end..].trim_start().starts_with('.');
            scan::mentions(sql, shadow).into_iter().filter(is_table).count() > 1
        };
        self.to_run.iter().any(reads)
    }

    fn adds_rows(&self) -> bool {
        self.to_run.iter().any(|sql| !starts_with(sql, "delete") && !starts_with(sql, "update"))
    }
}
