//! Compares two versions of a query: which columns differ, or whether the rows may.
//!
//! All but the items of the select lists must be the same. Then a column has changed if its
//! lineage leads through other items than it did, and so have the rows.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::ControlFlow;

use sqlparser::ast::{self, SelectItem, VisitMut, VisitorMut};

use super::flow::Flow;
use super::plan::{OperatorKind, QueryPlan, Select};
use super::term::Slot;
use super::uses::{Need, NodeId};
use super::{Change, ChangedColumns, ColumnChange, Question};

/// How the result of `new` differs from that of `old`, over the same inputs.
pub fn compare_queries(old: &str, new: &str, adapter: &str) -> Change {
    let columns =
        super::on_big_stack(|| Version::of(old, adapter)?.to(&Version::of(new, adapter)?));
    columns.flatten().map_or(Change::Rows, Change::Columns)
}

/// The SQL of some items, each with the number of its select.
type Items = BTreeSet<(usize, String)>;

struct Version {
    /// The query with only the stars left in its select lists.
    frame: String,
    lists: Vec<SelectList>,
    rows: Items,
    /// What the columns behind a `*` over a table are made of.
    unlisted: Items,
    /// By their names in lower case.
    named: BTreeMap<String, Items>,
    /// The output columns that have no name, or share one.
    unnamed: Vec<Items>,
}

struct SelectList {
    /// The name, or else the SQL, of each item and star.
    labels: Vec<String>,
    /// All else by which its items can decide its rows.
    row_rules: Vec<String>,
}

impl Version {
    fn of(sql: &str, adapter: &str) -> Option<Self> {
        // With tables given, nothing is taken on trust about those that are not among them.
        let tables = HashMap::new();
        let question = Question { sql, adapter, tables: Some(&tables), ..Question::default() };
        let plan = super::build::build(&question, None).ok()?;
        let has_opaque = plan.nodes.iter().any(|node| matches!(node.kind, OperatorKind::Opaque(_)));
        if plan.obstacle.is_some() || has_opaque {
            return None;
        }
        let (mut query, _) = super::parse::parse(sql, plan.adapter).ok()?;
        let mut reader =
            SelectListRemover { plan: &plan, adapter, lists: Vec::new(), items: HashMap::new() };
        let _ = query.visit(&mut reader);

        let (flow, root) = (Flow::new(&plan), plan.root);
        let behind = |need: Need| -> Items {
            let needs = flow.follow([need]).needs.into_iter();
            needs.filter_map(|need| reader.items.get(&need).cloned()).collect()
        };
        let fields = &plan.nodes[root].shape.fields;
        let names: Vec<_> =
            fields.iter().map(|it| it.name.as_ref().map(|name| name.text.to_lowercase())).collect();
        let (mut named, mut unnamed) = (BTreeMap::new(), Vec::new());
        for (at, name) in names.iter().enumerate() {
            let items = behind(Need::Column(root, Slot::At(at)));
            match name.clone().filter(|_| names.iter().filter(|it| *it == name).count() == 1) {
                Some(name) => drop(named.insert(name, items)),
                None => unnamed.push(items),
            }
        }
        let (rows, unlisted) = (behind(Need::Rows(root)), behind(Need::Unlisted(root)));
        Some(Version {
            frame: query.to_string(),
            rows,
            unlisted,
            named,
            unnamed,
            lists: reader.lists,
        })
    }

    /// None if the rows may differ.
    fn to(&self, new: &Version) -> Option<ChangedColumns> {
        let is_alike = |(old, new): (&SelectList, &SelectList)| {
            old.row_rules == new.row_rules && old.shared_with(new).eq(new.shared_with(old))
        };
        let has_same_rows = (&self.frame, &self.rows, &self.unlisted, &self.unnamed)
            == (&new.frame, &new.rows, &new.unlisted, &new.unnamed)
            && self.lists.iter().zip(&new.lists).all(is_alike);
        let change = |name: &String| match (self.named.get(name), new.named.get(name)) {
            (None, _) => Some((name.clone(), ColumnChange::Added)),
            (_, None) => Some((name.clone(), ColumnChange::Removed)),
            (was, is) => (was != is).then(|| (name.clone(), ColumnChange::Redefined)),
        };
        has_same_rows
            .then(|| self.named.keys().chain(new.named.keys()).filter_map(change).collect())
    }
}

