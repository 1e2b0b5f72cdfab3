use std::path::PathBuf;

use super::context::Context;
use crate::backfill::published_builds;
use crate::error::Result;
use crate::log::Log;
use crate::project::{Node, Project};
use crate::review::plan::{self, Plan, PlanOptions};
use crate::review::state::State;
use crate::ui;
use crate::warehouse::Access;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  backstitch plan --state state --out plan.json")]
pub struct Args {
    /// The folder with the manifest.json of what is deployed; an empty one means that all is new
    #[arg(long, value_name = "DIR")]
    state: PathBuf,
    /// Save the plan, for `audit` and `apply`
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Print a pull-request comment
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
    /// Do not look at the warehouse
    #[arg(long)]
    offline: bool,
}

pub fn run(context: &Context, args: Args) -> Result<()> {
    let state = State::open(&args.state)?;
    let project = context.project()?;
    if let Err(error) = state.refuse_older_code(&project) {
        context.ui.warn(&format!("{error}, so this plan would undo later changes"));
    }
    let plan = make(
        context,
        &project,
        &state,
        PlanOptions { offline: args.offline, with_outdated: false },
    )?;
    if let Some(path) = &args.out {
        path.parent().map(fs_err::create_dir_all).transpose()?;
        fs_err::write(path, context.ui.mask_result(&plan.to_json()))?;
    }
    context.ui.report(&plan, || match args.markdown {
        true => ui::plan::markdown(&plan),
        false => ui::plan::text(&plan, args.out.as_deref()),
    });
    Ok(())
}

pub(super) fn make(
    context: &Context,
    project: &Project,
    state: &State,
    options: PlanOptions,
) -> Result<Plan> {
    context.with_env(project, Access::Read, |env| {
        let read_ledgers = |models: &[&Node]| published_builds(env, models);
        plan::make(project, env.warehouse, state, context.clock, options, &read_ledgers)
    })
}
