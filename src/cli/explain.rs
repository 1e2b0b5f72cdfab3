use serde_json::json;

use super::arguments::Selectors;
use super::context::Context;
use crate::backfill::explain;
use crate::error::Result;
use crate::ui;
use crate::warehouse::Access;

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  backstitch explain\n  backstitch explain orders+")]
pub struct Args {
    #[command(flatten)]
    selectors: Selectors,
}

pub fn run(context: &Context, args: Args) -> Result<()> {
    let project = context.project()?;
    let selected = args.selectors.of(&project)?;
    let models = context.with_env(&project, Access::Read, |env| explain(env, &selected))?;
    let counts: serde_json::Map<_, _> = ui::explain::counts(&models)
        .into_iter()
        .map(|(method, models)| (method, json!(models)))
        .collect();
    context
        .ui
        .report(&json!({ "models": models, "counts": counts }), || ui::explain::text(&models));
    Ok(())
}