impl SelectList {
    /// In this list's order.
    fn shared_with(&self, other: &SelectList) -> impl Iterator<Item = &String> {
        self.labels.iter().filter(|label| other.labels.contains(label))
    }
}

/// Takes the items out of each select list.
struct SelectListRemover<'p> {
    plan: &'p QueryPlan<'p>,
    adapter: &'p str,
    lists: Vec<SelectList>,
    items: HashMap<Need, (usize, String)>,
}

impl VisitorMut for SelectListRemover<'_> {
    type Break = ();

    fn pre_visit_select(&mut self, syntax: &mut ast::Select) -> ControlFlow<()> {
        let as_written = |item: &SelectItem| item.to_string();
        let whole: Vec<String> = syntax.projection.iter().map(as_written).collect();
        let list = self.trace(syntax, &whole);
        self.lists.push(list.unwrap_or(SelectList { labels: Vec::new(), row_rules: whole }));
        syntax.projection.retain(|item| !is_expression(item));
        ControlFlow::Continue(())
    }
}

fn is_expression(item: &SelectItem) -> bool {
    matches!(item, SelectItem::UnnamedExpr(_) | SelectItem::ExprWithAlias { .. })
}

impl<'p> SelectListRemover<'p> {
    /// The one node that was made of a select, if all of its columns can be followed.
    fn node_of(&self, syntax: &ast::Select) -> Option<(NodeId, &'p Select)> {
        let token = self.plan.text.index(syntax.select_token.0.span)?;
        let mut nodes =
            self.plan.nodes.iter().enumerate().filter_map(|(id, node)| match &node.kind {
                OperatorKind::Select(select) if select.token == token => Some((id, &**select)),
                _ => None,
            });
        let (id, select) = nodes.next().filter(|_| nodes.next().is_none())?;
        let is_traced = select.stars.iter().all(|star| star.source.is_some());
        let may_be_a_total = select.grouping.is_none() && select.possible_aggregate.is_some();
        (select.obstacle.is_none() && is_traced && !may_be_a_total).then_some((id, select))
    }

