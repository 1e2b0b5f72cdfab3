//! A backfill from end to end: a plan to show, and then the run.

use serde::Serialize;

use super::census::Census;
use super::history::{Event, Kind};
use super::hold::with_hold;
use super::job::{Options, Step};
use super::plan::Plan;
use super::runner::{self, Pass};
use super::session::Session;
use super::site::Site;
use super::table::Table;
use crate::error::{Error, Result};
use crate::project::Node;
use crate::render::style::Style;
use crate::window::Window;

/// What a backfill is about to do.
#[derive(Debug, Serialize)]
pub struct Outline {
    pub model: String,
    pub table: String,
    pub engine: &'static str,
    pub kind: Kind,
    #[serde(flatten)]
    pub range: Window,
    pub timezone: String,
    pub period: String,
    pub threads: usize,
    pub resumed: bool,
    pub steps: Vec<Step>,
    pub remarks: Vec<String>,
}

/// One chunk of a dry run.
#[derive(Debug, Serialize)]
pub struct Preview {
    #[serde(flatten)]
    pub window: Window,
    pub vars: serde_json::Value,
    pub sql: String,
}

#[derive(Debug, Clone, Copy, Serialize)]
pub struct Totals {
    pub rows: u64,
    pub days: u64,
}

#[derive(Debug, Serialize)]
pub struct Summary {
    pub model: String,
    pub table: String,
    pub kind: Kind,
    #[serde(flatten)]
    pub range: Window,
    pub chunks: usize,
    /// None if there was no table, or if this command only finished a swap.
    pub before: Option<Totals>,
    pub after: Option<Totals>,
    /// The days that had rows and now have none.
    pub emptied: Vec<Window>,
    pub old_table: Option<String>,
}

pub struct Backfill<'a> {
    session: Session<'a>,
    model: &'a Node,
    options: Options,
    plan: Plan<'a>,
}

pub(super) fn require_table_model(model: &Node) -> Result<()> {
    let problem = match model.materialized() {
        kind @ ("view" | "ephemeral" | "materialized_view" | "external") => {
            format!("is materialized as {kind}")
        }
        _ if model.is_python() => "is a Python model".into(),
        _ => return Ok(()),
    };
    Err(Error::failed(format!("{} {problem}, and this needs a SQL model with a table", model.name))
        .hint("materialize it as append_diff, incremental or table"))
}

impl<'a> Backfill<'a> {
    /// Sends no write.
    pub fn plan(site: &'a Site<'a>, model: &'a Node, options: Options) -> Result<Self> {
        require_table_model(model)?;
        let mut session = Session::open(site)?;
        let table = Table::look(&mut session, &model.relation())?;
        let plan = Plan::make(&mut session, table, model, &options)?;
        Ok(Backfill { session, model, options, plan })
    }

    pub fn outline(&self) -> Outline {
        let Plan { table, days, steps, work, run } = &self.plan;
        let mut remarks = Vec::new();
        if let Some(work) = work {
            let model = &self.model.name;
            if work.source.reads_itself {
                remarks.push(format!(
                    "{model} reads itself, so chunks run one at a time, oldest first"
                ));
            } else if work.in_order {
                remarks.push(format!(
                    "{model} has a unique_key, so chunks are merged one at a time, oldest first"
                ));
            }
            if work.source.is_one_day() {
                remarks.push(format!("{model} reads target_date, so each chunk is one day"));
            }
            if self.options.until.is_some_and(|asked| asked < days.range.until) {
                remarks.push(format!("Later rows are built on these, so the range goes on to the end of the table, {}", days.range.until));
            }
            remarks.extend(skipped_hooks(self.model));
        }
        Outline {
            model: self.model.label(),
            table: table.live.to_string(),
            engine: self.session.site.dialect().name(),
            kind: run.spec.kind,
            range: days.range,
            timezone: days.zone.clone(),
            period: work.as_ref().map_or("auto".into(), |work| work.sizing.to_string()),
            threads: work.as_ref().map_or(1, |work| work.threads),
            resumed: !steps.iter().any(|step| matches!(step, Step::Start { .. })),
            steps: steps.clone(),
            remarks,
        }
    }

    /// Each window that is left, with the model's SQL for it.
    pub fn previews(&mut self) -> Result<impl Iterator<Item = Result<Preview>>> {
        let Backfill { plan, session, .. } = self;
        let work = plan
            .work
            .as_ref()
            .map(|work| work.source.today(session).map(|today| (work, today)))
            .transpose()?;
        let (left, from) = (plan.run.left(), plan.days.range.from);
        Ok(work.into_iter().flat_map(move |(work, today)| {
            work.forecast(&left).map(move |window| {
                let sql = work
                    .source
                    .render(window, today, work.starts_empty && window.from == from)?
                    .sql;
                Ok(Preview::new(&work.source.style, window, today, sql))
            })
        }))
    }

    pub fn run(self) -> Result<Summary> {
        let Backfill { session, model, mut options, plan } = self;
        let live = plan.table.live.clone();
        let before =
            plan.work.as_ref().and_then(|work| work.live.as_ref()).map(|live| live.census.clone());
        let (first_run, mut shown) = (plan.run.number, Some(plan));
        let mut has_started = false;
        with_hold(session, &live, |hold| {
            let mut after = None;
            // A lost reply may have been to the very last statement.
            while !(has_started
                && hold.ledger.run().is_ok_and(|run| {
                    run.number >= first_run && run.phase == super::Phase::Finished
                }))
            {
                let plan = match shown.take().filter(|plan| plan.table.is_as(&hold.table)) {
                    Some(plan) => plan,
                    None => Plan::make(&mut hold.session, hold.table.clone(), model, &options)?,
                };
                has_started = true;
                let pass = runner::run(hold, &plan, model, &options);
                options.restart &= hold.ledger.run().is_ok_and(|run| run.number < first_run);
                match pass? {
                    Pass::Done(census) => {
                        after = census;
                        hold.end_with(Event::Finished);
                    }
                    Pass::Replan => {
                        hold.table.history = hold.ledger.history();
                        hold.table.look_around(&mut hold.session)?;
                    }
                }
            }
            let run = hold.ledger.run()?;
            let totals =
                |census: &Census| Totals { rows: census.rows(), days: census.days.len() as u64 };
            Ok(Summary {
                model: model.label(),
                table: live.to_string(),
                kind: run.spec.kind,
                range: run
                    .spec
                    .days
                    .as_ref()
                    .map(|days| days.range)
                    .ok_or_else(|| Error::failed("the run has no range"))?,
                chunks: run.chunks.len(),
                before: before.as_ref().map(totals),
                after: after.as_ref().map(totals),
                emptied: before
                    .as_ref()
                    .zip(after.as_ref())
                    .map_or(Vec::new(), |(before, after)| before.emptied_in(after)),
                old_table: run.old.map(|old| live.sibling(old.name).to_string()),
            })
        })
    }
}

impl Preview {
    pub(super) fn new(
        style: &Style,
        window: Window,
        today: jiff::civil::Date,
        sql: String,
    ) -> Self {
        Preview {
            window,
            vars: crate::project::Yaml::Map(style.vars(window, today)).to_json(),
            sql,
        }
    }
}

fn skipped_hooks(model: &Node) -> impl Iterator<Item = String> {
    model.hooks().map(|(key, sql)| {
        let words = sql.split_whitespace().collect::<Vec<_>>().join(" ");
        let more = if words.chars().count() > 70 { "…" } else { "" };
        format!("This {key} is skipped: {}{more}", words.chars().take(70).collect::<String>())
    })
}
