use super::arguments::days;
use super::context::Context;
use crate::error::Result;
use crate::generate::convert::Conversion;
use crate::ui;
use crate::warehouse::Access;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  backstitch convert daily_orders --dry-run")]
pub struct Args {
    /// A model that is materialized as a table
    model: String,
    /// For how many days each run still sees changes to its inputs
    #[arg(long, value_name = "N", value_parser = days, default_value = "7")]
    lookback: u32,
    /// Check the new model and print the diff, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Do not ask for confirmation; needed when there is no terminal
    #[arg(short, long)]
    yes: bool,
}

pub fn run(context: &Context, args: Args) -> Result<()> {
    let project = context.project()?;
    let conversion = context.with_env(&project, Access::Read, |env| {
        let node = env.project.manifest.model(&args.model)?;
        Conversion::plan(env, &context.options, node, args.lookback)
    })?;
    if !args.dry_run {
        context.ui.confirm(&ui::convert::proposal(&conversion), args.yes)?;
        conversion.write()?;
    }
    ui::convert::report(&context.ui, &conversion, !args.dry_run);
    Ok(())
}
