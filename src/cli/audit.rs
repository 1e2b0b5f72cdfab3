use std::path::PathBuf;

use super::Context;
use crate::error::Result;
use crate::review::audit::{self, Options};
use crate::review::plan::Plan;
use crate::ui;
use crate::warehouse::diff::TOLERANCE;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  backstitch audit --plan plan.json --sandbox pr_123 --markdown")]
pub struct Args {
    /// The file that `plan --out` wrote
    #[arg(long, value_name = "FILE")]
    plan: PathBuf,
    /// The schema to build in [default: a new one]
    #[arg(long, value_name = "NAME")]
    sandbox: Option<String>,
    /// Leave the sandbox in place
    #[arg(long)]
    keep: bool,
    /// The relative difference up to which floats are equal [default: 1e-9]
    #[arg(long, value_name = "NUMBER", value_parser = tolerance)]
    tolerance: Option<f64>,
    /// Exit 1 unless every table that exists is shown to be the same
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
    let plan = Plan::read(&args.plan)?;
    let project = context.project()?;
    plan.check_project(&project)?;
    // An audit needs nothing from the state, so it may run where that folder is not.
    if plan.state_path(&project).is_dir() {
        plan.current_state(&project)?;
    }

    context.catch_interrupts();
    let tolerance = args.tolerance.unwrap_or(TOLERANCE);
    let options = Options { sandbox: args.sandbox, tolerance, keep: args.keep };
    let audit = audit::run(&project, &plan, context.clock, &options, &context.interrupt)?;
    context.ui.report(&audit, || match args.markdown {
        true => ui::audit::markdown(&audit),
        false => ui::audit::text(&audit),
    });
    audit.verdict(args.fail_on_diff)
}
