use super::Context;
use super::rollback::confirm_and_undo;
use crate::backfill::Undoing;
use crate::error::Result;
use crate::warehouse::Access;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  backstitch abort daily_orders")]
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
        confirm_and_undo(context, Undoing::abort(site, model)?, args.yes)
    })
}
