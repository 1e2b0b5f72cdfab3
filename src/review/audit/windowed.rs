//! What an audit knows of a model that it builds window by window.

use crate::render::channel::Channel;
use crate::render::style::Style;
use crate::window::Window;

pub struct Windowed {
    /// Empty for a model that spells its window out.
    pub style: Style,
    /// The days that `dbt run` would build.
    pub own: Window,
    pub start: StartingState,
}

impl Windowed {
    pub fn takes_one_day(&self) -> bool {
        self.style.has(&Channel::OneDay)
    }

    /// No var moves its window, so its older days cannot be built.
    pub fn is_fixed(&self) -> bool {
        self.style.0.is_empty()
    }
}

#[derive(Default)]
pub struct StartingState {
    /// An incremental model needs a table, or its first run ignores the window.
    pub(super) needs_table: bool,
    pub(super) reads_table: bool,
    /// Live rows can stand beside its own, and will outlast its run.
    pub(super) can_hold_margins: bool,
    /// What goes before and after its name in the table in which the pre-hook leaves its history.
    pub(super) history_name: Option<[String; 2]>,
    /// For a model with no live table: the query that gives its columns.
    pub(super) first_run_sql: Option<String>,
}
