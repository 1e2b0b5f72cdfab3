use super::arguments::{Selectors, required};
use super::context::Context;
use super::rollback::confirm_and_undo;
use crate::backfill::Undoing;
use crate::error::Result;
use crate::warehouse::Access;

#[derive(clap::Args)]
#[command(mut_arg("select", required), after_help = "Example:\n  backstitch abort orders")]
pub struct Args {
    #[command(flatten)]
    selectors: Selectors,
    /// Do not ask for confirmation; needed when there is no terminal
    #[arg(short, long)]
    yes: bool,
}

pub fn run(context: &Context, args: Args) -> Result<()> {
    let project = context.project()?;
    let selected = args.selectors.of(&project)?;
    context.with_env(&project, Access::Write, |env| {
        confirm_and_undo(context, &selected, Undoing::abort(env, &selected)?, args.yes)
    })
}
