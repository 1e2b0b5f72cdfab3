use std::time::Duration;

use serde_json::json;

use super::arguments::{Selectors, duration};
use super::context::Context;
use crate::backfill::Cleaning;
use crate::backfill::simulate::sandbox;
use crate::error::Result;
use crate::log::Log;
use crate::ui;
use crate::warehouse::Access;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  backstitch clean --older-than 7d")]
pub struct Args {
    #[command(flatten)]
    selectors: Selectors,
    /// Drop only what is older than this: 12h, 7d
    #[arg(long, value_name = "TIME", value_parser = duration)]
    older_than: Option<Duration>,
    /// List the tables, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Do not ask for confirmation; needed when there is no terminal
    #[arg(short, long)]
    yes: bool,
}

pub fn run(context: &Context, args: Args) -> Result<()> {
    let (project, ui) = (context.project()?, &context.ui);
    let selected = args.selectors.of(&project)?;
    context.with_env(&project, if args.dry_run { Access::Read } else { Access::Write }, |env| {
        let cleaning = Cleaning::plan(env, &selected, args.older_than)?;
        cleaning
            .leftovers
            .iter()
            .filter_map(ui::clean::warning)
            .for_each(|warning| ui.warn(&warning));
        let mut sandboxes =
            if selected.is_everything() { sandbox::abandoned(env)? } else { Vec::new() };
        let leftovers = if args.dry_run || (cleaning.is_idle() && sandboxes.is_empty()) {
            cleaning.leftovers
        } else {
            ui.confirm(&ui::clean::text(&cleaning.leftovers, &sandboxes, false), args.yes)?;
            context.catch_interrupts();
            sandboxes.retain(|place| sandbox::remove(env, place));
            cleaning.run()?
        };
        let schemas: Vec<_> = sandboxes.iter().map(|place| &place.schema).collect();
        let document =
            json!({ "tables": leftovers, "sandboxes": schemas, "dry_run": args.dry_run });
        ui.report(&document, || ui::clean::text(&leftovers, &sandboxes, !args.dry_run));
        Ok(())
    })
}
