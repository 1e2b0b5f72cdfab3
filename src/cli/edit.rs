use super::arguments::parsed;
use super::context::Context;
use crate::backfill::{EDIT_FOLDER, Edit, EditOptions, Sizing};
use crate::error::Result;
use crate::log::Log;
use crate::ui;
use crate::warehouse::Access;

#[derive(clap::Args)]
#[command(
    after_help = "Runs each analyses/append_diff_column_edit_queries/<model>.sql, a select over ref('<model>').\n\n\
                        Example:\n  backstitch edit --target prod --period 1M"
)]
pub struct Args {
    /// Only these models' edits [default: all]
    #[arg(value_name = "MODEL")]
    models: Vec<String>,
    /// Cut each edit into chunks of this length [default: one query, unless that is too big]
    #[arg(long, value_parser = parsed::<Sizing>)]
    period: Option<Sizing>,
    /// For --period: the time column [default: `event_time`, or the one that the SQL shows]
    #[arg(long, value_name = "COL")]
    time_column: Option<String>,
    /// Let an edit drop this column
    #[arg(long, value_name = "COL", value_delimiter = ',')]
    allow_drop: Vec<String>,
    /// Print each edit and its SQL, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Do not ask for confirmation; needed when there is no terminal
    #[arg(short, long)]
    yes: bool,
}

pub fn run(
    context: &Context,
    Args { models, period, time_column, allow_drop, dry_run, yes }: Args,
) -> Result<()> {
    let (project, ui) = (context.project()?, &context.ui);
    let options = EditOptions { models, period, time_column, allow_drop };
    context.with_env(&project, if dry_run { Access::Read } else { Access::Write }, |env| {
        let edits = Edit::plan_all(env, &options)?;
        let outlines: Vec<_> = edits.iter().map(|edit| edit.outline.clone()).collect();
        if dry_run || edits.is_empty() {
            ui.report(&serde_json::json!({ "edits": outlines }), || match outlines.is_empty() {
                true => format!("Nothing to do: analyses/{EDIT_FOLDER}/ holds no edit."),
                false => outlines
                    .iter()
                    .map(|edit| format!("{}\n{}\n\n", ui::edit::plan(edit), edit.sql.trim()))
                    .collect(),
            });
            return Ok(());
        }
        ui.confirm(&outlines.iter().map(ui::edit::plan).collect::<String>(), yes)?;
        context.catch_interrupts();
        let mut done = Vec::new();
        for edit in edits {
            let result = edit
                .run()
                .inspect_err(|_| done.iter().for_each(|edit| ui.info(&ui::edit::result(edit))));
            done.push(result?);
        }
        ui.report(&serde_json::json!({ "edits": done }), || {
            done.iter().map(ui::edit::result).collect()
        });
        Ok(())
    })
}
