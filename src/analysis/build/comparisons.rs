//! Reads what a select compares its rows by: `group by`, `distinct` and `order by`.

use sqlparser::ast::{self, GroupByExpr, OrderBy, OrderByKind};

use super::Builder;
use super::names::Keys;
use super::outputs::Outputs;
use super::scope::Clause;
use super::select::SelectDraft;
use crate::analysis::term::Slot;
use crate::analysis::uses::{MarkKind, Need, Uses};

#[derive(Default)]
pub struct Comparisons {
    /// The keys that are a column or an item.
    pub compared: Uses,
    /// The items that are keys by their position.
    positions: Vec<usize>,
    /// Those that are keys because all are.
    items: Vec<usize>,
    /// The columns behind a `*` are keys too.
    takes_unlisted: bool,
    pub grouped_by: Option<Vec<usize>>,
    pub distinct_by: Option<Vec<usize>>,
}

impl Builder<'_> {
    pub(super) fn comparisons(
        &mut self,
        syntax: &ast::Select,
        order_by: Option<&OrderBy>,
        token: usize,
        outputs: &Outputs,
        draft: &mut SelectDraft,
    ) -> Comparisons {
        let count = outputs.items.len();
        let every_item = |items: Vec<usize>| Keys {
            shown: outputs.stars.is_empty().then(|| items.clone()),
            items,
            ..Keys::default()
        };
        let mut takes_unlisted = false;
        let grouped = match &syntax.group_by {
            GroupByExpr::All(_) => {
                takes_unlisted = true;
                Some(every_item((0..count).filter(|at| !outputs.items[*at].is_folded).collect()))
            }
            GroupByExpr::Expressions(keys, _) if keys.is_empty() => None,
            GroupByExpr::Expressions(keys, _) => {
                Some(self.keys(keys, Clause::GroupBy, outputs, draft))
            }
        };
        let distinct = match &syntax.distinct {
            None | Some(ast::Distinct::All) => None,
            Some(ast::Distinct::Distinct) => {
                takes_unlisted = true;
                // Several columns that are distinct together name no thing, and so are no key.
                let keys = every_item((0..count).collect());
                Some(Keys { shown: keys.shown.filter(|_| count == 1), ..keys })
            }
            Some(ast::Distinct::On(keys)) => {
                draft.found.uses.mark(MarkKind::DistinctOn, token);
                Some(self.keys(keys, Clause::Late, outputs, draft))
            }
        };
        let sorted = order_by.map(|order| match &order.kind {
            OrderByKind::All(_) => {
                takes_unlisted = true;
                every_item((0..count).collect())
            }
            OrderByKind::Expressions(keys) => {
                self.keys(keys.iter().map(|key| &key.expr), Clause::OrderBy, outputs, draft)
            }
        });
        let shown = |keys: &Option<Keys>| keys.as_ref().and_then(|keys| keys.shown.clone());
        let (grouped_by, distinct_by) = (shown(&grouped), shown(&distinct));

        let mut compared = Uses::default();
        let (mut positions, mut items) = (Vec::new(), Vec::new());
        for keys in [grouped, distinct, sorted].into_iter().flatten() {
            compared.add(keys.plain);
            positions.extend(keys.positions);
            items.extend(keys.items);
        }
        Comparisons { compared, positions, items, takes_unlisted, grouped_by, distinct_by }
    }

    /// Adds the keys that are items of the select, once it is known to be the node `id`.
    pub(super) fn bind_positions(&mut self, found: &mut Comparisons, id: usize, outputs: &Outputs) {
        let needs = &mut found.compared.needs;
        for at in &found.positions {
            let is_certain = *at < outputs.by_position.len();
            needs.push(if is_certain {
                Need::Column(id, Slot::At(*at))
            } else {
                Need::Columns(id)
            });
        }
        needs.extend(found.items.iter().map(|at| Need::Column(id, Slot::At(*at))));
        if found.takes_unlisted && !outputs.stars.is_empty() {
            needs.push(Need::Unlisted(id));
        }
        if !found.positions.is_empty() {
            self.plan.required.push(Need::Columns(id));
        }
    }
}
