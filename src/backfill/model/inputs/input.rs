//! The tables and views that a query reads, and what could not be found out about them.

use crate::analysis::TableName;
use crate::sql::Relation;
use crate::sql::scan::{self, NamePart};
use crate::warehouse::{Column, Dialect};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Input {
    /// By the names that the catalog holds.
    pub relation: Relation,
    /// All of them. Empty if it cannot be described.
    pub columns: Vec<Column>,
    /// A view that could not be spliced, so the SQL reads it as it would a table.
    pub is_view: bool,
    /// The SQL names it. False for a table that lies only beneath such a view.
    pub is_named: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Inputs {
    /// Each once. With a `gap`, those whose names could be found.
    pub tables: Vec<Input>,
    /// Every view on the way, spliced or not, with its definition.
    pub views: Vec<(Relation, String)>,
    pub gap: Option<Gap>,
}

/// What a query may read besides its known inputs. Each holds the reason, as a clause for a message.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Gap {
    /// Further tables of this database: through a user's function, a temporary table, or SQL that does not parse.
    Tables(String),
    /// Anything: files, table functions, a query in a string, or a view that cannot be seen into.
    Anything(String),
}

#[derive(Debug, Clone)]
pub struct Expanded {
    /// It names its tables in full.
    pub sql: String,
    pub inputs: Inputs,
}

impl Inputs {
    /// Of a query whose names have not been looked up.
    pub fn unknown() -> Self {
        let gap = Gap::Anything("its inputs have not been looked up".into());
        Inputs { tables: Vec::new(), views: Vec::new(), gap: Some(gap) }
    }

    /// `sql` with `with(relation)`, a name or a query in parentheses, in the place of each of these
    /// tables for which it gives one. The query goes on knowing the table by the same alias.
    pub fn replace(
        &self,
        dialect: &dyn Dialect,
        sql: &str,
        with: &dyn Fn(&Relation) -> Option<String>,
    ) -> String {
        let sql = dialect.respelled(sql.to_owned());
        let reads = scan::reads(&sql).tables;
        let replacements: Vec<_> = (reads.iter())
            .filter_map(|read| Some((read, with(&self.called(&read.name)?.relation)?)))
            .collect();
        scan::replace_reads(&sql, &replacements)
    }

    pub fn find(&self, name: &TableName) -> Option<&Input> {
        self.called(&parts_of(name))
    }

    /// Letter case counts only between tables that differ in nothing else.
    fn called(&self, name: &[NamePart]) -> Option<&Input> {
        let is_spelled = |input: &Input, same: &dyn Fn(&NamePart, &str) -> bool| {
            let parts: Vec<&str> = input.relation.parts().collect();
            name.iter().rev().zip(parts.iter().rev()).all(|(part, own)| same(part, own))
        };
        let loosely = |part: &NamePart, own: &str| part.text.to_lowercase() == own.to_lowercase();
        let exactly = |part: &NamePart, own: &str| match part.is_quoted {
            true => part.text == own,
            false => own == own.to_lowercase() || own == own.to_uppercase(),
        };
        let candidates = self.tables.iter().filter(|input| is_spelled(input, &loosely));
        candidates.min_by_key(|input| (!input.is_named, !is_spelled(input, &exactly)))
    }
}

impl Gap {
    pub fn reason(&self) -> &str {
        let (Gap::Tables(reason) | Gap::Anything(reason)) = self;
        reason
    }
}

/// The parts of a name that the analysis has found, each with whether it is quoted.
pub(super) fn parts_of(name: &TableName) -> Vec<NamePart> {
    let read = scan::reads(&format!("from {}", name.sql)).tables.pop();
    read.map_or_else(|| scan::name_parts(&name.sql), |read| read.name)
}
