//! Reads a model's SQL, and proves which ways of cutting it into chunks keep its result.
//!
//! [`parse`] and [`build`] make a [`plan`] of relations and [`term`]s. [`choose`] picks the time
//! column. [`push`] holds the rules that move a chunk's filter down to the inputs, and
//! [`TimeCut`] and [`KeyCut`] write it there. What is not understood is an [`Obstacle`].

mod adapter;
mod answer;
mod api;
mod bounds;
mod build;
mod chain;
mod changes;
mod choose;
mod class;
mod clock;
mod column_names;
mod dependencies;
mod drift;
pub mod effect;
mod facts;
mod flow;
mod functions;
mod key_cut;
mod later_runs;
mod lineage;
mod output_names;
mod own_columns;
mod parse;
mod plan;
mod push;
mod query_change;
mod read_facts;
mod splice;
mod stamps;
mod term;
#[cfg(test)]
mod tests;
mod time_cut;
mod time_functions;
mod unique;
mod unstable;
mod uses;

pub use self::answer::{Analysis, HighWaterMark};
pub use self::api::*;
pub use self::changes::{Change, ChangedColumns, ColumnChange, Followed, follow_changes};
use self::choose::TimeCandidate;
pub use self::choose::is_load_time;
use self::class::Class;
pub use self::clock::{ClockPins, ClockUse, is_clock};
pub use self::dependencies::{Lineage, Origin};
pub use self::facts::Facts;
use self::flow::Flow;
pub use self::functions::is_random;
pub use self::key_cut::KeyCut;
use self::lineage::Through;
pub use self::output_names::output_names;
pub use self::own_columns::{Formula, OwnColumns, own_columns};
use self::plan::QueryPlan;
use self::push::{Demand, PushContext, Pusher};
pub use self::query_change::compare_queries;
pub use self::time_cut::TimeCut;
pub use self::time_cut::daily::{DailyCut, DailyFilter, DailyRange};
use self::unique::UniqueKeys;
pub use self::unstable::sign_of_chance;
use crate::sql::time::TimeType;
use crate::window::Unit;
use crate::words::is_listed;

/// Room for the deepest query within the limits, in a debug build. Few pages are ever touched.
const STACK_BYTES: usize = 128 << 20;

/// The most time columns that are tried.
const MAX_TIME_COLUMNS: usize = 8;

pub fn analyze(question: &Question) -> Analysis {
    analyze_with(question, None)
}

#[doc(hidden)]
pub fn analyze_with(question: &Question, loosened: Option<Rule>) -> Analysis {
    let analysis = on_big_stack(|| match build::build(question, loosened) {
        Ok(plan) => of_plan(question, &plan),
        Err(why) => unparsed(question, why),
    });
    analysis.unwrap_or_else(|| unparsed(question, "the analysis could not run".into()))
}

/// The tables that a query reads, each once. None are known if it does not parse.
pub fn inputs(sql: &str, adapter: &str) -> Vec<TableName> {
    tables_where(sql, adapter, |_, _| true)
}

/// The inputs that a subquery cannot stand for, as their whole row is a value with the input's own type.
pub fn inputs_used_as_types(sql: &str, adapter: &str) -> Vec<TableName> {
    match adapter::Adapter::named(adapter) {
        adapter::Adapter::Postgres => {
            tables_where(sql, adapter, |plan, id| plan.whole_rows.contains(&id))
        }
        _ => Vec::new(),
    }
}

fn tables_where(
    sql: &str,
    adapter: &str,
    is_wanted: fn(&QueryPlan, usize) -> bool,
) -> Vec<TableName> {
    let tables = on_big_stack(|| {
        let plan = build::build(&Question { sql, adapter, ..Question::default() }, None).ok()?;
        let wanted = (0..plan.nodes.len()).filter(|id| is_wanted(&plan, *id));
        let tables: indexmap::IndexSet<_> = wanted.filter_map(|id| plan.table(id)).collect();
        Some(tables.into_iter().cloned().collect())
    });
    tables.flatten().unwrap_or_default()
}

/// Whether the engine's list of aggregates could tell the analysis anything about `sql`.
pub fn calls_unknown_function(sql: &str, adapter: &str) -> bool {
    const NO_FUNCTIONS: &str = "all and as by cast decimal else exists extract filter from in join not numeric \
                                on or over select then timestamp union using values varchar when where";
    let adapter = adapter::Adapter::named(adapter);
    let is_known = |name: &str| {
        is_listed(NO_FUNCTIONS, name)
            || (functions::is_known(name, adapter) && !functions::is_generator(name))
    };
    let tokens: Vec<_> = crate::sql::scan::code(sql).collect();
    (1..tokens.len()).filter(|at| tokens[*at].text == "(").any(|at| {
        let is_in_a_schema = at > 1 && tokens[at - 2].text == ".";
        tokens[at - 1].name().is_some_and(|name| is_in_a_schema || !is_known(&name.to_lowercase()))
    })
}

/// Syntax trees are built, walked and dropped by recursion.
fn on_big_stack<T: Send>(work: impl FnOnce() -> T + Send) -> Option<T> {
    std::thread::scope(|scope| {
        std::thread::Builder::new()
            .stack_size(STACK_BYTES)
            .spawn_scoped(scope, work)
            .ok()?
            .join()
            .ok()
    })
}

impl Analysis {
    /// Allows no cut.
    pub fn of_nothing() -> Self {
        unparsed(&Question::default(), "there is none".into())
    }
}

