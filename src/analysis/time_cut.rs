//! A proved cut by time, which writes the query for any range.

pub mod daily;

use jiff::civil::DateTime;

use super::adapter::Adapter;
use super::bounds::{Bounds, Calendar, TimeStep, USUAL_YEARS};
use super::chain::{chain, conversion};
use super::parse::shorten;
use super::plan::{OperatorKind, QueryPlan, Site, Source};
use super::push::{Demand, Margin, Placement};
use super::splice::{listed, splice};
use super::term::Term;
use super::{CutInput, Rule, TableName, TimeLimit};
use crate::sql::Relation;
use crate::sql::time::TimeType;
use crate::window::Unit;

type Spell<'a> = &'a dyn Fn(DateTime, TimeType) -> String;

#[derive(Debug, Clone)]
pub struct TimeCut {
    sql: String,
    inputs: Vec<TimeInput>,
    /// The tables that are read somewhere with no filter of their own.
    whole: Vec<TableName>,
    /// Those of them that each chunk groups or ranks whole.
    pub grouped_whole: Vec<TableName>,
    has_loose_rows: bool,
    /// The engine would try a filter on the output's time before the model's own guard.
    is_fenced: bool,
}

#[derive(Debug, Clone)]
struct TimeInput {
    site: Site,
    label: String,
    /// `None` for files, generated rows and CTEs.
    table: Option<TableName>,
    is_stored: bool,
    is_generated: bool,
    is_driving: bool,
    /// A row is kept if it is in any of them.
    ranges: Vec<Range>,
    /// The same, over a stored table's own column names.
    own_ranges: Option<Vec<Range>>,
}

#[derive(Debug, Clone)]
pub struct Range {
    /// The very expression that becomes the output's time, or that a margin is measured on.
    expression: Test,
    /// A bound on a bare column, which engines can prune by.
    pub bound: Option<Bound>,
}

#[derive(Debug, Clone)]
pub struct Bound {
    pub column: String,
    test: Test,
    /// It keeps just the rows that the expression's test keeps.
    is_equivalent: bool,
    is_date: bool,
}

#[derive(Debug, Clone)]
struct Test {
    sql: String,
    /// Without one, it is compared with the output's own literals.
    margin: Option<Margin>,
}

impl Bound {
    pub fn steps(&self) -> &[TimeStep] {
        self.test.margin.as_ref().map_or(&[], |margin| &margin.steps)
    }
}

impl Range {
    pub fn new(demand: &Demand, source: &Source, plan: &QueryPlan) -> Option<Range> {
        let Demand::Time { term, margin } = demand else { return None };
        let expression =
            Test { sql: source.filter_sql(term, plan.adapter)?, margin: margin.clone() };
        let bound = |root: &Term, margin, is_equivalent| {
            let Term::Column(column) = root else { return None };
            Some(Bound {
                column: source.shape.name(&column.slot)?.text.to_string(),
                test: Test { sql: source.filter_sql(root, plan.adapter)?, margin },
                is_equivalent,
                is_date: root.class().time_type() == Some(TimeType::Date),
            })
        };
        let through_chain = || {
            let chain = chain(term, plan).filter(|_| plan.adapter != Adapter::Other)?;
            let first = Margin { output_kind: chain.kind, steps: Vec::new(), kind: chain.kind };
            let mut margin = margin.clone().unwrap_or(first);
            let added = [conversion(margin.kind, chain.kind)?, chain.steps].concat();
            let is_equivalent = added.iter().all(|step| step.is_exact());
            margin.steps.extend(added);
            margin.kind = chain.root_kind;
            bound(&chain.root, Some(margin), is_equivalent)
        };
        Some(Range { bound: bound(term, margin.clone(), true).or_else(through_chain), expression })
    }

    /// `None` if it keeps every row.
    fn condition(&self, limit: &TimeLimit, spell: Spell) -> Option<String> {
        let bound = self.bound.as_ref().filter(|bound| bound.test.conversion(limit).is_some());
        let is_enough = |bound: &Bound| {
            bound.is_equivalent
                && bound.test.conversion(limit).is_some_and(|steps| steps.is_empty())
        };
        let expression = Some(&self.expression).filter(|test| {
            !bound.is_some_and(|bound| is_enough(bound) || bound.test.sql == test.sql)
        });
        let tests = expression.into_iter().chain(bound.map(|bound| &bound.test));
        let conditions: Vec<String> =
            tests.filter_map(|test| test.condition(limit, spell)).collect();
        (!conditions.is_empty()).then(|| conditions.join(" and "))
    }
}

impl Test {
    /// `None` if the output does not hold the kind of time that the SQL seemed to give.
    fn conversion(&self, limit: &TimeLimit) -> Option<Vec<TimeStep>> {
        self.margin
            .as_ref()
            .map_or(Some(Vec::new()), |margin| conversion(limit.kind, margin.output_kind))
    }

