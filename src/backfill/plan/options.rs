//! What the user asked for.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;

use super::chunking::Sizing;
use crate::backfill::ledger::Method;
use crate::backfill::model::HookChoice;
use crate::backfill::scan_limit::ScanLimit;
use crate::render::Mode;
use crate::window::{Moment, Span, Zone};

pub(super) const LAST_FLAG: &str = "--last";

/// What becomes of the live table's rows outside the range.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Outside {
    Keep,
    Drop,
}

#[derive(Debug, Clone, Default)]
pub struct Options {
    pub from: Option<Moment>,
    pub until: Option<Moment>,
    /// Today, and this many days before it. `from` is worked out from it.
    pub last_days: Option<u32>,
    pub period: Option<Sizing>,
    pub threads: Option<usize>,
    pub zone: Option<Zone>,
    pub time_column: Option<String>,
    pub own_vars: Option<[String; 2]>,
    pub method: Option<Method>,
    pub key: Vec<String>,
    /// Give just these new values: `COLUMN`, `MODEL.COLUMN` or `MODEL.*`.
    pub columns: Vec<String>,
    pub in_place: bool,
    pub missing: bool,
    /// Repair just these stretches of each table that is named, by its unique id.
    pub only: BTreeMap<String, Vec<Span>>,
    pub outside: Option<Outside>,
    pub max_shrink: Option<u8>,
    pub max_bytes: Option<ScanLimit>,
    pub max_runtime: Option<Duration>,
    pub hooks: Option<HookChoice>,
    pub restart: bool,
    pub no_probe: bool,
    pub no_tests: bool,
    pub skip_tests: Vec<String>,
    pub no_swap: bool,
    pub renderer: Mode,
}

impl Options {
    pub(in crate::backfill) fn own_vars(&self) -> Option<[&str; 2]> {
        self.own_vars.as_ref().map(|[from, until]| [from.as_str(), until.as_str()])
    }

    pub(in crate::backfill) fn is_repair(&self) -> bool {
        self.in_place || self.missing
    }

    /// For a model downstream of those that the flags speak of.
    pub(in crate::backfill) fn for_child(&self) -> Options {
        Options { time_column: None, own_vars: None, method: None, key: Vec::new(), ..self.clone() }
    }

    /// The flags that ask for the same run.
    pub(in crate::backfill) fn words(&self) -> Vec<String> {
        let text = |value: &dyn ToString| value.to_string();
        let named = |value: &dyn std::fmt::Debug| format!("{value:?}").to_lowercase();
        let [from_var, until_var] = self.own_vars.clone().map_or([None, None], |own| own.map(Some));
        let valued = [
            ("--from", self.from.filter(|_| self.last_days.is_none()).map(|from| text(&from))),
            (LAST_FLAG, self.last_days.map(|days| format!("{days}d"))),
            ("--until", self.until.map(|until| text(&until))),
            ("--period", self.period.map(|period| text(&period))),
            ("--timezone", self.zone.as_ref().map(|zone| zone.name().to_owned())),
            ("--time-column", self.time_column.clone()),
            ("--from-var", from_var),
            ("--until-var", until_var),
            ("--method", self.method.map(|method| text(&method))),
            ("--key", Some(self.key.join(",")).filter(|key| !key.is_empty())),
            ("--columns", Some(self.columns.join(",")).filter(|columns| !columns.is_empty())),
            ("--outside", self.outside.map(|outside| named(&outside))),
            ("--max-shrink", self.max_shrink.map(|percent| text(&percent))),
            ("--hooks", self.hooks.map(|choice| named(&choice))),
            ("--renderer", (self.renderer != Mode::Auto).then(|| named(&self.renderer))),
        ];
        let skipped = self.skip_tests.iter().map(|name| ("--skip-test", Some(name.clone())));
        let switches = [
            ("--in-place", self.in_place),
            ("--missing", self.missing),
            ("--no-probe", self.no_probe),
            ("--no-tests", self.no_tests),
            ("--no-swap", self.no_swap),
        ];
        let mut words = Vec::new();
        words.extend(
            valued
                .into_iter()
                .chain(skipped)
                .filter_map(|(flag, value)| Some([flag.into(), value?]))
                .flatten(),
        );
        words.extend(
            switches.into_iter().filter(|(_, is_set)| *is_set).map(|(flag, _)| flag.into()),
        );
        words
    }
}