fn unparsed(question: &Question, why: String) -> Analysis {
    let obstacle = Obstacle::new("unparsed", format!("its SQL was not parsed: {why}"));
    let column = choose::candidates(question, None).into_iter().next().map(|column| column.name);
    Analysis {
        unparsed: Some(why),
        grain: grain_of_type(question, column.as_deref(), Class::Unknown),
        time_column: column,
        time_type: None,
        time_source: Vec::new(),
        zone: later_runs::treasure_data_zone(question.sql),
        time: Err(obstacle.clone()),
        key: Err(obstacle),
        drift: None,
        window_limits_time: false,
        unstable: unstable::of_unparsed(question),
        lineage: Lineage::default(),
        unsteady_columns: Vec::new(),
        proved_key: None,
        mark: later_runs::mark(question, None),
    }
}

fn of_plan(question: &Question, plan: &QueryPlan) -> Analysis {
    let flow = Flow::new(plan);
    let (live, named) = (flow.of_result(), flow.of_text());
    let (dependencies, unsteady_columns) =
        dependencies::trace(plan, question, &flow, [&live, &named]);
    let unique = UniqueKeys::of(plan);
    let marks = unstable::marks(plan, &live, &unique);
    let context = PushContext { plan, unstable: &marks, named: &named };
    let key = KeyCut::find(context, question);
    let pusher = Pusher::new(context);
    let mut best: Option<(TimeCandidate, TimeVerdict)> = None;
    for column in choose::candidates(question, Some(plan)).into_iter().take(MAX_TIME_COLUMNS) {
        let verdict = cut_by_time(plan, &pusher, &column, key.as_ref().ok());
        let is_cut = verdict.cut.is_ok();
        if is_cut || best.is_none() {
            best = Some((column, verdict));
        }
        if is_cut {
            break;
        }
    }
    let (column, verdict) = best.unzip();
    let no_time = || Err(Obstacle::new("no time column", "no output column holds a time".into()));
    let (time, drift) =
        verdict.map_or_else(|| (no_time(), None), |verdict| (verdict.cut, verdict.drift));
    let slot = column.as_ref().and_then(|column| column.slot.as_ref());
    let name = column.as_ref().map(|column| column.name.clone());
    let expression = slot.map(|slot| lineage::expression(plan, slot));
    let class = expression.as_ref().map_or(Class::Unknown, |term| term.class());
    let grain = expression.as_ref().and_then(|term| time_functions::grain(term, plan.adapter));
    let kind = expression.as_ref().and_then(|term| Some(chain::chain(term, plan)?.kind));
    Analysis {
        unparsed: None,
        time_type: kind.filter(|kind| {
            !matches!(kind, TimeType::Date | TimeType::Timestamp | TimeType::Timestamptz)
        }),
        grain: grain.unwrap_or_else(|| grain_of_type(question, name.as_deref(), class)),
        time_source: slot
            .map_or(Vec::new(), |slot| lineage::sources(plan, plan.root, slot, Through::Times)),
        zone: later_runs::treasure_data_zone(question.sql),
        time,
        key,
        drift,
        window_limits_time: slot.is_some_and(|slot| choose::is_windowed(plan, slot)),
        unstable: unstable::of_slices(plan, &flow, &marks, slot),
        proved_key: unique.of_output(plan, question, &unsteady_columns),
        lineage: dependencies,
        unsteady_columns,
        mark: later_runs::mark(question, Some(plan)),
        time_column: name,
    }
}

struct TimeVerdict {
    cut: Result<TimeCut, Obstacle>,
    drift: Option<Obstacle>,
}

fn cut_by_time(
    plan: &QueryPlan,
    pusher: &Pusher,
    column: &TimeCandidate,
    key: Option<&KeyCut>,
) -> TimeVerdict {
    let untraced = || {
        let name = parse::shorten(&column.name);
        Obstacle::new(
            "unknown columns",
            format!("`{name}` cannot be traced to one column of the query"),
        )
    };
    let Some(slot) = &column.slot else { return TimeVerdict { cut: Err(untraced()), drift: None } };
    let term = plan.nodes[plan.root].shape.column(0, slot.clone());
    let placement = match pusher.settle(&Demand::Time { term, margin: None }) {
        Ok(placement) => placement,
        Err(blocked) => {
            let cut = Err(Obstacle::clone(&blocked.obstacle));
            return TimeVerdict { cut, drift: drift::of_blocked(plan, &blocked) };
        }
    };
    let has_better_key = key.is_some_and(|key| key.unlimited_operators == 0);
    let cut = match placement.regrouped_table(plan).filter(|_| has_better_key) {
        Some(table) => {
            let reason =
                format!("`{}` is also grouped or ranked over all time", parse::shorten(&table));
            Err(Obstacle::new("read twice", reason))
        }
        None => TimeCut::new(plan, &placement).ok_or_else(untraced),
    };
    TimeVerdict { cut, drift: drift::of_placement(plan, &placement) }
}

fn grain_of_type(question: &Question, name: Option<&str>, traced: Class) -> Unit {
    let mut columns = question.output.unwrap_or_default().iter();
    let declared = columns.find(|column| Some(column.name.as_str()) == name);
    let adapter = adapter::Adapter::named(question.adapter);
    let name = name.unwrap_or("date").to_lowercase();
    let is_day =
        name.split('_').any(|word| matches!(word, "date" | "day" | "dt" | "ymd" | "yyyymmdd"));
    match declared.map_or(traced, |column| Class::of(&column.data_type, adapter)) {
        Class::Date | Class::Text => Unit::Day,
        Class::Timestamp | Class::Instant => Unit::Hour,
        _ if is_day => Unit::Day,
        _ => Unit::Hour,
    }
}
