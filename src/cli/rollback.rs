use serde_json::json;

use super::arguments::{Selectors, required};
use super::context::Context;
use crate::backfill::{Selected, Undoing};
use crate::error::Result;
use crate::log::Log;
use crate::ui;
use crate::warehouse::Access;

#[derive(clap::Args)]
#[command(mut_arg("select", required), after_help = "Example:\n  backstitch rollback orders+")]
pub struct Args {
    #[command(flatten)]
    selectors: Selectors,
    /// Roll back a table that has been written since, and print the backfill that fixes it
    #[arg(long)]
    force: bool,
    /// Do not ask for confirmation; needed when there is no terminal
    #[arg(short, long)]
    yes: bool,
}

pub fn run(context: &Context, args: Args) -> Result<()> {
    let project = context.project()?;
    let selected = args.selectors.of(&project)?;
    context.with_env(&project, Access::Write, |env| {
        let plan = if args.force { Undoing::forced_rollback } else { Undoing::rollback };
        confirm_and_undo(context, &selected, plan(env, &selected)?, args.yes)
    })
}

pub fn confirm_and_undo(
    context: &Context,
    selected: &Selected,
    undoing: Undoing,
    yes: bool,
) -> Result<()> {
    undoing.warnings.iter().for_each(|warning| context.ui.warn(warning));
    if !undoing.is_idle() {
        context.ui.confirm(&ui::undo::text(&undoing.plan, false), yes)?;
        context.catch_interrupts();
    }
    let tables = undoing.run()?;
    let document =
        if selected.is_one_name { json!(tables.first()) } else { json!({ "models": tables }) };
    context.ui.report(&document, || ui::undo::text(&tables, true));
    Ok(())
}
