//! A query as a graph of relations. A CTE is one node, however often it is used.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::rc::Rc;

use indexmap::IndexSet;

use super::adapter::{Adapter, Name};
use super::class::Class;
use super::parse::Text;
use super::term::{Cause, ColumnRef, Slot, Term};
use super::uses::{ColumnFlow, Need, NodeId, Uses};
use super::{Obstacle, Rule, TableName};

pub struct QueryPlan<'a> {
    pub text: Text<'a>,
    pub adapter: Adapter,
    /// No warehouse was asked, so the answer is only shown and never run.
    pub is_forecast: bool,
    /// Under a collation, equal text need not hash alike.
    pub has_collation: bool,
    /// DuckDB 2.0 compares `extract(...)` wrongly if its timestamp is not in microseconds.
    pub miscompares_extract: bool,
    /// DuckDB rounds a timestamp in nanoseconds whenever it casts it.
    pub has_nanoseconds: bool,
    pub loosened: Option<Rule>,
    pub nodes: Vec<PlanNode>,
    pub root: NodeId,
    /// What rules out every cut.
    pub obstacle: Option<Obstacle>,
    /// The SQL of each clock mark, by its token.
    pub clock_constants: HashMap<usize, String>,
    /// The constants with a reading of the clock that are an item with no alias.
    pub unnamed_constants: Vec<String>,
    /// Whether some reading of the clock is in no expression that was walked.
    pub has_stray_reading: bool,
    /// The nodes whose rows are used as one value.
    pub whole_rows: HashSet<NodeId>,
    /// For each table whose engine enforces one, the positions of its primary key.
    pub primary_keys: HashMap<NodeId, Vec<usize>>,
    /// What the SQL names, or counts on the position of, without reading it.
    pub required: Vec<Need>,
}

impl QueryPlan<'_> {
    /// Whether values of this class that compare equal are the same to every function.
    pub fn is_exact(&self, class: Class) -> bool {
        match class {
            _ if self.loosened == Some(Rule::EqualValues) => true,
            Class::Text => !self.has_collation,
            Class::Instant => !self.adapter.keeps_zones(),
            Class::Unknown => self.is_forecast,
            Class::Padded => false,
            class => class.can_be_key(),
        }
    }

    /// Whether columns that merge into this class are sure not to be cast on the way.
    pub fn is_one_type(&self, merged: Class) -> bool {
        match merged {
            Class::Mixed => false,
            Class::Unknown | Class::Other | Class::Inexact => {
                self.is_forecast || self.loosened == Some(Rule::UnknownTypes)
            }
            _ => true,
        }
    }

    /// The name of a node that is a stored table.
    pub fn table(&self, id: NodeId) -> Option<&TableName> {
        match &self.nodes[id].kind {
            OperatorKind::Table(table) => table.as_ref(),
            _ => None,
        }
    }

    /// The tables that these nodes read.
    pub fn tables_under(&self, nodes: impl Iterator<Item = NodeId>) -> IndexSet<&TableName> {
        let mut is_read = vec![false; self.nodes.len()];
        nodes.for_each(|id| is_read[id] = true);
        let mut tables = IndexSet::new();
        for (id, node) in self.nodes.iter().enumerate().rev() {
            match &node.kind {
                _ if !is_read[id] => {}
                OperatorKind::Table(table) => tables.extend(table),
                _ => {
                    node.inputs().iter().chain(&node.side_reads).for_each(|id| is_read[*id] = true)
                }
            }
        }
        tables
    }
}

pub struct PlanNode {
    pub kind: OperatorKind,
    pub shape: Rc<OutputShape>,
    /// Subqueries in expressions and the like, which are always read whole.
    pub side_reads: Vec<NodeId>,
    /// What decides its rows, besides the rows of its inputs.
    pub uses: Uses,
    /// The columns of earlier sources that it is worked out from.
    pub lateral_needs: Vec<Need>,
    /// It has an `order by`, or passes on rows that are in such an order.
    pub is_sorted: bool,
    /// How many times a `from` names it.
    pub references: usize,
    /// The length of the longest path to a leaf.
    pub height: usize,
    /// These two cover all that it reads, too.
    pub reads_table: bool,
    pub holds_rows: bool,
    /// Its rows come from a table, and are not generated.
    pub has_stored_rows: bool,
    /// It is worked out anew for each row of the query that uses it.
    pub is_correlated: bool,
}

pub enum OperatorKind {
    /// Stored rows. Files that a function reads have no name.
    Table(Option<TableName>),
    /// `values`, `generate_series` and the like.
    Generated,
    Select(Box<Select>),
    SetOperation {
        branches: Vec<NodeId>,
        by_name: bool,
        compares_rows: bool,
    },
    /// `limit` and its kin. It has the columns of `inner`.
    Limit {
        inner: NodeId,
        obstacle: Obstacle,
    },
    Opaque(Obstacle),
}

