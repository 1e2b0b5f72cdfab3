//! Rebuilding history in chunks.
//!
//! | files | job |
//! | --- | --- |
//! | `rebuild`, `via_dbt`, `edit`, `undo`, `status` | one for each thing that a user can ask for |
//! | `plan`, `job`, `queue`, `spot` | from what was asked and what is there to a list of steps; all but `plan` are pure |
//! | `runner`, `fill`, `shadow`, `shape`, `source`, `writer`, `keep`, `recover` | carrying out the steps, and writing rows |
//! | `probe`, `gates`, `dbt_tests`, `census`, `swap` | the checks, and then the swap |
//! | `ledger`, `history`, `table` | what is recorded, and what it means |
//! | `hold`, `lease`, `session`, `site` | one run per table, retries, and the surroundings |

mod census;
mod dbt_tests;
mod edit;
mod fill;
mod gates;
mod history;
mod hold;
mod job;
mod keep;
mod lease;
mod ledger;
mod plan;
mod probe;
mod queue;
mod rebuild;
mod recover;
mod runner;
mod session;
mod shadow;
mod shape;
mod site;
mod source;
mod spot;
mod status;
mod swap;
mod table;
mod undo;
mod via_dbt;
mod writer;

pub use self::edit::{Edit, EditOptions, EditOutline, FOLDER as EDIT_FOLDER};
pub use self::history::{Kind, Phase, Side};
pub use self::job::{Options, Outside, Step};
pub use self::queue::Sizing;
pub use self::rebuild::{Backfill, Outline, Preview, Summary, Totals};
pub use self::site::{Pace, Progress, Site};
pub use self::status::{Coverage, RunStatus, TableStatus, status};
pub use self::undo::{Undo, Undoing};
pub use self::via_dbt::ViaDbt;
