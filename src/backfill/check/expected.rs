//! The rows that a backfill would give, as queries, and their comparison with other rows.

use super::reader::PinnedReader;
use super::subject::CheckedModel;
use crate::analysis::KeyCut;
use crate::backfill::conditions::{in_buckets, names, shares_key, within};
use crate::backfill::error::{RunError, RunResult};
use crate::backfill::ledger::Buckets;
use crate::backfill::model::{Form, MethodConstraints, Strategy, choose, cut_by_time, key_values};
use crate::compare::{self, Pair, Side, TableDiff, times};
use crate::error::{Error, Result};
use crate::sql::subquery;
use crate::sql::time::{TimeColumn, TimeRange};
use crate::warehouse::{Column, Engine, Fault, TableConfig, find};
use crate::window::{Span, Unit};

/// More would make a statement that some engines refuse to plan.
const RUNS_IN_A_STATEMENT: usize = 16;
/// If this small a share of the keys is still too much, their number is not the cause.
const FEWEST_BUCKETS: u32 = 64;

pub struct Expected<'e> {
    engine: &'static dyn Engine,
    subject: &'e CheckedModel<'e>,
    /// For a model that is defined by its runs: the window of each, oldest first.
    runs: Vec<Span>,
    /// The key by which a later run's rows replace an earlier one's.
    merge_key: Vec<String>,
}

/// Some rows of both sides, which one statement can compare.
#[derive(Clone)]
struct Portion<'p> {
    times: Vec<TimeRange>,
    runs: &'p [Span],
    buckets: Buckets,
    /// Whether the inputs are limited too, and not just the output.
    uses_cut: bool,
}

impl<'e> Expected<'e> {
    pub fn of(engine: &'static dyn Engine, subject: &'e CheckedModel<'e>) -> Result<Self> {
        let CheckedModel { model, query, time, .. } = subject;
        let mut expected = Expected { engine, subject, runs: Vec::new(), merge_key: Vec::new() };
        let (unit, history) = match (model.form, query.window) {
            (Form::Batches(size), Some(history)) => (size, history.widened_to(size)),
            (Form::Days, Some(history)) => (Unit::Day, history.widened_to(Unit::Day)),
            _ => return Ok(expected),
        };
        if model.queries_itself {
            return Err(Error::refused("its Jinja queries its table as each run left it"));
        }
        expected.merge_key = Strategy::of(model, &query.columns, time.as_ref())?.key().to_vec();
        let merges = !expected.merge_key.is_empty();
        let has_predicates = ["predicates", "incremental_predicates"]
            .iter()
            .any(|key| !model.node.setting(key).is_null());
        if merges && (has_predicates || model.reads_itself) {
            return Err(Error::refused("its rows depend on the table as each merge left it"));
        }
        let constraints = MethodConstraints { merges, ..MethodConstraints::default() };
        expected.runs = match choose(model, query, &constraints)?.fixed {
            Some(_) => history.chunks(unit.times(1)).collect(),
            None => vec![history],
        };
        Ok(expected)
    }

    /// Whether a live row keeps an earlier run's row with its key out of the comparison.
    pub fn merges(&self) -> bool {
        !self.merge_key.is_empty()
    }

    /// Compares the rows of `times` in `old`, which is fit to follow `from`, with the right ones.
    pub fn compare(
        &self,
        reader: &mut PinnedReader,
        old: &str,
        times: &[TimeRange],
    ) -> RunResult<TableDiff> {
        let (mut waiting, mut all) = (self.portions(times), None::<TableDiff>);
        waiting.reverse();
        while let Some(portion) = waiting.pop() {
            let warehouse = self.subject.model.env.warehouse;
            match self.with_pair(old, &portion, |pair| compare::compare(reader, warehouse, pair))? {
                Ok(more) => {
                    all = Some(match all {
                        Some(all) => all.with(more),
                        None => more,
                    })
                }
                Err(failure) => match self.instead_of(&portion, failure.fault) {
                    Some(others) => waiting.extend(others),
                    None => return Err(RunError::new(failure.error, failure.fault)),
                },
            }
        }
        Ok(all.unwrap_or_default())
    }

