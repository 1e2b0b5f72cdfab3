use super::Context;
use crate::backfill::status;
use crate::error::Result;
use crate::ui;
use crate::warehouse::Access;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  backstitch status daily_orders")]
pub struct Args {
    /// Also show which of this model's days have no rows
    model: Option<String>,
    /// The time column of a model that has no `event_time`
    #[arg(long, value_name = "COL", requires = "model")]
    time_column: Option<String>,
}

pub fn run(context: &Context, args: Args) -> Result<()> {
    let project = context.project()?;
    let model = args.model.as_deref().map(|name| project.manifest.model(name)).transpose()?;
    let tables = context
        .on_site(&project, Access::Read, |site| status(site, model, args.time_column.as_deref()))?;
    context.ui.report(&serde_json::json!({ "tables": tables }), || ui::status::text(&tables));
    Ok(())
}
