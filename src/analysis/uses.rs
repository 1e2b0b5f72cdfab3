//! What one piece of a query takes from the relations beneath it.

use super::term::Slot;

/// A node comes after all that it reads.
pub type NodeId = usize;

/// A part of a relation.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Need {
    /// Which rows it has, and their order.
    Rows(NodeId),
    Column(NodeId, Slot),
    /// All of its columns.
    Columns(NodeId),
    /// The columns that its shape does not list.
    Unlisted(NodeId),
}

/// Something besides the inputs that a value depends on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Mark {
    pub kind: MarkKind,
    /// The token at which it starts.
    pub token: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum MarkKind {
    /// A constant expression that reads the clock.
    Clock,
    /// `random()`, a UUID or a sequence.
    Chance,
    /// A call whose result depends on the order in which rows arrive.
    Order,
    /// A user's function that is not known to be stable.
    UserFunction,
    /// A user's function that reads the clock, which cannot be pinned there.
    HiddenClock,
    DistinctOn,
    Limit,
    Sample,
}

/// What an expression reads directly.
#[derive(Debug, Clone, Default)]
pub struct Uses {
    pub needs: Vec<Need>,
    pub marks: Vec<Mark>,
    /// Aliases of its own select. They become needs once that has a node.
    pub aliases: Vec<super::adapter::Name>,
}

impl Uses {
    pub fn of(needs: Vec<Need>) -> Self {
        Uses { needs, ..Uses::default() }
    }

    pub fn add(&mut self, other: Uses) {
        self.needs.extend(other.needs);
        self.marks.extend(other.marks);
        self.aliases.extend(other.aliases);
    }

    pub fn mark(&mut self, kind: MarkKind, token: usize) {
        self.marks.push(Mark { kind, token });
    }
}

/// One column of a select list.
#[derive(Debug, Clone, Default)]
pub struct ColumnFlow {
    pub uses: Uses,
    /// The whole of it is the expression of its one clock mark.
    pub is_clock: bool,
    pub is_from_star: bool,
    /// It has an aggregate or a window function.
    pub is_folded: bool,
}