    /// The statements that `compare` starts with.
    pub fn digest_statements(
        &self,
        reader: &mut PinnedReader,
        times: &[TimeRange],
    ) -> RunResult<Vec<String>> {
        let (warehouse, mut statements) = (self.subject.model.env.warehouse, Vec::new());
        for portion in self.portions(times) {
            let statement = |pair: &Pair| compare::digest_statement(reader, warehouse, pair);
            let statement = self.with_pair(&self.subject.live, &portion, statement)?;
            statements.push(statement.map_err(|it| RunError::new(it.error, it.fault))?);
        }
        Ok(statements)
    }

    /// The first and the last are open-ended, so that no live row is missed.
    fn portions(&self, times: &[TimeRange]) -> Vec<Portion<'_>> {
        let whole =
            Portion { times: times.to_vec(), runs: &[], buckets: Buckets::ALL, uses_cut: true };
        if self.runs.is_empty() {
            return vec![whole];
        }
        let portion = |runs: &'_ [Span]| {
            let from =
                runs.first().filter(|run| Some(*run) != self.runs.first()).map(|run| run.from);
            let until =
                runs.last().filter(|run| Some(*run) != self.runs.last()).map(|run| run.until);
            times::overlap(times, &[TimeRange { from, until, with_nulls: from.is_none() }])
        };
        let portions = self.runs.chunks(RUNS_IN_A_STATEMENT);
        let portions = portions.map(|runs| Portion { times: portion(runs), runs, ..whole.clone() });
        portions.filter(|portion| !portion.times.is_empty()).collect()
    }

    /// What may work where `portion` has failed.
    fn instead_of<'p>(
        &self,
        portion: &Portion<'p>,
        fault: Option<Fault>,
    ) -> Option<Vec<Portion<'p>>> {
        let Buckets { first, end } = portion.buckets;
        let limits_inputs = portion.buckets != Buckets::ALL
            || (portion.uses_cut
                && self.runs.is_empty()
                && self.subject.query.analysis.time.is_ok());
        match fault? {
            Fault::TooBig if self.key_cut(portion).is_some() && end - first > FEWEST_BUCKETS => {
                let middle = first.midpoint(end);
                let halves = [Buckets { first: middle, end }, Buckets { first, end: middle }];
                Some(halves.map(|buckets| Portion { buckets, ..portion.clone() }).into())
            }
            // A cut's SQL may fail where the model's own runs.
            Fault::User if limits_inputs && portion.buckets == Buckets::ALL => {
                Some(vec![Portion { uses_cut: false, ..portion.clone() }])
            }
            _ => None,
        }
    }

    /// For a model that cannot be cut by time: its cut by key, and that key's values in the table.
    fn key_cut(&self, portion: &Portion) -> Option<(&KeyCut, Vec<String>)> {
        let CheckedModel { query, live_columns, time, .. } = self.subject;
        let has_other_way =
            !self.runs.is_empty() || (query.analysis.time.is_ok() && time.is_some());
        let cut =
            query.analysis.key.as_ref().ok().filter(|_| portion.uses_cut && !has_other_way)?;
        Some((cut, key_values(self.engine, cut, live_columns)?))
    }

    fn with_pair<T>(
        &self,
        old: &str,
        portion: &Portion,
        body: impl FnOnce(&Pair) -> T,
    ) -> Result<T> {
        let CheckedModel { model, time, rules, .. } = self.subject;
        let key_cut = self.key_cut(portion);
        let old = match key_cut.as_ref().filter(|_| portion.buckets != Buckets::ALL) {
            Some((_, key)) => {
                let condition = in_buckets(self.engine, key, portion.buckets);
                format!("(select * from {old} as live where {condition})")
            }
            None => old.to_owned(),
        };
        let cut = |times: TimeRange| self.rows(portion, times);
        let pair = Pair {
            model: model.node.label(),
            old: Side::new(model.node.relation().to_string(), old),
            new: Side { label: "its SQL".into(), sql: cut(TimeRange::ALL)?, cut: Some(&cut) },
            time: time.clone(),
            times: portion.times.clone(),
            rules,
            may_split: key_cut.is_none(),
        };
        Ok(body(&pair))
    }

    /// A subquery with the portion's rows of `times`, and perhaps with wrong rows of other times.
    fn rows(&self, portion: &Portion, times: TimeRange) -> Result<String> {
        let sql = match (portion.runs, &self.subject.time) {
            ([_, ..], Some(time)) => self.of_runs(portion.runs, time, times)?,
            _ => {
                let nothing = format!("(select * from {} where false)", self.subject.live);
                self.subject.model.with_own_table(&self.of_one_query(portion, times), &nothing)
            }
        };
        Ok(self.subject.deletions.apply(self.as_stored(subquery(&sql))))
    }

    fn of_one_query(&self, portion: &Portion, times: TimeRange) -> String {
        let (engine, query) = (self.engine, &self.subject.query);
        if let Some((cut, _)) = self.key_cut(portion).filter(|_| portion.buckets != Buckets::ALL) {
            return cut.limit(&|values| in_buckets(engine, values, portion.buckets));
        }
        match (&query.analysis.time, &self.subject.time) {
            (Ok(cut), Some(time)) if portion.uses_cut && times != TimeRange::ALL => {
                cut_by_time(engine, cut, time, times)
            }
            _ => query.sql.clone(),
        }
    }

    /// The runs that touch `times`. Each reads the live table's earlier rows as its own past, so if
    /// every run agrees with the table, then so does a table that is built from nothing.
    fn of_runs(&self, runs: &[Span], time: &TimeColumn, times: TimeRange) -> Result<String> {
        let mut wanted: Vec<Span> =
            runs.iter().copied().filter(|run| times.touches(*run)).collect();
        if let ([all], Form::Batches(size)) = (&mut wanted[..], self.subject.model.form) {
            let from = times.from.map_or(all.from, |from| all.from.max(from));
            let until = times.until.map_or(all.until, |until| all.until.min(until));
            *all = Some(Span { from, until })
                .filter(|_| from < until)
                .unwrap_or(*all)
                .widened_to(size);
        }
        if wanted.is_empty() {
            wanted.extend(runs.first());
        }
        let selects = wanted.into_iter().map(|run| self.of_run(run, time));
        Ok(selects.collect::<Result<Vec<_>>>()?.join("\nunion all\n"))
    }

    fn of_run(&self, run: Span, time: &TimeColumn) -> Result<String> {
        let (engine, CheckedModel { model, query, live, .. }) = (self.engine, self.subject);
        let is_first = self.runs.first().is_some_and(|first| first.from == run.from);
        let rendered = model.run_over(run, query.today, is_first)?;
        let live_rows = |from, until| {
            let times = TimeRange { from, until, with_nulls: false };
            format!("(select * from {live} where {})", within(engine, time, times))
        };
        let sql = model.with_own_table(&rendered.sql, &live_rows(None, Some(run.from)));
        let names = names(engine, &query.columns);
        let mut select = format!("select {names} from {} as one_run", subquery(&sql));
        if !self.merge_key.is_empty() {
            let later = live_rows(Some(run.until), None);
            select +=
                &format!(" where not {}", shares_key(engine, &self.merge_key, "one_run", &later));
        }
        Ok(select)
    }

    /// Under an enforced contract a table holds the contract's types, whatever the query gives.
    fn as_stored(&self, rows: String) -> String {
        let CheckedModel { model, query, live_columns, .. } = self.subject;
        if TableConfig::of(model.node).contract.is_none() {
            return rows;
        }
        let value = |given: &Column| {
            let name = self.engine.quote(&given.name);
            match find(live_columns, &given.name).filter(|own| own.data_type != given.data_type) {
                Some(own) => format!("cast({name} as {}) as {name}", own.data_type),
                None => name,
            }
        };
        let values: Vec<_> = query.columns.iter().map(value).collect();
        format!("(select {} from {rows} as model)", values.join(", "))
    }
}