impl PlanNode {
    /// The nodes that a cut can move into.
    pub fn inputs(&self) -> Vec<NodeId> {
        match &self.kind {
            OperatorKind::Select(select) => {
                select.sources.iter().map(|source| source.node).collect()
            }
            OperatorKind::SetOperation { branches, .. } => branches.clone(),
            OperatorKind::Limit { inner, .. } => vec![*inner],
            OperatorKind::Table(_) | OperatorKind::Generated | OperatorKind::Opaque(_) => {
                Vec::new()
            }
        }
    }

    /// Whether it is an aggregate with no keys, which gives one row.
    pub fn is_total(&self) -> bool {
        let OperatorKind::Select(select) = &self.kind else { return false };
        select.grouping.as_ref().is_some_and(|grouping| grouping.total.is_some())
    }

    /// Whether this node itself must see many rows at once.
    pub fn is_blocking(&self) -> bool {
        match &self.kind {
            OperatorKind::Select(select) => select.is_blocking(),
            OperatorKind::SetOperation { compares_rows, .. } => *compares_rows,
            OperatorKind::Limit { .. } | OperatorKind::Opaque(_) => {
                !self.side_reads.is_empty() || self.height > 0
            }
            OperatorKind::Table(_) | OperatorKind::Generated => false,
        }
    }
}

/// A relation's columns.
#[derive(Debug, Clone, Default)]
pub struct OutputShape {
    pub fields: Vec<Field>,
    /// `None` for a name that several columns have.
    index: HashMap<Rc<str>, Option<usize>>,
    /// It may have more columns than these.
    pub is_open: bool,
    /// The engine may have them in another order.
    pub is_shuffled: bool,
}

#[derive(Debug, Clone)]
pub struct Field {
    pub name: Option<Name>,
    pub class: Class,
}

pub enum Lookup {
    Found(Slot),
    Maybe(Slot),
    Ambiguous,
    Missing,
}

impl OutputShape {
    pub fn new(fields: Vec<Field>, is_open: bool, is_shuffled: bool) -> Self {
        let mut index = HashMap::with_capacity(fields.len());
        for (at, field) in fields.iter().enumerate() {
            if let Some(name) = &field.name {
                index.entry(name.key.clone()).and_modify(|found| *found = None).or_insert(Some(at));
            }
        }
        OutputShape { fields, index, is_open, is_shuffled }
    }

    pub fn unknown() -> Self {
        OutputShape::new(Vec::new(), true, false)
    }

    pub fn has_known_order(&self) -> bool {
        !self.is_open && !self.is_shuffled
    }

    pub fn lookup(&self, name: &Name) -> Lookup {
        match self.index.get(&name.key) {
            Some(Some(at)) => Lookup::Found(Slot::At(*at)),
            Some(None) => Lookup::Ambiguous,
            None if self.is_open => Lookup::Maybe(Slot::Named(name.clone())),
            None => Lookup::Missing,
        }
    }

    pub fn slot(&self, name: &Name) -> Option<Slot> {
        match self.lookup(name) {
            Lookup::Found(slot) | Lookup::Maybe(slot) => Some(slot),
            Lookup::Ambiguous | Lookup::Missing => None,
        }
    }

    pub fn name<'a>(&'a self, slot: &'a Slot) -> Option<&'a Name> {
        match slot {
            Slot::At(at) => self.fields.get(*at)?.name.as_ref(),
            Slot::Named(name) => Some(name),
        }
    }

    pub fn column(&self, source: usize, slot: Slot) -> Term {
        let class = match &slot {
            Slot::At(at) => self.fields.get(*at).map_or(Class::Unknown, |field| field.class),
            Slot::Named(_) => Class::Unknown,
        };
        Term::Column(ColumnRef { source, slot, class })
    }
}

#[derive(Default)]
pub struct Select {
    /// The token `select`.
    pub token: usize,
    pub sources: Vec<Source>,
    pub from: Option<JoinTree>,
    /// The equalities that `where` requires.
    pub equalities: Vec<Equality>,
    pub grouping: Option<Grouping>,
    pub windows: Vec<Window>,
    pub distinct: Option<Distinct>,
    /// One for each field of the node's shape.
    pub terms: Vec<Term>,
    /// One for each term.
    pub items: Vec<ColumnFlow>,
    /// The columns by which rows are grouped, or told to be the same.
    pub compared: Vec<Need>,
    /// The items that show all keys of its `group by`, and of its `distinct on`.
    pub grouped_by: Option<Vec<usize>>,
    pub distinct_by: Option<Vec<usize>>,
    /// The terms that `where` or `qualify` allows one value.
    pub fixed: Vec<Term>,
    /// The keys of its `order by`.
    pub order: Vec<Term>,
    /// The conditions of `where`.
    pub conditions: Vec<Term>,
    /// A call, or the `distinct on`, that takes rows in the order in which a subquery sorts them.
    pub relies_on_order: Option<usize>,
    /// An item may call a function that gives several rows.
    pub may_multiply: bool,
    /// The parts of `*` whose columns are not known.
    pub stars: Vec<Star>,
    /// A call that would make this an aggregate query, if it were an aggregate.
    pub possible_aggregate: Option<usize>,
    pub obstacle: Option<Obstacle>,
    /// The conditions that change with a model's window.
    pub window_filters: Vec<WindowFilter>,
}

