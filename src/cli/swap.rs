use std::time::Duration;

use super::arguments::{Selectors, duration, percent, required};
use super::backfill;
use super::context::Context;
use crate::backfill::{Report, waiting_commands};
use crate::error::{Error, Result};
use crate::ui;
use crate::warehouse::Access;

#[derive(clap::Args)]
#[command(mut_arg("select", required), after_help = "Example:\n  backstitch swap orders+")]
pub struct Args {
    #[command(flatten)]
    selectors: Selectors,
    /// Stop cleanly, with exit code 130, after this long: 45m, 2h
    #[arg(long, value_name = "TIME", value_parser = duration)]
    max_runtime: Option<Duration>,
    /// Refuse if more than this share of the table's rows would be lost [default: that of the backfill]
    #[arg(long, value_name = "PERCENT", value_parser = percent)]
    max_shrink: Option<u8>,
    /// Do not ask for confirmation; needed when there is no terminal
    #[arg(short, long)]
    yes: bool,
}

/// A swap is the rest of the backfill that waits, so it runs that command again, without `--no-swap`.
pub fn run(context: &Context, args: Args) -> Result<()> {
    args.max_runtime.inspect(|limit| context.stop_after(*limit));
    let project = context.project()?;
    context.with_env(&project, Access::Write, |env| {
        let asked = args.selectors.of(env.project)?;
        let (mut reports, mut text) = (Vec::new(), String::new());
        for words in waiting_commands(env, &asked)? {
            let mut stored = backfill::Args::of_words(words).map_err(|error| {
                Error::failed("the waiting run has flags that this version does not know")
                    .note(error.to_string())
                    .hint("upgrade Backstitch")
            })?;
            stored.yes = args.yes;
            stored.max_shrink = args.max_shrink.or(stored.max_shrink);
            let selected = stored.selectors.of(env.project)?;
            let (report, took) = backfill::carry_out(context, env, &selected, &stored)?;
            text += &ui::backfill::summary(env, &selected.words, &report, took);
            reports.push(report);
        }
        let document = reports
            .into_iter()
            .reduce(Report::and)
            .map(|report| backfill::document(&report, asked.is_one_name));
        context.ui.report(&document, || text);
        Ok(())
    })
}
