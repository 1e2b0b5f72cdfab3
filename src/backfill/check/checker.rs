//! What `check` is asked, and what the check of each table works with.

use jiff::civil::Date;

use crate::backfill::env::Env;
use crate::backfill::model::{HookChoice, Renderers};
use crate::backfill::scan_limit::ScanLimit;
use crate::compare::{CompareSettings, Tracer};
use crate::project::Node;
use crate::render::Mode;
use crate::sql::time::TimeRange;
use crate::window::{Zone, add_days};

#[derive(Debug, Clone, Default)]
pub struct CheckOptions {
    pub from: Option<Date>,
    pub until: Option<Date>,
    /// Today, and this many days before it.
    pub last_days: Option<u32>,
    pub zone: Option<Zone>,
    pub time_column: Option<String>,
    pub own_vars: Option<[String; 2]>,
    pub compare: CompareSettings,
    pub max_bytes: Option<ScanLimit>,
    pub hooks: Option<HookChoice>,
    pub renderer: Mode,
    /// Give each model's first statement, and do not send it.
    pub dry_run: bool,
}

impl CheckOptions {
    pub(super) fn times(&self, today: Date) -> TimeRange {
        let from = self.last_days.map(|days| add_days(today, -i64::from(days))).or(self.from);
        match (from, self.until) {
            (None, None) => TimeRange::ALL,
            (from, until) => TimeRange::of_days(from, until),
        }
    }
}

/// What the checks of all models share.
pub(super) struct Checker<'c, 'a> {
    pub env: &'a Env<'a>,
    pub options: &'c CheckOptions,
    pub renderers: Renderers<'a>,
    pub tracer: Tracer<'a>,
    /// Parents first.
    pub nodes: Vec<&'a Node>,
}
