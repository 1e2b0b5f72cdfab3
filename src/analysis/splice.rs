//! Wraps inputs in filters by adding text to a query, which leaves all else as it was written.

use super::adapter::Adapter;
use super::plan::{Lookup, OperatorKind, QueryPlan, Site, Source};
use super::term::Term;

impl Source {
    /// A stored table as it is outside the query, without the names that an alias gives it.
    pub fn unaliased(&self, plan: &QueryPlan) -> Option<Source> {
        let node = &plan.nodes[self.node];
        let OperatorKind::Table(Some(table)) = &node.kind else { return None };
        let name = table.parts.last().map(|name| plan.adapter.catalog_name(name));
        let shape = node.shape.clone();
        Some(Source {
            node: self.node,
            name,
            shape,
            site: None,
            is_lateral: false,
            inlined: Vec::new(),
        })
    }

    /// A term over this source's columns, as SQL for the filter around it.
    pub fn filter_sql(&self, term: &Term, adapter: Adapter) -> Option<String> {
        term.sql(&|column| {
            let name = self.shape.name(&column.slot)?;
            if matches!(self.shape.lookup(name), Lookup::Ambiguous) {
                return None;
            }
            // On BigQuery a table's name hides a column of that name.
            match (adapter, &self.name) {
                (Adapter::BigQuery, Some(own)) if own == name => {
                    Some(format!("{0}.{0}", name.sql()))
                }
                _ => Some(name.sql()),
            }
        })
    }
}

pub fn splice<'s>(sql: &str, filters: impl IntoIterator<Item = (&'s Site, String)>) -> String {
    let mut additions: Vec<(usize, String)> = Vec::new();
    for (site, condition) in filters {
        let alias = site.alias.as_ref().map_or(String::new(), |alias| format!(" as {alias}"));
        additions.push((site.bytes.start, format!("(select {} from ", site.columns)));
        // `"table"where` would do without the space, but `as alias` must not touch the next word.
        let touches =
            sql[site.bytes.end..].starts_with(|c: char| !c.is_whitespace() && !"),;".contains(c));
        let space = if touches { " " } else { "" };
        additions.push((site.bytes.end, format!(" where {condition}){alias}{space}")));
    }
    additions.sort_by_key(|(at, _)| *at);
    let mut spliced = String::with_capacity(sql.len() + 128 * additions.len());
    let mut copied = 0;
    for (at, text) in additions {
        spliced.push_str(&sql[copied..at]);
        spliced.push_str(&text);
        copied = at;
    }
    spliced + &sql[copied..]
}

/// Names for a reason: `a`, `a and b`, or `a, b and 3 more`.
pub fn listed(names: impl IntoIterator<Item = String>) -> String {
    let mut unique: Vec<String> = Vec::new();
    for name in names {
        if !unique.contains(&name) {
            unique.push(name);
        }
    }
    match &unique[..] {
        [first, second] => format!("{first} and {second}"),
        [first, second, rest @ ..] => format!("{first}, {second} and {} more", rest.len()),
        _ => unique.concat(),
    }
}
