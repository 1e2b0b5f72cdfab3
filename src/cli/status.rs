use super::arguments::Selectors;
use super::context::Context;
use crate::backfill::status;
use crate::error::Result;
use crate::ui;
use crate::warehouse::Access;

#[derive(clap::Args)]
#[command(
    after_help = "With a selector, it also shows which days have no rows.\n\nExample:\n  backstitch status orders+"
)]
pub struct Args {
    #[command(flatten)]
    selectors: Selectors,
    /// The time column [default: `event_time`, the last run's, or the one that the SQL shows]
    #[arg(long, value_name = "COL", requires = "select")]
    time_column: Option<String>,
}

pub fn run(context: &Context, args: Args) -> Result<()> {
    let project = context.project()?;
    let selected = args.selectors.of(&project)?;
    let tables = context.with_env(&project, Access::Read, |env| {
        status(env, &selected, args.time_column.as_deref())
    })?;
    context.ui.report(&serde_json::json!({ "tables": tables }), || ui::status::text(&tables));
    Ok(())
}