    fn condition(&self, limit: &TimeLimit, spell: Spell) -> Option<String> {
        let mut bounds = Bounds { from: limit.from, until: limit.until };
        let mut kind = limit.kind;
        if let Some(margin) = &self.margin {
            bounds = bounds.down(&self.conversion(limit)?).down(&margin.steps);
            kind = margin.kind;
            if kind == TimeType::Date {
                bounds = bounds.down(&[TimeStep::Untruncate(Calendar(Unit::Day))]);
            }
        }
        let sql = &self.sql;
        let from = bounds.from.map(|from| format!("{sql} >= {}", spell(from, kind)));
        let until = bounds.until.map(|until| format!("{sql} < {}", spell(until, kind)));
        let range =
            from.into_iter().chain(until).reduce(|from, until| format!("{from} and {until}"))?;
        let mut others = Vec::new();
        if self.margin.as_ref().is_some_and(|margin| margin.steps.contains(&TimeStep::Edges)) {
            let start = |year| spell(jiff::civil::date(year, 1, 1).into(), kind);
            others.push(format!("{sql} < {}", start(USUAL_YEARS.start)));
            others.push(format!("{sql} >= {}", start(USUAL_YEARS.end)));
        }
        others.extend(limit.with_nulls.then(|| format!("{sql} is null")));
        Some(if others.is_empty() {
            range
        } else {
            format!("({range} or {})", others.join(" or "))
        })
    }
}

impl TimeCut {
    pub(super) fn new(plan: &QueryPlan, placement: &Placement) -> Option<TimeCut> {
        let table = |id: usize| plan.table(id).cloned();
        let inputs = placement.filters.iter().map(|filter| {
            let source = filter.source;
            let node = &plan.nodes[source.node];
            let table = table(source.node);
            let alias = source.name.as_ref().map(|name| name.text.to_string());
            let ranges = |source: &Source| -> Option<Vec<Range>> {
                filter.demands.iter().map(|demand| Range::new(demand, source, plan)).collect()
            };
            Some(TimeInput {
                site: filter.site.clone(),
                label: table
                    .as_ref()
                    .and_then(|table| table.parts.last().cloned())
                    .or(alias)
                    .unwrap_or_default(),
                table,
                is_stored: matches!(node.kind, OperatorKind::Table(_)),
                is_generated: !node.reads_table,
                is_driving: filter.is_driving,
                ranges: ranges(source)?,
                own_ranges: match plan.loosened {
                    Some(Rule::AliasList) => ranges(source),
                    _ => source.unaliased(plan).and_then(|own| ranges(&own)),
                },
            })
        });
        Some(TimeCut {
            sql: plan.text.sql.to_owned(),
            inputs: inputs.collect::<Option<_>>()?,
            whole: placement.whole.iter().filter_map(|id| table(*id)).collect(),
            grouped_whole: placement.grouped_whole(plan),
            has_loose_rows: placement.has_loose_rows,
            is_fenced: matches!(plan.adapter, Adapter::Postgres | Adapter::DuckDb)
                && placement.filters.iter().any(|filter| filter.may_fail(plan)),
        })
    }

    /// The query with its inputs limited to what the range needs. The caller must filter its
    /// output, which may also hold wrong rows outside the range.
    pub fn limit(&self, limit: &TimeLimit, spell: &dyn Fn(DateTime, TimeType) -> String) -> String {
        let filters = self
            .inputs
            .iter()
            .filter_map(|input| Some((&input.site, any_of(&input.ranges, limit, spell)?)));
        let sql = splice(&self.sql, filters);
        match self.is_fenced {
            true => format!("select * from {} as model offset 0", crate::sql::subquery(&sql)),
            false => sql,
        }
    }

    /// The stored tables, each once, with those that are read whole.
    pub fn inputs(&self) -> Vec<CutInput> {
        let limited = self.inputs.iter().rev().filter_map(|input| input.table.as_ref());
        let tables = limited.chain(self.whole.iter().rev());
        let mut found: Vec<CutInput> = Vec::new();
        for table in tables {
            if found.iter().all(|known| known.table.parts != table.parts) {
                found.push(CutInput { table: table.clone(), column: self.column_of(table) });
            }
        }
        found
    }

    fn column_of(&self, table: &TableName) -> Option<String> {
        let ranges = self.ranges_on(table)?;
        let mut columns = ranges.iter().map(|range| Some(&range.bound.as_ref()?.column));
        let first = columns.next()??;
        columns.all(|column| column == Some(first)).then(|| first.clone())
    }

    /// A condition on the table's own columns for all rows that the query can read of it for this
    /// range, margins included. `None` if it can read any.
    pub fn condition_on(
        &self,
        table: &TableName,
        limit: &TimeLimit,
        spell: &dyn Fn(DateTime, TimeType) -> String,
    ) -> Option<String> {
        Some(format!("({})", any_of(self.ranges_on(table)?, limit, spell)?))
    }

