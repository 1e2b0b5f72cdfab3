use std::path::PathBuf;

use jiff::civil::Date;
use serde_json::json;

use super::arguments::date;
use super::context::Context;
use super::diff::CompareFlags;
use crate::backfill::simulate::for_audit::{later_runs, simulate_changes};
use crate::compare::{CompareSettings, TOLERANCE};
use crate::error::Result;
use crate::review::audit::{self, AuditOptions};
use crate::review::plan::Plan;
use crate::ui;
use crate::warehouse::Access;
use crate::window::Window;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  backstitch audit --plan plan.json --sandbox pr_123 --markdown")]
pub struct Args {
    /// The file that `plan --out` wrote
    #[arg(long, value_name = "FILE")]
    plan: PathBuf,
    /// The schema to build in [default: a new one]
    #[arg(long, value_name = "NAME")]
    sandbox: Option<String>,
    /// Compare every day from this one [default: the latest window, and some older ones]
    #[arg(long, value_name = "DATE", value_parser = date)]
    from: Option<Date>,
    /// Compare every day before this one
    #[arg(long, value_name = "DATE", value_parser = date)]
    until: Option<Date>,
    /// Leave the sandbox in place
    #[arg(long)]
    keep: bool,
    /// The relative difference up to which floats are equal [default: 1e-9]
    #[arg(long, value_name = "NUMBER", value_parser = tolerance)]
    tolerance: Option<f64>,
    #[command(flatten)]
    compare: CompareFlags,
    /// Compare all history, and exit 1 unless every table that exists is shown to be the same
    #[arg(long)]
    fail_on_diff: bool,
    /// Print a pull-request comment
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
}

fn tolerance(text: &str) -> Result<f64, &'static str> {
    let number = text.parse().ok().filter(|number| (0.0..=1.0).contains(number));
    number.ok_or("give a number from 0 to 1, such as 0.001")
}

pub fn run(context: &Context, args: Args) -> Result<()> {
    let Args { sandbox, from, until, keep, fail_on_diff, .. } = args;
    from.zip(until).map(|(from, until)| Window::new(from, until)).transpose()?;
    let plan = Plan::read(&args.plan)?;
    let project = context.project()?;
    plan.check_project(&project)?;
    // An audit needs nothing from the state, so it may run where that folder is not.
    if plan.state_path(&project).is_dir() {
        plan.current_state(&project)?;
    }

    context.catch_interrupts();
    let tolerance = args.tolerance.unwrap_or(TOLERANCE);
    let compare = CompareSettings { tolerance, ..args.compare.settings() };
    let options = AuditOptions { sandbox, compare, keep, from, until, fail_on_diff };
    let mut simulations =
        context.with_env(&project, Access::Write, |env| simulate_changes(env, &plan, &options))?;
    super::simulate::mask(context, &mut simulations);
    let simulated = later_runs(&simulations);
    let audit =
        audit::run(&project, &plan, context.clock, &options, &simulated, &context.interrupt)?;
    let mut document = json!(audit);
    document["simulations"] = json!(simulations);
    context.ui.report(&document, || match args.markdown {
        true => ui::audit::markdown(&audit, &simulations),
        false => ui::audit::text(&audit, &simulations),
    });
    audit.verdict(&options)
}
