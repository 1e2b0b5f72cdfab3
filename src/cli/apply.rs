use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::ValueEnum;
use serde::Serialize;

use super::arguments::{duration, percent};
use super::backfill;
use super::context::Context;
use crate::backfill::{HookChoice, Report, Summary, set_aside};
use crate::error::{Error, Result};
use crate::log::Log;
use crate::project::Project;
use crate::review::apply::{self, ApplyWork, Tables};
use crate::review::plan::{Plan, PlanOptions, backfill_command};
use crate::review::state::State;
use crate::sql::shell_word;
use crate::ui;
use crate::warehouse::Access;
use crate::window::Clock;

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  backstitch apply --plan plan.json --yes\n  \
                        backstitch apply --plan plan.json --backfill --max-runtime 2h\n  \
                        backstitch apply --state state --adopt")]
pub struct Args {
    /// The file that `plan --out` wrote [default: a new plan against --state]
    #[arg(long, value_name = "FILE", required_unless_present = "state")]
    plan: Option<PathBuf>,
    /// The folder with the state [default: the one that the plan was made from]
    #[arg(long, value_name = "DIR")]
    state: Option<PathBuf>,
    /// Tables that dbt has rebuilt elsewhere, so that they are no longer pending
    #[arg(long, value_name = "MODEL,...", value_delimiter = ',')]
    built: Vec<String>,
    /// Take every relation that exists as built from this code, and only save the state
    #[arg(long, conflicts_with_all = ["built", "backfill"])]
    adopt: bool,
    /// Then run the plan's backfill and build the other tables, until nothing is pending
    #[arg(long)]
    backfill: bool,
    /// Stop the backfill cleanly, with exit code 130, after this long: 45m, 2h
    #[arg(long, value_name = "TIME", value_parser = duration, requires = "backfill")]
    max_runtime: Option<Duration>,
    /// Refuse a backfill that would lose more than this share of a table's rows [default: 10]
    #[arg(long, value_name = "PERCENT", value_parser = percent, requires = "backfill")]
    max_shrink: Option<u8>,
    /// In the backfill, run or skip the hooks that cannot be shown to be harmless
    #[arg(long, requires = "backfill")]
    hooks: Option<HookChoice>,
    /// Give up the unfinished runs of the tables, and start over
    #[arg(long, requires = "backfill")]
    restart: bool,
    /// Do not ask for confirmation; needed when there is no terminal
    #[arg(short, long)]
    yes: bool,
}

#[derive(Serialize)]
struct Applied {
    #[serde(flatten)]
    work: ApplyWork,
    backfills: Vec<Backfilled>,
    /// The latest that was made.
    #[serde(skip)]
    plan: Plan,
}

#[derive(Serialize)]
struct Backfilled {
    command: String,
    #[serde(flatten)]
    report: Report<Summary>,
    #[serde(skip)]
    summary: String,
}