    /// The ranges of every read of a table, under any spelling of its name, if none is whole.
    fn ranges_on(&self, table: &TableName) -> Option<Vec<&Range>> {
        if self.whole.iter().any(|name| name.may_equal(table)) {
            return None;
        }
        let is_it =
            |input: &&TimeInput| input.table.as_ref().is_some_and(|name| name.may_equal(table));
        let mut ranges = Vec::new();
        for input in self.inputs.iter().filter(is_it) {
            ranges.extend(input.own_ranges.as_ref()?);
        }
        Some(ranges)
    }

    /// Whether every driving table gets a bound on a bare column. Else each chunk costs a scan.
    pub fn prunes(&self) -> bool {
        let stored = || self.inputs.iter().filter(|input| !input.is_generated);
        // Where generated days drive, the tables that follow them are all that is read.
        let has_driver = stored().any(|input| input.is_driving);
        let mut driving = stored().filter(|input| input.is_driving || !has_driver);
        driving.all(|input| {
            input.is_stored
                && input.ranges.iter().all(|range| range.bound.is_some())
                && !input.table.as_ref().is_some_and(|table| self.whole.contains(table))
        })
    }

    pub fn reason(&self) -> String {
        let inputs = || self.inputs.iter().filter(|input| !input.is_generated);
        let limited = inputs().filter_map(|input| {
            let range = input.own_ranges.as_ref().unwrap_or(&input.ranges).first()?;
            let by = range.bound.as_ref().map_or(&range.expression.sql, |bound| &bound.column);
            Some(format!("`{}` by `{}`", shorten(&input.label), shorten(by)))
        });
        let has_margin =
            inputs().flat_map(|input| &input.ranges).any(|range| range.expression.margin.is_some());
        let margin = if has_margin { ", with a margin" } else { "" };
        format!("each chunk limits {}{margin}", listed(limited))
    }

    /// The output times that can change when rows of `table` with `column` in the range change.
    /// `None` if any may.
    pub fn reach(
        &self,
        table: &Relation,
        column: &str,
        from: DateTime,
        until: DateTime,
    ) -> Option<(DateTime, DateTime)> {
        let changed = Bounds { from: Some(from), until: Some(until) };
        let mut reach: Option<(DateTime, DateTime)> = None;
        for bound in self.bounds_on(table, column)? {
            let Bounds { from, until } = changed.up(bound.steps());
            let (from, until) = (from?, until?);
            reach = Some(
                reach.map_or((from, until), |(first, last)| (first.min(from), last.max(until))),
            );
        }
        reach
    }

    /// Every bound on a table, if all that the query reads of it is bounded by this column.
    fn bounds_on(&self, table: &Relation, column: &str) -> Option<Vec<&Bound>> {
        if self.whole.iter().any(|name| name.may_be(table)) {
            return None;
        }
        let inputs = self.inputs.iter().filter(|input| input.is(table));
        let ranges: Vec<&Vec<Range>> =
            inputs.map(|input| input.own_ranges.as_ref()).collect::<Option<_>>()?;
        let bounds = ranges.into_iter().flatten().map(|range| range.bound.as_ref());
        let column = column.trim_matches(['"', '`']);
        bounds
            .map(|bound| bound.filter(|bound| bound.column.eq_ignore_ascii_case(column)))
            .collect()
    }

    /// For dbt's microbatch, which limits each of `filtered` to the batch by the given column:
    /// whether one wide batch gives just the rows of its single batches, each in its own time.
    pub fn batches_add_up(&self, filtered: &[(Relation, String)], batch: Unit) -> bool {
        let keeps_batches = |bound: &&Bound| {
            let keeps = |step: &TimeStep| matches!(step, TimeStep::Untruncate(unit) | TimeStep::Round(unit) if batch.is_made_of(unit.0));
            bound.steps().iter().all(keeps) && !(bound.is_date && batch == Unit::Hour)
        };
        let is_cut_by_batch = |(table, column): &(Relation, String)| {
            self.bounds_on(table, column)
                .is_some_and(|bounds| !bounds.is_empty() && bounds.iter().all(keeps_batches))
        };
        let mut driving = self.inputs.iter().filter(|input| input.is_driving);
        !self.has_loose_rows
            && filtered.iter().all(is_cut_by_batch)
            && driving.all(|input| filtered.iter().any(|(table, _)| input.is(table)))
    }
}

impl TimeInput {
    fn is(&self, table: &Relation) -> bool {
        self.table.as_ref().is_some_and(|name| name.may_be(table))
    }
}

/// The condition for a row to be in any of the ranges. `None` if it keeps every row.
fn any_of<'r>(
    ranges: impl IntoIterator<Item = &'r Range>,
    limit: &TimeLimit,
    spell: Spell,
) -> Option<String> {
    let conditions = ranges.into_iter().map(|range| range.condition(limit, spell));
    let conditions = Vec::from_iter(conditions.collect::<Option<indexmap::IndexSet<String>>>()?);
    match &conditions[..] {
        [] => None,
        [only] => Some(only.clone()),
        _ => Some(format!("({})", conditions.join(") or ("))),
    }
}
