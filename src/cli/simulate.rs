use serde_json::json;

use super::arguments::{Selectors, parsed, required};
use super::context::Context;
use super::diff::CompareFlags;
use crate::backfill::simulate::{
    self, ArrivalFlag, DEFAULT_RUNS, SimulateOptions, SimulationFinding,
};
use crate::error::Result;
use crate::ui;
use crate::warehouse::Access;

#[derive(clap::Args)]
#[command(
    mut_arg("select", required),
    after_help = "Examples:\n  backstitch simulate monthly_revenue\n  \
                  backstitch simulate orders+ --arrival raw.orders.loaded_at --runs 14"
)]
pub struct Args {
    #[command(flatten)]
    selectors: Selectors,
    /// How many daily runs bring new rows
    #[arg(long, value_name = "N", default_value_t = DEFAULT_RUNS, value_parser = clap::value_parser!(u8).range(1..))]
    runs: u8,
    /// The column that tells when an input's rows arrive; `INPUT.none` has them there from the start
    /// [default: `loaded_at_field`, else what later runs filter on, else the event time]
    #[arg(long, value_name = "INPUT.COLUMN,...", value_delimiter = ',', value_parser = parsed::<ArrivalFlag>)]
    arrival: Vec<ArrivalFlag>,
    #[command(flatten)]
    compare: CompareFlags,
    /// The model's own var for a window's start, which each run is passed
    #[arg(long, value_name = "NAME", requires = "until_var")]
    from_var: Option<String>,
    /// The model's own var for a window's end
    #[arg(long, value_name = "NAME", requires = "from_var")]
    until_var: Option<String>,
    /// The schema to work in [default: a new one]
    #[arg(long, value_name = "NAME")]
    sandbox: Option<String>,
    /// Go on without the hooks that cannot be kept in the sandbox
    #[arg(long, value_parser = ["skip"])]
    hooks: Option<String>,
    /// Print a pull-request comment
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
}

pub fn run(context: &Context, args: Args) -> Result<()> {
    let options = SimulateOptions {
        runs: args.runs,
        arrivals: args.arrival,
        compare: args.compare.settings(),
        own_vars: args.from_var.zip(args.until_var).map(Into::into),
        sandbox: args.sandbox,
        skips_hooks: args.hooks.is_some(),
        ..SimulateOptions::default()
    };
    let project = context.project()?;
    context.catch_interrupts();
    let mut findings = context.with_env(&project, Access::Write, |env| {
        let models = simulate::models(env, &args.selectors.of(env.project)?)?;
        simulate::simulate(env, &models, &options)
    })?;
    mask(context, &mut findings);
    context.ui.report(&json!({ "models": findings }), || match args.markdown {
        true => ui::simulate::markdown(&findings),
        false => ui::simulate::text(&findings),
    });
    simulate::verdict(&findings)
}

/// A reason may quote the engine's errors.
pub(super) fn mask(context: &Context, findings: &mut [SimulationFinding]) {
    for reason in findings.iter_mut().filter_map(|finding| finding.reason.as_mut()) {
        *reason = context.ui.mask_message(reason);
    }
}