    /// `sql` has the text of each entry of the list. None if they cannot be told apart.
    fn trace(&mut self, syntax: &ast::Select, sql: &[String]) -> Option<SelectList> {
        let (id, select) = self.node_of(syntax)?;
        let entries: Vec<_> =
            (0..sql.len()).filter(|at| is_expression(&syntax.projection[*at])).collect();
        let slots: Vec<_> =
            (0..select.items.len()).filter(|at| !select.items[*at].is_from_star).collect();
        if entries.len() != slots.len() {
            return None;
        }
        let label_of = |slot: usize| {
            let name = self.plan.nodes[id].shape.fields.get(slot)?.name.as_ref();
            name.map(|name| name.key.to_string())
        };
        let (mut labels, mut row_rules) =
            (sql.to_vec(), vec![select.grouping.is_some().to_string()]);
        for (entry, slot) in entries.into_iter().zip(slots) {
            labels[entry] = label_of(slot).unwrap_or_else(|| sql[entry].clone());
            if select.may_multiply && super::calls_unknown_function(&sql[entry], self.adapter) {
                row_rules.push(sql[entry].clone());
            }
            let item = (self.lists.len(), sql[entry].clone());
            self.items.insert(Need::Column(id, Slot::At(slot)), item);
        }
        // A key such as the 2 of `group by 2` must stay the same column.
        row_rules.extend(select.compared.iter().filter_map(|need| match need {
            Need::Column(own, Slot::At(slot)) if *own == id => {
                Some(label_of(*slot).unwrap_or_default())
            }
            _ => None,
        }));
        Some(SelectList { labels, row_rules })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// In `sql`, `[old|new]` stands for what differs.
    fn changes(sql: &str) -> String {
        let version = |side: usize| -> String {
            let parts = sql.split(['[', ']']).enumerate();
            parts.map(|(at, part)| part.split('|').nth(side * (at % 2)).unwrap()).collect()
        };
        match compare_queries(&version(0), &version(1), "duckdb") {
            Change::Rows => "rows".into(),
            Change::Columns(columns) => {
                let mark = |change| match change {
                    ColumnChange::Added => '+',
                    ColumnChange::Removed => '-',
                    ColumnChange::Redefined => '~',
                };
                let marked = columns.into_iter().map(|(name, it)| format!("{}{name}", mark(it)));
                marked.collect::<Vec<_>>().join(" ")
            }
        }
    }

    #[test]
    fn an_edited_item_changes_the_columns_that_it_reaches() {
        for (sql, expected) in [
            ("select a, [|b * 2 as c,] d from t", "+c"),
            ("select a[, b|] from t where b > 0", "-b"),
            ("select a as [x|y] from t", "-x +y"),
            ("select a, [b|b + 1] as X from t", "~x"),
            ("[select|SELECT] a [|-- note\n] from t", ""),
            ("select *[|, a + 1 as b] from t", "+b"),
            (
                "with c as (select a, [1|2] as b from t) select a, b + 1 as x, b as y from c",
                "~x ~y",
            ),
            ("with c as (select a, [1|2] as b from t) select a from c", ""),
            ("with c as (select *[|, 1 as b] from t) select * from c", "+b"),
            ("select a, sum(b) as s[|, max(b) as m] from t group by 1", "+m"),
            ("select a, [sum|max](b) as s from t group by all", "~s"),
            ("select a, b from t union all select a, [1|2] from u", "~b"),
            ("select a, (select [max|min](n) from u) as m from t", "~m"),
            ("select a, my_function(b) as f[|, 1 as c] from t", "+c"),
            ("select a, [1|2] as b, b + 1 as c from t", "~b ~c"),
            ("select x, y from (select a, [1|2] from t) s(x, y)", "~y"),
            ("select a[|, rank() over (order by b) as r] from t", "+r"),
        ] {
            assert_eq!(changes(sql), expected, "{sql}");
        }
    }

    #[test]
    fn all_else_changes_the_rows() {
        for sql in [
            "select a from t where a > [1|2]",
            "select a from [t|u]",
            "select t.a[|, u.b] from t [|left join u using (id)]",
            "select [a, b|b, a] from t",
            "select [a, *|*, a] from t",
            "select distinct a[|, b] from t",
            "select a[|, b], count(*) as n from t group by all",
            "select [a|b] as k, count(*) as n from t group by 1",
            "select 1 as a[|, count(*) as n] from t",
            "select a[|, unnest(b) as x] from t",
            "select a, generate_series(1, [2|3]) as x from t",
            "select a[|, my_function(b) as x] from t",
            "select a[|, a + 1] from t",
            "select a[|, b as a] from t",
            "select a, [1|2] as b from t union select a, 1 from u",
            "select a, [1|2] as b from t where b > 1",
            "select a[|, 1 as b] from t where b > 1",
            "select a from (select a, [1|2] as b from t) where b > 1",
            "select a from t where a in (select [b|c] from u)",
            "select a, [b|c] as x from t order by x limit 3",
            "select a, rank() over (order by [b|c]) as r from t qualify r = 1",
            "select a, b from (select [z, |]a, b from t order by 2 limit 3) where a > b",
            "select u.x from (select a[|, b] from t) natural join u",
            "select * replace ([1|2] as a) from t",
            "select [1 as n, |]* from t union all select *[, 1|] from u",
            "select columns('[a|b]') from t",
            "with recursive r as (select [1|2] as n union all select n + 1 from r) select n from r",
            "select [a|b] as x frm t",
        ] {
            assert_eq!(changes(sql), "rows", "{sql}");
        }
    }
}
