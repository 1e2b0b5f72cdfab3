//! A proved cut by key, which writes the query for any bucket.

use super::parse::shorten;
use super::plan::{OperatorKind, QueryPlan, Site, Source};
use super::push::{Demand, Placement, PushContext, Pusher, has_few_values};
use super::splice::{listed, splice};
use super::term::{Slot, Term};
use super::{Obstacle, Question, TableName, column_names};

#[derive(Debug, Clone)]
pub struct KeyCut {
    sql: String,
    inputs: Vec<KeyInput>,
    /// The tables that are read somewhere with no filter of their own.
    whole: Vec<TableName>,
    /// Those of them that each chunk groups or ranks whole.
    pub grouped_whole: Vec<TableName>,
    names: Vec<String>,
    output_columns: Option<Vec<String>>,
    /// How many operators that hold many rows still see all of them.
    pub(super) unlimited_operators: usize,
}

#[derive(Debug, Clone)]
struct KeyInput {
    site: Site,
    label: String,
    key: Vec<String>,
    table: Option<TableName>,
    /// The key over a stored table's own column names.
    own_key: Option<Vec<String>>,
}

impl KeyCut {
    /// The pinned key, or else the one that leaves the least work to be done whole.
    pub(super) fn find(context: PushContext, question: &Question) -> Result<KeyCut, Obstacle> {
        let plan = context.plan;
        let is_pinned = !question.key.is_empty();
        let preferred = if is_pinned { question.key } else { question.unique_key };
        let pusher = Pusher::new(context).preferring(preferred, is_pinned);
        let slots: Vec<Slot> = preferred
            .iter()
            .filter_map(|name| column_names::output_slot(plan, question, name))
            .collect();
        let column = |slot: &Slot| plan.nodes[plan.root].shape.column(0, slot.clone());
        let by = |slots: &[Slot]| {
            (Demand::Key(slots.iter().map(column).collect()), Some(slots.to_vec()))
        };
        let mut attempts = vec![(Demand::AnyKey, None)];
        if !slots.is_empty() && slots.len() == preferred.len() {
            attempts.insert(0, by(&slots));
        }
        if !is_pinned {
            let others = (0..plan.nodes[plan.root].shape.fields.len().min(8)).map(Slot::At);
            let shape = &plan.nodes[plan.root].shape;
            let singles = slots.iter().cloned().chain(others).filter(|slot| {
                !has_few_values(
                    shape.name(slot).map_or("", |name| &name.text),
                    column(slot).class(),
                )
            });
            attempts.extend(singles.map(|slot| by(&[slot])));
        }
        let mut best: Option<KeyCut> = None;
        let mut obstacle = None;
        for (demand, shown) in attempts {
            let placed =
                pusher.settle(&demand).map_err(|blocked| Obstacle::clone(&blocked.obstacle));
            match placed.and_then(|placement| KeyCut::new(plan, question, &placement, shown)) {
                Ok(cut) if cut.unlimited_operators == 0 || is_pinned => return Ok(cut),
                Ok(cut)
                    if best
                        .as_ref()
                        .is_none_or(|best| cut.unlimited_operators < best.unlimited_operators) =>
                {
                    best = Some(cut);
                }
                Ok(_) => {}
                Err(found) if obstacle.is_none() || (demand == Demand::AnyKey && !is_pinned) => {
                    obstacle = Some(found);
                }
                Err(_) => {}
            }
        }
        best.ok_or_else(|| obstacle.unwrap_or_else(no_key))
    }

    fn new(
        plan: &QueryPlan,
        question: &Question,
        placement: &Placement,
        shown: Option<Vec<Slot>>,
    ) -> Result<KeyCut, Obstacle> {
        let inputs = placement.filters.iter().map(|filter| {
            let (source, key) = (filter.source, filter.demands.first()?.terms());
            let label = match &plan.nodes[source.node].kind {
                OperatorKind::Table(Some(table)) => table.parts.last().cloned(),
                _ => source.name.as_ref().map(|name| name.text.to_string()),
            };
            let key = |source: &Source| -> Option<Vec<String>> {
                key.iter().map(|term| source.filter_sql(term, plan.adapter)).collect()
            };
            Some(KeyInput {
                site: filter.site.clone(),
                label: label.unwrap_or_default(),
                key: key(source)?,
                table: plan.table(source.node).cloned(),
                own_key: source.unaliased(plan).and_then(|own| key(&own)),
            })
        });
        let output_name = |slot: &Slot| column_names::output_name(plan, question, slot);
        let output_columns: Option<Vec<String>> = shown
            .or(placement.shown.clone())
            .and_then(|slots| slots.iter().map(output_name).collect());
        let input_names = || {
            let first = placement.filters.iter().rfind(|filter| filter.is_driving)?;
            let name = |term: &Term| {
                term.sql(&|column| Some(first.source.shape.name(&column.slot)?.text.to_string()))
            };
            first.demands.first()?.terms().iter().map(name).collect()
        };
        let is_unlimited =
            |id: &&usize| plan.nodes[**id].reads_table && plan.nodes[**id].is_blocking();
        Ok(KeyCut {
            sql: plan.text.sql.to_owned(),
            inputs: inputs.rev().collect::<Option<_>>().ok_or_else(no_key)?,
            whole: placement.whole.iter().filter_map(|id| plan.table(*id).cloned()).collect(),
            grouped_whole: placement.grouped_whole(plan),
            names: output_columns.clone().or_else(input_names).unwrap_or_default(),
            output_columns,
            unlimited_operators: placement.whole.iter().filter(is_unlimited).count(),
        })
    }

    /// The query with its inputs limited to one bucket. `condition` gets the SQL of the key's
    /// values at one input, and must hold for each key, null or not, in exactly one bucket.
    pub fn limit(&self, condition: &dyn Fn(&[String]) -> String) -> String {
        splice(&self.sql, self.inputs.iter().map(|input| (&input.site, condition(&input.key))))
    }

    /// SQL for the key's values over the table's own columns, if every read of it is limited by
    /// just those.
    pub fn key_of(&self, table: &TableName) -> Option<Vec<String>> {
        if self.whole.iter().any(|name| name.may_equal(table)) {
            return None;
        }
        let is_it =
            |input: &&KeyInput| input.table.as_ref().is_some_and(|name| name.may_equal(table));
        let mut keys = self.inputs.iter().filter(is_it).map(|input| input.own_key.as_ref());
        let first = keys.next()??;
        keys.all(|key| key == Some(first)).then(|| first.clone())
    }

    /// The key, for people.
    pub fn names(&self) -> Vec<String> {
        self.names.clone()
    }

    /// The output columns that hold the key, if every row shows it unchanged.
    pub fn output_columns(&self) -> Option<Vec<String>> {
        self.output_columns.clone()
    }

    pub fn reason(&self) -> String {
        let inputs = listed(self.inputs.iter().map(|input| format!("`{}`", shorten(&input.label))));
        format!("each chunk limits {inputs} to one bucket of `{}`", shorten(&self.names.join(", ")))
    }
}

fn no_key() -> Obstacle {
    Obstacle::new("no key", "no column makes a key".into())
}