impl Select {
    pub fn is_blocking(&self) -> bool {
        self.grouping.is_some() || self.distinct.is_some() || !self.windows.is_empty()
    }

    /// An output column in terms of the sources.
    pub fn term(&self, slot: &Slot) -> Term {
        let found = match slot {
            Slot::At(at) => self.terms.get(*at).cloned(),
            Slot::Named(name) => {
                let mut stars = self.stars.iter().filter(|star| !star.hidden.contains(name));
                match (stars.next().and_then(|star| star.source), stars.next()) {
                    (Some(source), None) => {
                        Some(self.sources[source].shape.column(source, slot.clone()))
                    }
                    _ => None,
                }
            }
        };
        found.unwrap_or_else(|| Term::opaque(Cause::Ambiguous, None))
    }

    /// A term over the sources, for people.
    pub fn describe(&self, term: &Term) -> Option<String> {
        term.sql(&|column| {
            Some(self.sources[column.source].shape.name(&column.slot)?.text.to_string())
        })
    }
}

/// One item of a `from`.
pub struct Source {
    pub node: NodeId,
    /// Its alias, or else the last part of its name.
    pub name: Option<Name>,
    /// The node's shape, with the names that an alias gives its columns.
    pub shape: Rc<OutputShape>,
    pub site: Option<Site>,
    /// It is worked out for each row of the sources before it.
    pub is_lateral: bool,
    /// For a lateral subquery that only names expressions of those sources: the expressions.
    pub inlined: Vec<Term>,
}

impl Source {
    /// A column of the source at `index`.
    pub fn column(&self, index: usize, slot: Slot) -> Term {
        let inlined = match slot {
            Slot::At(at) => self.inlined.get(at).filter(|term| term.first_opaque().is_none()),
            Slot::Named(_) => None,
        };
        inlined.cloned().unwrap_or_else(|| self.shape.column(index, slot))
    }
}

/// Text that can be wrapped as `(select COLUMNS from TEXT where ...) as ALIAS`.
#[derive(Debug, Clone)]
pub struct Site {
    pub bytes: Range<usize>,
    pub alias: Option<String>,
    pub columns: String,
}

pub enum JoinTree {
    Source(usize),
    Join(Box<Join>),
}

impl JoinTree {
    /// The sources under it, which are numbered in a row.
    pub fn sources(&self) -> Range<usize> {
        match self {
            JoinTree::Source(index) => *index..index + 1,
            JoinTree::Join(join) => join.sources.clone(),
        }
    }
}

pub struct Join {
    pub kind: JoinKind,
    pub left: JoinTree,
    pub right: JoinTree,
    pub sources: Range<usize>,
    pub equalities: Vec<Equality>,
    /// Pairs of terms of which it requires the first to be no greater than the second.
    pub orderings: Vec<[Term; 2]>,
}

/// Semi, anti and as-of joins count as outer joins: one side's rows decide the result's.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum JoinKind {
    Inner,
    Left,
    Right,
    Full,
}

#[derive(Debug, Clone)]
pub struct Equality(pub Term, pub Term);

#[derive(Default)]
pub struct Grouping {
    /// The keys of every group.
    pub keys: Vec<Term>,
    /// Keys that `rollup`, `cube` or `grouping sets` leave out of some groups.
    pub rolled: Vec<Term>,
    /// It has any of those three.
    pub has_sets: bool,
    /// With no `group by`, the aggregate that makes one group of all rows.
    pub total: Option<usize>,
}

#[derive(Default)]
pub struct Window {
    pub token: usize,
    pub partition: Vec<Term>,
    pub order: Vec<Term>,
    pub frame: Option<Frame>,
    /// It has a `rows` frame, which tells rows apart that tie.
    pub counts_rows: bool,
    /// Its whole definition was found.
    pub is_understood: bool,
}

/// A `range` frame that reaches only so many seconds from the row's `order` value.
pub struct Frame {
    pub order: Term,
    pub before: i64,
    pub after: i64,
}

pub enum Distinct {
    Rows,
    On(Vec<Term>),
}

pub struct Star {
    /// `None` if it is not known where the columns come from.
    pub source: Option<usize>,
    pub hidden: Vec<Name>,
}

pub struct WindowFilter {
    /// A token that changes with the window.
    pub token: usize,
    pub columns: Vec<ColumnRef>,
    pub lower: Option<Term>,
    pub upper: Option<Term>,
}
