//! Looks at the warehouse and the model, and lays out a backfill as steps. It sends no write.

use super::census::Census;
use super::history::{Days, Event, Kind, Run, Side, Spec};
use super::job::{Facts, Options, Step, resumes};
use super::queue::{Queue, Sizing};
use super::session::Session;
use super::site::Outcome;
use super::source::{Choices, Source, unique_key};
use super::table::Table;
use super::{dbt_tests, swap, undo};
use crate::error::{Error, Result};
use crate::project::Node;
use crate::sql::time::TimeColumn;
use crate::warehouse::{Column, TimeChoice};
use crate::window::Window;

const MOST_THREADS: usize = 64;

/// The live table, as it was when the plan was made.
pub(super) struct Live {
    pub columns: Vec<Column>,
    pub time: Option<TimeColumn>,
    pub census: Census,
}

impl Live {
    pub fn look(
        session: &mut Session,
        table: &Table,
        choice: &TimeChoice,
    ) -> Outcome<Option<Live>> {
        if !table.exists() {
            return Ok(None);
        }
        let columns = session.columns(&table.live)?;
        let time = choice.among(&columns, "").ok();
        let census = match &time {
            Some(time) => Census::take(session, &table.live, time)?,
            None => Census { undated: session.count(&table.live, "true")?, ..Census::default() },
        };
        Ok(Some(Live { columns, time, census }))
    }
}

pub(super) struct Plan<'a> {
    pub table: Table,
    /// As it will be once it has started.
    pub run: Run,
    pub days: Days,
    pub steps: Vec<Step>,
    /// None when only the swap is left, which needs no SQL of the model's.
    pub work: Option<Work<'a>>,
}

pub(super) struct Work<'a> {
    pub source: Source<'a>,
    pub time: TimeChoice,
    pub live: Option<Live>,
    pub sizing: Sizing,
    pub threads: usize,
    pub in_order: bool,
    /// The table has no rows before the range, so the oldest chunk is a first run.
    pub starts_empty: bool,
}

impl Work<'_> {
    pub fn forecast(&self, windows: &[Window]) -> impl Iterator<Item = Window> + use<> {
        Queue::new(windows, self.sizing).forecast()
    }
}