pub fn run(context: &Context, args: Args) -> Result<()> {
    args.max_runtime.inspect(|limit| context.stop_after(*limit));
    let saved = args.plan.as_deref().map(Plan::read).transpose()?;
    let project = context.project()?;
    let mut plan = match saved {
        Some(plan) => plan,
        None => new_plan(context, &project, &args, &args.state.clone().unwrap_or_default())?,
    };
    if let Some(dir) = &args.state {
        plan.state_dir = std::path::absolute(dir)?;
    }
    plan.check_project(&project)?;
    let state = plan.current_state(&project)?;
    state.refuse_older_code(&project)?;
    plan.complete_from(&state, &project)?;

    if args.adopt {
        context.ui.confirm(&ui::apply::adoption(&plan), args.yes)?;
        let work = context
            .with_env(&project, Access::Read, |env| apply::adopt(&project, env.warehouse, &plan))?;
        context.ui.report(&work, || ui::apply::adopted(&work));
        return Ok(());
    }
    let tables = if args.backfill { Tables::AllBuilt } else { Tables::LeftToTheUser };
    let work = ApplyWork::of(&project, &plan, &args.built, tables)?;
    context.ui.confirm(&ui::apply::proposal(&plan, &work, tables), args.yes)?;
    let work = carry_out(context, &project, &plan, work)?;
    let mut applied = Applied { work, backfills: Vec::new(), plan };
    if args.backfill {
        let dir = shell_word(&applied.plan.state_dir.to_string_lossy());
        let note = format!(
            "The state is saved. `backstitch apply --state {dir} --backfill` goes on from here."
        );
        build_tables(context, &project, &args, &mut applied).map_err(|error| error.note(note))?;
    }
    context.ui.report(&applied, || {
        let backfills = applied.backfills.iter().map(|it| format!("{}\n", it.summary.trim_end()));
        backfills.chain([ui::apply::summary(&applied.plan, &applied.work)]).collect()
    });
    match &applied.work.pending[..] {
        [first, ..] if args.backfill => {
            Err(Error::refused(format!("{} is still pending", first.name))
                .hint("build it as the list above says, and run this again"))
        }
        _ => Ok(()),
    }
}

fn new_plan(context: &Context, project: &Project, args: &Args, state: &Path) -> Result<Plan> {
    let options = PlanOptions { offline: false, with_outdated: args.backfill };
    super::plan::make(context, project, &State::open(state)?, options)
}

fn carry_out(
    context: &Context,
    project: &Project,
    plan: &Plan,
    work: ApplyWork,
) -> Result<ApplyWork> {
    context.with_env(project, Access::Write, |env| {
        apply::run(project, env.warehouse, plan, work, &|table| set_aside(env, table))
    })
}

/// Plans, applies and backfills in turn, for as long as that leads to a new backfill.
fn build_tables(
    context: &Context,
    project: &Project,
    args: &Args,
    applied: &mut Applied,
) -> Result<()> {
    let state = applied.plan.state_path(project);
    loop {
        applied.plan = new_plan(context, project, args, &state)?;
        let work = ApplyWork::of(project, &applied.plan, &[], Tables::AllBuilt)?;
        let work = carry_out(context, project, &applied.plan, work)?;
        let has_built = !work.views.is_empty() || !work.others.is_empty();
        applied.work.add(work);
        if has_built {
            applied.plan = new_plan(context, project, args, &state)?;
        }
        let next = applied.work.next_backfill(&project.manifest, &applied.plan)?;
        let is_new = |words: &Vec<String>| {
            applied.backfills.iter().all(|it| it.command != backfill_command(words))
        };
        let Some(words) = next.filter(is_new) else { return Ok(()) };
        applied.backfills.push(run_backfill(context, project, args, words)?);
    }
}

fn run_backfill(
    context: &Context,
    project: &Project,
    args: &Args,
    mut words: Vec<String>,
) -> Result<Backfilled> {
    let command = backfill_command(&words);
    context.ui.info(&format!("Running {command}"));
    let hooks = args.hooks.and_then(|choice| choice.to_possible_value());
    words.extend(hooks.map(|choice| format!("--hooks={}", choice.get_name())));
    words.extend(args.restart.then(|| "--restart".into()));
    let mut parsed = backfill::Args::of_words(words).map_err(|error| {
        Error::failed(format!("`{command}` cannot be run")).note(error.to_string())
    })?;
    (parsed.yes, parsed.max_shrink) = (args.yes, args.max_shrink);
    // A backfill counts only if it began after its parents were built.
    let clock = Clock { started: jiff::Timestamp::now(), ..context.clock };
    let context = &Context { clock, ..context.clone() };
    context.with_env(project, Access::Write, |env| {
        let selected = parsed.selectors.of(env.project)?;
        let (report, took) = backfill::carry_out(context, env, &selected, &parsed)?;
        let summary = ui::backfill::summary(env, &selected.words, &report, took);
        Ok(Backfilled { command, report, summary })
    })
}
