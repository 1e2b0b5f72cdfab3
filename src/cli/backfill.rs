use std::time::Instant;

use jiff::civil::Date;

use super::{Context, date, parsed};
use crate::backfill::{Backfill, Options, Outline, Outside, Preview, Sizing, Summary, ViaDbt};
use crate::error::Result;
use crate::log::Log;
use crate::render::Mode;
use crate::ui;
use crate::warehouse::Access;
use crate::window::{Unit, Window, Zone};

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  backstitch backfill daily_orders --from 2024-01-01 --period 10d"
)]
pub struct Args {
    model: String,
    /// The first day [default: the model's `begin`]
    #[arg(long, value_name = "DATE", value_parser = date)]
    from: Option<Date>,
    /// The day after the last [default: today]
    #[arg(long, value_name = "DATE", value_parser = date)]
    until: Option<Date>,
    /// The length of a chunk: 10, 10d, 1w, 1M or auto [default: auto]
    #[arg(long, value_parser = parsed::<Sizing>)]
    period: Option<Sizing>,
    /// How many chunks run at once [default: the profile's threads; 1 on DuckDB]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=64))]
    threads: Option<u8>,
    /// The zone whose midnights cut the days [default: the model's, else UTC]
    #[arg(long, value_name = "ZONE", value_parser = parsed::<Zone>)]
    timezone: Option<Zone>,
    /// The time column of a model that has no `event_time` [default: time]
    #[arg(long, value_name = "COL")]
    time_column: Option<String>,
    /// The model's own var for a window's first day
    #[arg(long, value_name = "NAME", requires = "until_var")]
    from_var: Option<String>,
    /// The model's own var for the day after a window's last
    #[arg(long, value_name = "NAME", requires = "from_var")]
    until_var: Option<String>,
    /// Replace each window in the live table, with no shadow and no swap
    #[arg(long, conflicts_with = "via_dbt")]
    in_place: bool,
    /// Let `dbt run` write each window: any adapter, but no shadow, probe or rollback
    #[arg(long)]
    via_dbt: bool,
    /// What becomes of the live table's rows outside the range
    #[arg(long)]
    outside: Option<Outside>,
    /// Give up an unfinished run, and start over
    #[arg(long)]
    restart: bool,
    /// Do not check that the model can be cut into chunks
    #[arg(long)]
    no_probe: bool,
    /// Do not run the model's dbt tests before the swap
    #[arg(long)]
    no_tests: bool,
    /// Who renders the chunks; `native` skips the comparison with dbt
    #[arg(long, default_value = "auto")]
    renderer: Mode,
    /// Print the steps and each window's SQL, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
}

pub fn run(context: &Context, args: Args) -> Result<()> {
    let options = Options {
        from: args.from,
        until: args.until,
        period: args.period,
        threads: args.threads.map(usize::from),
        zone: args.timezone.clone(),
        time_column: args.time_column.clone(),
        own_vars: args.from_var.clone().zip(args.until_var.clone()).map(Into::into),
        in_place: args.in_place,
        outside: args.outside,
        restart: args.restart,
        no_probe: args.no_probe,
        no_tests: args.no_tests,
        renderer: args.renderer,
    };
    // A range that is plainly wrong is refused before dbt has had to parse.
    if let Some(from) = args.from {
        let tomorrow = Window::day(context.clock.today(&Zone::utc())).until;
        let until = args.until.unwrap_or(tomorrow.max(Window::day(from).until));
        args.period.unwrap_or(Sizing::Auto(Unit::Day)).check(Window::new(from, until)?)?;
    }
    let project = context.project()?;
    let model = project.manifest.model(&args.model)?;
    context.on_site(&project, if args.dry_run { Access::Read } else { Access::Write }, |site| {
        let go = |outline: &Outline, run: Box<dyn FnOnce() -> Result<Summary> + '_>| {
            context.ui.confirm(&ui::backfill::plan(outline), args.yes)?;
            context.catch_interrupts();
            let started = Instant::now();
            let summary = run()?;
            context.ui.report(&summary, || {
                ui::backfill::summary(&summary, started.elapsed().as_secs_f64())
            });
            Ok(())
        };
        if args.via_dbt {
            let job = ViaDbt::plan(site, model, &options)?;
            let outline = job.outline();
            return if args.dry_run {
                dry_run(context, &outline, job.previews()?)
            } else {
                go(&outline, Box::new(|| job.run()))
            };
        }
        let mut job = Backfill::plan(site, model, options)?;
        let outline = job.outline();
        if args.dry_run {
            dry_run(context, &outline, job.previews()?)
        } else {
            go(&outline, Box::new(|| job.run()))
        }
    })
}

fn dry_run(
    context: &Context,
    outline: &Outline,
    previews: impl Iterator<Item = Result<Preview>>,
) -> Result<()> {
    if context.ui.wants_json {
        let mut document = serde_json::json!(outline);
        document["chunks"] = serde_json::json!(previews.collect::<Result<Vec<_>>>()?);
        context.ui.report(&document, String::new);
        return Ok(());
    }
    context.ui.report(outline, || ui::backfill::plan(outline));
    context.ui.verbatim("\n");
    for preview in previews {
        context.ui.verbatim(&ui::backfill::preview(&preview?));
    }
    if outline.period == "auto" {
        context.ui.info("These windows hold if every chunk is quick; slow ones make them shorter.");
    }
    Ok(())
}
