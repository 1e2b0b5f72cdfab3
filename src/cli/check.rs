use std::path::PathBuf;
use std::time::Instant;

use jiff::civil::Date;
use serde_json::{Value as Json, json};

use super::arguments::{Selectors, TimeFlags, date, days, parsed, percent};
use super::context::Context;
use super::diff::CompareFlags;
use crate::backfill::check::{self, CheckFinding, CheckOptions, Repair};
use crate::backfill::{Backfill, Env, HookChoice, Options, ScanLimit, Selected};
use crate::error::Result;
use crate::log::Log;
use crate::render::Mode;
use crate::ui;
use crate::warehouse::Access;
use crate::window::Window;

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  backstitch check\n  backstitch check orders --last 30d --html check.html\n  \
                  backstitch check orders+ --repair"
)]
pub struct Args {
    #[command(flatten)]
    selectors: Selectors,
    /// The first day to compare [default: all time]
    #[arg(long, value_name = "DATE", value_parser = date)]
    from: Option<Date>,
    /// The day after the last
    #[arg(long, value_name = "DATE", value_parser = date)]
    until: Option<Date>,
    /// Compare only today and this long before it: 30d, 2w
    #[arg(long, value_name = "TIME", value_parser = days, conflicts_with_all = ["from", "until"])]
    last: Option<u32>,
    #[command(flatten)]
    time: TimeFlags,
    /// Fix the days that have drifted, in place, and what they reach in the selected children
    #[arg(long)]
    repair: bool,
    /// Print a comment for an issue or a chat
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
    /// Also write one page with a calendar of the days
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    #[command(flatten)]
    compare: CompareFlags,
    /// On BigQuery and Snowflake, refuse to read more than this: 500GB, 1TiB
    #[arg(long, value_name = "SIZE", value_parser = parsed::<ScanLimit>)]
    max_bytes: Option<ScanLimit>,
    /// Run or skip the hooks that cannot be shown to be harmless; only a repair runs any
    #[arg(long)]
    hooks: Option<HookChoice>,
    /// What renders the Jinja; `native` skips the comparison with dbt
    #[arg(long, default_value = "auto")]
    renderer: Mode,
    /// Print the SQL and compare nothing; with --repair, compare and print the repair's steps
    #[arg(long)]
    dry_run: bool,
    /// Refuse a repair that would lose more than this share of a table's rows [default: 10]
    #[arg(long, value_name = "PERCENT", value_parser = percent)]
    max_shrink: Option<u8>,
    /// Do not run dbt tests before a repair is published
    #[arg(long, requires = "repair")]
    no_tests: bool,
    /// Leave out this dbt test
    #[arg(long, value_name = "NAME", requires = "repair")]
    skip_test: Vec<String>,
    /// Give up an unfinished run, and start the repair over
    #[arg(long, requires = "repair")]
    restart: bool,
    /// Do not ask for confirmation; needed when there is no terminal
    #[arg(short, long)]
    yes: bool,
}

pub fn run(context: &Context, args: Args) -> Result<()> {
    args.from.zip(args.until).map(|(from, until)| Window::new(from, until)).transpose()?;
    let options = CheckOptions {
        from: args.from,
        until: args.until,
        last_days: args.last,
        zone: args.time.timezone.clone(),
        time_column: args.time.time_column.clone(),
        own_vars: args.time.own_vars(),
        compare: args.compare.settings(),
        max_bytes: args.max_bytes.clone(),
        hooks: args.hooks,
        renderer: args.renderer,
        dry_run: args.dry_run && !args.repair,
    };
    let project = context.project()?;
    context.catch_interrupts();
    let mut findings = context.with_env(&project, Access::Read, |env| {
        check::check(env, &args.selectors.of(env.project)?, &options)
    })?;
    // These may quote the engine's errors.
    for finding in &mut findings {
        let texts = finding.reason.iter_mut().chain(&mut finding.remarks);
        texts.for_each(|text| *text = context.ui.mask_message(text));
    }

    let access = if args.repair && !args.dry_run { Access::Write } else { Access::Read };
    context.with_env(&project, access, |env| {
        let selected = args.selectors.of(env.project)?;
        let repaired = match args.repair {
            true => repair(context, env, &selected, &args, &mut findings),
            false => Ok(None),
        };
        report(context, &args, &findings, &repaired)?;
        repaired?;
        check::verdict(env, &selected, &findings)
    })
}

/// What a repair has done, or under `--dry-run` would do.
struct Repaired {
    document: Json,
    text: String,
}

fn repair<'a>(
    context: &Context,
    env: &'a Env<'a>,
    selected: &Selected<'a>,
    args: &Args,
    findings: &mut [CheckFinding],
) -> Result<Option<Repaired>> {
    let options = Options {
        zone: args.time.timezone.clone(),
        time_column: args.time.time_column.clone(),
        own_vars: args.time.own_vars(),
        max_shrink: args.max_shrink,
        max_bytes: args.max_bytes.clone(),
        hooks: args.hooks,
        restart: args.restart,
        no_tests: args.no_tests,
        skip_tests: args.skip_test.clone(),
        renderer: args.renderer,
        ..Options::default()
    };
    let Some(repair) = Repair::of(&env.project.manifest, selected, findings, options) else {
        return Ok(None);
    };
    let job = Backfill::plan(env, &repair.selected, repair.options.clone())?;
    let outline = job.outline();
    outline.models.iter().flat_map(|it| &it.warnings).for_each(|warning| context.ui.warn(warning));
    let plan = ui::backfill::plan(&outline);
    if args.dry_run {
        return Ok(Some(Repaired { document: json!(outline), text: plan }));
    }
    context.ui.confirm(&format!("{}\n{plan}", ui::check::drifted_days(findings)), args.yes)?;
    let started = Instant::now();
    let report = job.run()?;
    repair.mark_as_done(findings);
    let text = ui::backfill::summary(env, &repair.selected.words, &report, started.elapsed());
    Ok(Some(Repaired { document: json!(report), text }))
}

/// The findings are printed even if their repair has failed.
fn report(
    context: &Context,
    args: &Args,
    findings: &[CheckFinding],
    repaired: &Result<Option<Repaired>>,
) -> Result<()> {
    let ui = &context.ui;
    let mut document = json!({ "models": findings });
    match repaired {
        Ok(Some(repaired)) => document["repair"] = repaired.document.clone(),
        Ok(None) => {}
        Err(error) => document["error"] = json!(ui.masked(error)),
    }
    let ending = repaired.iter().flatten().map(|repaired| format!("\n{}", repaired.text));
    ui.report(&document, || match args.markdown {
        true => ui::check::markdown(findings),
        false => ui::check::text(findings) + &ending.collect::<String>(),
    });
    if let Some(file) = &args.html {
        fs_err::write(file, ui.mask_result(&ui::check::html(findings)))?;
        ui.info(&format!("Wrote {}", file.display()));
    }
    Ok(())
}
