use super::Context;
use crate::backfill::{Undo, Undoing};
use crate::error::Result;
use crate::ui;
use crate::warehouse::Access;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  backstitch rollback daily_orders")]
pub struct Args {
    model: String,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
}

pub fn run(context: &Context, args: Args) -> Result<()> {
    let project = context.project()?;
    let model = project.manifest.model(&args.model)?;
    context.on_site(&project, Access::Write, |site| {
        confirm_and_undo(context, Undoing::rollback(site, model)?, args.yes)
    })
}

pub fn confirm_and_undo(context: &Context, undoing: Undoing, yes: bool) -> Result<()> {
    let (table, plan) = (undoing.table.to_string(), undoing.plan.clone());
    if !matches!(plan, Undo::Nothing { .. }) {
        context.ui.confirm(&ui::backfill::undo(&plan, &table, false), yes)?;
        context.catch_interrupts();
        undoing.run()?;
    }
    let mut document = serde_json::json!(plan);
    document["table"] = table.as_str().into();
    context.ui.report(&document, || ui::backfill::undo(&plan, &table, true));
    Ok(())
}
