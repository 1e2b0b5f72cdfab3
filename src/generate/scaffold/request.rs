//! What `new` is asked to write.

use std::path::PathBuf;

use jiff::civil::Date;

use super::input::ScaffoldInput;
use crate::error::Result;
use crate::project::Project;
use crate::sql::time::TimeType;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum ScaffoldKind {
    /// A daily aggregate
    Window,
    /// One row for each day, empty days too
    DateSpine,
    /// When each key was first seen
    SelfRef,
    /// The latest row of each key, on dbt's incremental
    Upsert,
    /// The first row of each key in a log
    LogDedupe,
}

impl ScaffoldKind {
    pub(super) fn name(self) -> &'static str {
        match self {
            ScaffoldKind::Window => "window",
            ScaffoldKind::DateSpine => "date-spine",
            ScaffoldKind::SelfRef => "self-ref",
            ScaffoldKind::Upsert => "upsert",
            ScaffoldKind::LogDedupe => "log-dedupe",
        }
    }

    pub fn needs_key(self) -> bool {
        !matches!(self, ScaffoldKind::Window | ScaffoldKind::DateSpine)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Style {
    /// The append_diff materialization and its macros
    AppendDiff,
    /// td_interval and the hook pair
    TreasureData,
}

pub struct Scaffold {
    pub name: String,
    pub kind: ScaffoldKind,
    pub style: Style,
    pub input: ScaffoldInput,
    pub time_column: String,
    /// In place of the one that the column's type gives.
    pub time_type: Option<String>,
    pub keys: Vec<String>,
    pub dir: Option<PathBuf>,
    pub begin: Date,
}

impl Scaffold {
    pub(super) fn uses_hooks(&self) -> bool {
        self.style == Style::TreasureData && self.kind != ScaffoldKind::Upsert
    }

    /// A number or a text can hold a time in several ways, which one of the input's values tells apart.
    pub fn refine_time_type(&mut self, project: &Project) -> Result<()> {
        let column = self.input.column(&self.time_column)?;
        let kind = TimeType::of(&column.data_type).filter(|_| self.time_type.is_none());
        if let Some(kind @ (TimeType::Epoch | TimeType::Text)) = kind
            && let Some(value) = self.input.latest(project, &column)
        {
            self.time_type = Some(kind.refined_by(&value).name().to_owned());
        }
        Ok(())
    }
}
