//! What the analysis is asked, and the names and obstacles that its parts share.

use std::collections::HashMap;

use jiff::civil::DateTime;

use super::Facts;
use super::parse::shorten;
use crate::sql::Relation;
use crate::sql::time::TimeType;

/// A table that a query reads.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct TableName {
    /// As the query writes it.
    pub sql: String,
    /// Without quotes.
    pub parts: Vec<String>,
}

impl TableName {
    /// Whether this may be a name for `relation`. Case is ignored, and so are parts left out.
    pub fn may_be(&self, relation: &Relation) -> bool {
        let parts: Vec<&str> = relation.parts().collect();
        let same = |(ours, theirs): (&String, &&str)| ours.to_lowercase() == theirs.to_lowercase();
        self.parts.iter().rev().zip(parts.iter().rev()).all(same)
    }

    /// The same question, of two names.
    pub(super) fn may_equal(&self, other: &TableName) -> bool {
        let mut pairs = self.parts.iter().rev().zip(other.parts.iter().rev());
        pairs.all(|(ours, theirs)| ours.to_lowercase() == theirs.to_lowercase())
    }
}

/// How a cut by time reads one stored table.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct CutInput {
    pub table: TableName,
    /// The bare column that bounds every read of it. `None` if it is read whole anywhere, or is
    /// limited only by an expression.
    pub column: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TypedName {
    pub name: String,
    /// As the engine spells it.
    pub data_type: String,
}

#[derive(Debug, Default, Clone, Copy)]
pub struct Question<'a> {
    /// The full-refresh query.
    pub sql: &'a str,
    /// dbt's name for the adapter.
    pub adapter: &'a str,
    /// The `is_incremental()` query, then any text that it sent through `run_query`.
    pub later_sql: &'a [String],
    /// For a model that takes a window: the same query, rendered for another window.
    pub other_window_sql: Option<&'a str>,
    pub this: Option<&'a Relation>,
    /// A declared time column. No other is tried.
    pub time_column: Option<&'a str>,
    /// `partition_by` and the like.
    pub time_hints: &'a [String],
    /// A pinned key. No other is tried.
    pub key: &'a [String],
    /// Only a hint.
    pub unique_key: &'a [String],
    /// The query's columns, if a warehouse was asked.
    pub output: Option<&'a [TypedName]>,
    /// The inputs' columns, if a warehouse was asked. Without them, types are taken on trust.
    pub tables: Option<&'a HashMap<TableName, Vec<TypedName>>>,
    /// The engine's aggregate and set-returning functions, in lower case, if it can list them.
    /// One that hides a window function is also listed as `NAME over`.
    pub aggregates: Option<&'a [String]>,
    /// Without them, a function with no schema is taken for a built-in, and text has no collation.
    pub facts: Option<&'a Facts>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Obstacle {
    /// One plain clause that quotes the SQL.
    pub reason: String,
    /// A word or two, for tallies.
    pub kind: &'static str,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct InputColumn {
    pub table: TableName,
    pub column: String,
}

/// The rows with `from <= time < until`, and with `with_nulls` also those with no time.
///
/// Values are as the output column holds them: UTC for `Timestamp`, `Timestamptz` and the epochs,
/// wall-clock time for the rest, and midnights for the types that hold days.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TimeLimit {
    pub from: Option<DateTime>,
    pub until: Option<DateTime>,
    pub with_nulls: bool,
    pub kind: TimeType,
}

impl Obstacle {
    pub(super) fn new(kind: &'static str, reason: String) -> Self {
        Obstacle { reason, kind }
    }

    pub(super) fn not_understood(what: &str) -> Self {
        Obstacle::new("not understood", format!("{what} is not understood"))
    }

    pub(super) fn unknown_columns(name: &str) -> Self {
        let reason =
            format!("the columns of `{}` are renamed in an order that is not known", shorten(name));
        Obstacle::new("unknown columns", reason)
    }
}

/// A rule that a test can switch off, to show that the test would catch its loss.
#[doc(hidden)]
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Rule {
    Alias,
    AliasList,
    Distinct,
    DistinctOn,
    Edges,
    EqualValues,
    GroupBy,
    Guard,
    JoinEquality,
    Limit,
    MacroCte,
    Margin,
    Nanoseconds,
    OuterJoin,
    Rollup,
    SharedCte,
    SortedInput,
    Types,
    Union,
    UnknownAggregate,
    UnknownTypes,
    Unstable,
    Window,
}