impl<'a> Plan<'a> {
    pub fn make(
        session: &mut Session<'a>,
        table: Table,
        model: &'a Node,
        options: &Options,
    ) -> Outcome<Self> {
        let site = session.site;
        let project = site.project;
        let zone = options.zone.clone().map_or_else(|| project.zone(model), Ok)?;
        let time = TimeChoice::of(model, options.time_column.as_deref(), zone.clone())?;
        let unfinished = table.history.unfinished().cloned();
        let label = model.label();
        let mut facts = Facts {
            model: &label,
            live: &table.live,
            from: options.first_day(
                model,
                unfinished.as_ref().and_then(|run| Some(run.spec.days.as_ref()?.range.from)),
            )?,
            today: (site.today)(&zone),
            zone: &zone,
            time_column: &time.name,
            is_one_day: false,
            reads_itself: false,
            merges: !unique_key(model).is_empty()
                && !unique_key(model).iter().any(|name| name.eq_ignore_ascii_case(&time.name)),
            census: None,
            resumed: None,
        };
        let goes_on = unfinished.as_ref().map(|run| resumes(options, &facts, run)).transpose()?;
        facts.resumed = unfinished.as_ref().filter(|_| goes_on == Some(true));
        let discarded = unfinished.as_ref().filter(|_| goes_on == Some(false));
        if let Some((run, days)) = facts
            .resumed
            .filter(|run| swap::has_begun(&table, run))
            .and_then(|run| Some((run, run.spec.days.clone()?)))
        {
            return Ok(Plan {
                run: run.clone(),
                table,
                days,
                steps: vec![Step::FinishSwap],
                work: None,
            });
        }
        let range = facts.days(options)?.range;

        let leftovers = discarded.map(|run| undo::made_by(&table, run)).unwrap_or_default();
        let cleared = table.without(&leftovers.iter().map(String::as_str).collect::<Vec<_>>());
        let spec = facts.resumed.map(|run| run.spec.clone()).unwrap_or_else(|| Spec {
            incoming: cleared.free_name(project, "_refresh"),
            stage: cleared.free_name(project, "_refresh_chunk"),
            flags: options.flags(),
            ..site.spec(options.kind())
        });
        let shadow = Some(table.live.sibling(&spec.incoming));
        let choices = Choices {
            zone: zone.clone(),
            own_vars: options.own_vars(),
            mode: options.renderer,
            shadow,
            range,
        };
        let source = Source::new(site, model, choices)?;
        require_plain_merge(model, &source)?;
        let live = Live::look(session, &table, &time)?;
        (facts.is_one_day, facts.reads_itself) = (source.is_one_day(), source.reads_itself);
        facts.census = live.as_ref().map(|live| &live.census);
        let days = facts.days(options)?;
        facts.require_a_past(options, days.range)?;

        let mut run = facts.resumed.cloned().unwrap_or_else(|| {
            Run::new(table.history.next_number(), Spec { days: Some(days.clone()), ..spec })
        });
        if let Some(resumed) = facts.resumed {
            require_resumable(&table, resumed, &source)?;
            if resumed.spec.days.as_ref().is_some_and(|so_far| so_far.range != days.range) {
                run.apply(&Event::Extended { until: days.range.until });
            }
        }
        let mut steps: Vec<Step> =
            discarded.map(|run| Step::Discard { run: run.number }).into_iter().collect();
        if facts.resumed.is_none() {
            steps.push(Step::Start {
                shadow: (!options.in_place).then(|| run.spec.incoming.clone()),
            });
        }
        let probe = (!options.no_probe && !source.is_one_day()).then_some(Step::Probe);
        let fill =
            Some(run.left()).filter(|left| !left.is_empty()).map(|windows| Step::Fill { windows });
        let earlier_rows = match options.in_place {
            true => {
                table.require_no_view()?;
                require_no_query_of_itself(&source)?;
                require_table_to_repair(&table, live.as_ref(), &time)?;
                steps.extend(probe.into_iter().chain(fill).chain([Step::Check]));
                facts.census.map_or(0, |census| census.rows_in(..days.range.from))
            }
            false => {
                swap::require_swappable(session, &table)?;
                let may_keep = options.keeps(Side::Earlier) != Some(false);
                if let Some(live) = live.as_ref().filter(|live| may_keep && live.census.rows() > 0)
                {
                    time.among(&live.columns, &table.live.to_string()).map_err(|error| {
                        error.note("if only the old table lacks it, --outside drop replaces all of its rows")
                    })?;
                }
                let [earlier, later] = [
                    facts.kept_rows(options, days.range, Side::Earlier)?,
                    facts.kept_rows(options, days.range, Side::Later)?,
                ];
                let keep = |side, rows| {
                    (rows > 0 || run.kept(side).is_some_and(|kept| kept.rows > 0))
                        .then_some(Step::Keep { side, rows })
                };
                // The live table shows where the data is, so a model that cannot be cut is refused before the long work.
                let (early, late) = if facts.census.and_then(Census::span).is_some() {
                    (probe, None)
                } else {
                    (None, probe)
                };
                steps.extend(
                    [
                        early,
                        keep(Side::Earlier, earlier),
                        fill,
                        late,
                        keep(Side::Later, later),
                        Some(Step::Check),
                    ]
                    .into_iter()
                    .flatten(),
                );
                let tests = dbt_tests::of(project, model).len();
                steps.extend((tests > 0 && !options.no_tests).then_some(Step::Test { tests }));
                let (old, drops) = table
                    .exists()
                    .then(|| swap::old_name(session, &cleared, swap::REPLACED))
                    .transpose()?
                    .unzip();
                steps.push(Step::Swap { old, drops: drops == Some(true) });
                earlier
            }
        };

        let in_order = source.reads_itself || !source.key.is_empty();
        // There is one stage, and dbt must have a DuckDB file to itself.
        let one_at_a_time = in_order
            || (run.spec.kind == Kind::InPlace && !session.has_transactions())
            || source.calls_dbt_each_time();
        let threads = if one_at_a_time {
            1
        } else {
            options.threads.unwrap_or_else(|| session.engine.default_threads(&project.target))
        };
        let (sizing, threads) = (facts.sizing(options), threads.clamp(1, MOST_THREADS));
        let work = Work {
            source,
            live,
            sizing,
            threads,
            in_order,
            starts_empty: earlier_rows == 0,
            time: time.clone(),
        };
        Ok(Plan { table, run, days, steps, work: Some(work) })
    }
}

fn require_resumable(table: &Table, run: &Run, source: &Source) -> Result<()> {
    let start_over = "add --restart to start over";
    if run.spec.kind == Kind::Rebuild && !table.has(&run.spec.incoming) {
        return Err(Error::refused(format!(
            "{}, the shadow of the unfinished run, is gone",
            run.spec.incoming
        ))
        .hint(start_over));
    }
    if run.fingerprint != Some(source.fingerprint(&run.spec)?) {
        return Err(Error::refused(format!(
            "the SQL or the vars of {} have changed since the unfinished run began",
            source.model.name
        ))
        .note("going on would mix rows of the old model with rows of the new")
        .hint(start_over));
    }
    Ok(())
}

fn require_table_to_repair(table: &Table, live: Option<&Live>, time: &TimeChoice) -> Result<()> {
    let live = live.ok_or_else(|| {
        Error::failed(format!("{} does not exist", table.live))
            .hint("run this without --in-place to build it")
    })?;
    time.among(&live.columns, &table.live.to_string()).map(drop)
}

/// In place, such a query would see the rows that are being replaced, and those after them.
fn require_no_query_of_itself(source: &Source) -> Result<()> {
    if !source.queries_itself {
        return Ok(());
    }
    Err(Error::refused(format!("{} queries its own table while it renders", source.model.name))
        .hint(
            "rebuild it without --in-place, or read its past in SQL, from append_diff_existing()",
        ))
}

/// We replace whole rows; a merge that does anything else must be left to dbt.
fn require_plain_merge(model: &Node, source: &Source) -> Result<()> {
    let is_set = |key: &&str| {
        !model.setting(key).is_null()
            && model.setting(key).as_array().is_none_or(|items| !items.is_empty())
    };
    let special = [
        "merge_update_columns",
        "merge_exclude_columns",
        "merge_clauses",
        "merge_update_condition",
    ]
    .into_iter()
    .find(is_set);
    match special.filter(|_| !source.key.is_empty()) {
        Some(key) => Err(Error::refused(format!(
            "{} sets `{key}`, and a backfill merges whole rows",
            model.name
        ))
        .hint("use --via-dbt")),
        None => Ok(()),
    }
}
