use std::path::PathBuf;

use super::arguments::{Selectors, required};
use super::context::Context;
use crate::backfill::diff;
use crate::compare::{CompareSettings, TableDiff};
use crate::error::{Error, Result};
use crate::log::Log;
use crate::ui;
use crate::warehouse::Access;

#[derive(clap::Args)]
#[command(
    mut_arg("select", required),
    after_help = "Example:\n  backstitch diff orders+ --html diff.html"
)]
pub struct Args {
    #[command(flatten)]
    selectors: Selectors,
    /// Print a pull-request comment
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
    /// Also write one page with charts
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Exit 1 unless every table is the same
    #[arg(long)]
    fail_on_diff: bool,
    #[command(flatten)]
    compare: CompareFlags,
}

/// For every command that compares rows.
#[derive(clap::Args)]
pub(super) struct CompareFlags {
    /// Leave these columns out; those made by now() or random() always are
    #[arg(long, value_name = "COL,...", value_delimiter = ',')]
    ignore_column: Vec<String>,
    /// Show no row's values, only counts and sums
    #[arg(long)]
    no_samples: bool,
}

impl CompareFlags {
    pub(super) fn settings(&self) -> CompareSettings {
        let (ignore_columns, no_samples) = (self.ignore_column.clone(), self.no_samples);
        CompareSettings { ignore_columns, no_samples, ..CompareSettings::default() }
    }
}

pub fn run(context: &Context, args: Args) -> Result<()> {
    let (project, ui) = (context.project()?, &context.ui);
    let selected = args.selectors.of(&project)?;
    context.catch_interrupts();
    let settings = args.compare.settings();
    let diffs = context.with_env(&project, Access::Read, |env| diff(env, &selected, &settings))?;
    if !diffs.is_empty() {
        settings.require_columns(diffs.iter().flat_map(TableDiff::column_names))?;
    }
    if let Some(file) = &args.html {
        fs_err::write(file, ui.mask_result(&ui::diff::html(&diffs)))?;
        ui.info(&format!("Wrote {}", file.display()));
    }
    ui.report(&serde_json::json!({ "models": diffs }), || {
        if args.markdown { ui::diff::markdown(&diffs) } else { ui::diff::text(&diffs) }
    });
    let differing: Vec<&str> =
        diffs.iter().filter(|diff| !diff.is_same()).map(|diff| diff.model.as_str()).collect();
    if args.fail_on_diff && !differing.is_empty() {
        return Err(Error::refused(format!("these tables differ: {}", differing.join(", "))));
    }
    Ok(())
}
