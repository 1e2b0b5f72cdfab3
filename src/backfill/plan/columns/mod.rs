//! `--columns`: which tables a change of some columns reaches, and how each gets its new values.
//!
//! [`names`] reads the flag, and [`forecast`] follows it down the graph. For each table that it reaches,
//! [`obstacles`] says whether some columns can change alone, and [`refill`] where their values come from.
//! [`sql`] writes the query over the live table, which an ordinary backfill then runs.

mod forecast;
mod names;
mod obstacles;
mod refill;
mod sql;
mod values;

use std::sync::Arc;

pub use self::forecast::{Forecast, ForecastContext};
pub use self::refill::{RefillObstacle, appended_rows, not_unique, obstacle_to_one_query};
pub use self::sql::{KeyCount, RefillSql};
pub use self::values::Refill;
use crate::backfill::ledger::{Run, RunKind, Table};
use crate::backfill::model::Model;
use crate::error::{Error, Result};
use crate::sql::{Relation, shell_word};
use crate::warehouse::{Column, find};

/// What a command does to one of its tables.
#[derive(Clone, Default)]
pub enum Treatment {
    /// As the flags say.
    #[default]
    AsAsked,
    /// It is rebuilt whole, for this reason.
    Whole(String),
    /// It is left as it is, for this reason.
    Spared(String),
    Columns(Arc<Refill>),
    Edit(Arc<EditQuery>),
    /// Its Jinja looks at a parent, so its SQL is known only once that parent's shadow is there.
    Undecided,
}

impl Treatment {
    /// Whether the command may go on with an unfinished `run`, or give it up.
    pub fn can_take_over(&self, run: &Run) -> bool {
        match self {
            Treatment::Edit(_) => run.spec.kind == RunKind::Edit,
            _ => matches!(run.spec.kind, RunKind::Rebuild | RunKind::InPlace),
        }
    }

    pub fn needs_a_run(&self) -> bool {
        !matches!(self, Treatment::Spared(_) | Treatment::Undecided)
    }
}

/// A user's own query over the live table.
pub struct EditQuery {
    pub sql: String,
    /// What makes two files the same edit.
    pub fingerprint: String,
    /// A checksum of the SQL that the file renders to.
    pub rendered: String,
    /// `--allow-drop`.
    pub may_drop: Vec<String>,
    /// Asked again under the table's lock, as another job may have applied it since the plan.
    pub is_applied: fn(&Table, &str) -> Result<bool>,
}

/// Refuses an edit that loses a column of `table` by mistake.
pub fn require_declared_drops(
    table: &Relation,
    (before, after): (&[Column], &[Column]),
    may_drop: &[String],
) -> Result<()> {
    let is_lost = |name: &&String| {
        find(after, name).is_none() && !may_drop.iter().any(|it| it.eq_ignore_ascii_case(name))
    };
    match before.iter().map(|column| &column.name).find(is_lost) {
        Some(lost) => {
            Err(Error::refused(format!("the edit would drop the column `{lost}` from {table}"))
                .hint(format!("select it too, or add --allow-drop {}", shell_word(lost))))
        }
        None => Ok(()),
    }
}

/// `reason` is a clause.
pub fn cannot_refill(model: &Model, obstacle: RefillObstacle) -> Error {
    let RefillObstacle { reason, is_about_the_key } = obstacle;
    let name = model.node.label();
    let rebuild = model.env.command(["backfill", &format!("{name}+")]);
    let with_a_key = "name columns that tell its rows apart with --key, or ";
    Error::refused(format!("the columns of {name} cannot be filled alone: {reason}")).hint(format!(
        "{}rebuild it whole with `{rebuild}`",
        if is_about_the_key { with_a_key } else { "" }
    ))
}
