//! Rebuilding history in chunks. Imports point down this list, never up.
//!
//! | module | job |
//! | --- | --- |
//! | `doctor` | takes scratch tables through each step of a table's life |
//! | `simulate` | a model's daily runs against its full refresh, in a sandbox |
//! | `check` | each live table against its SQL; it sends no write |
//! | `commands` | one file for each thing that a user can ask for |
//! | `run` | a backfill from top to bottom: take a moment, fill, check, test and publish |
//! | `group` | the tables that go live together: their order, their tries and their last look |
//! | `selected`, `report` | what a command was asked for, and what it says that it did |
//! | `publish` | makes shadows live, or finishes doing so after a crash |
//! | `fill` | writes a shadow's chunks, each exactly once |
//! | `checks` | what stands between a shadow and the live table |
//! | `plan` | from what was asked and what is there to a list of steps; it sends no write |
//! | `moment` | pins, digests and copies of the inputs |
//! | `live` | a table's rows by day, and whether it has been written |
//! | `model` | a model's SQL, inputs and hooks, and how it is cut |
//! | `lock` | one run for each table |
//! | `ledger` | what is recorded, and what it means |
//! | `session`, `scan_limit`, `conditions`, `error`, `env` | a connection that retries, `--max-bytes`, SQL conditions, errors, and the surroundings |

pub mod check;
mod checks;
mod commands;
mod conditions;
pub mod doctor;
mod env;
mod error;
mod fill;
mod group;
mod ledger;
mod live;
mod lock;
mod model;
mod moment;
mod plan;
mod publish;
mod report;
mod run;
mod scan_limit;
mod scan_meter;
mod selected;
mod session;
pub mod simulate;

pub use self::commands::*;
pub use self::env::{Env, FillProgress, FillStart, Pace, Progress, Safeguard};
pub use self::ledger::{Method, OutsideRows, Part, Phase, RunKind};
pub use self::model::{HookChoice, Proof, with_views_written_out};
pub use self::plan::{Options, Outside, Sizing, Step, is_about_rows_outside, reason_to_leave};
pub use self::report::{
    ColumnReport, Cut, Estimate, Outcome, Outline, Preview, Report, RunFigures, Summary,
    TableChange, Totals,
};
pub use self::scan_limit::ScanLimit;
pub use self::selected::Selected;
