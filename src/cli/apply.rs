use std::path::PathBuf;

use super::Context;
use crate::error::Result;
use crate::review::apply::{self, Work};
use crate::review::plan::Plan;
use crate::ui;
use crate::warehouse::dialect;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  backstitch apply --plan plan.json --yes")]
pub struct Args {
    /// The file that `plan --out` wrote
    #[arg(long, value_name = "FILE")]
    plan: PathBuf,
    /// Tables that you have rebuilt yourself, so that they are no longer pending
    #[arg(long, value_name = "MODEL,...", value_delimiter = ',')]
    built: Vec<String>,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
}

pub fn run(context: &Context, args: Args) -> Result<()> {
    let plan = Plan::read(&args.plan)?;
    let project = context.project()?;
    plan.check_project(&project)?;
    plan.current_state(&project)?;
    let binds_views = dialect::of_adapter(&project.target.adapter).binds_views();
    let work = Work::of(&plan, &args.built, binds_views)?;
    context.ui.confirm(&ui::apply::proposal(&plan, &work), args.yes)?;
    let done = apply::run(&project, &plan, work)?;
    context.ui.report(&done, || ui::apply::summary(&done));
    Ok(())
}
