//! The two versions of a table that are compared.

use super::rules::Rules;
use crate::error::Result;
use crate::sql::time::{TimeColumn, TimeRange};

pub struct Pair<'a> {
    pub model: String,
    pub old: Side<'a>,
    pub new: Side<'a>,
    /// Either side may hold it in another type.
    pub time: Option<TimeColumn>,
    /// The rows to compare.
    pub times: Vec<TimeRange>,
    pub rules: &'a Rules,
    /// Whether to read some days at a time if the engine finds all of them too much.
    pub may_split: bool,
}

pub struct Side<'a> {
    /// For people.
    pub label: String,
    /// A table's name, or a subquery in parentheses.
    pub sql: String,
    /// A cheaper subquery that has all the rows of some times, and perhaps others.
    pub cut: Option<&'a dyn Fn(TimeRange) -> Result<String>>,
}

impl Side<'_> {
    pub fn new(label: impl Into<String>, sql: impl Into<String>) -> Self {
        Side { label: label.into(), sql: sql.into(), cut: None }
    }
}

impl<'a> Pair<'a> {
    /// All rows of both sides.
    pub fn new(
        model: String,
        [old, new]: [Side<'a>; 2],
        time: Option<TimeColumn>,
        rules: &'a Rules,
    ) -> Self {
        Pair { model, old, new, time, times: vec![TimeRange::ALL], rules, may_split: true }
    }
}
