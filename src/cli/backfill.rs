use std::time::{Duration, Instant};

use serde::Serialize;
use serde_json::{Value as Json, json};

use super::arguments::{Selectors, TimeFlags, days, duration, parsed, percent, required};
use super::context::Context;
use crate::backfill::{
    Backfill, Env, HookChoice, Method, Options, Outline, Outside, Preview, Report, ScanLimit,
    Selected, Sizing, Summary, ViaDbt, is_about_rows_outside,
};
use crate::error::{Error, Result};
use crate::log::Log;
use crate::render::Mode;
use crate::ui;
use crate::warehouse::Access;
use crate::window::{Moment, Span, Window, Zone};

#[derive(Clone, Copy, clap::ValueEnum)]
enum MethodChoice {
    Auto,
    Time,
    Key,
    Slice,
    Replay,
}

#[derive(clap::Parser)]
#[command(
    mut_arg("select", required),
    after_help = "Examples:\n  backstitch backfill orders\n  backstitch backfill orders+ --no-swap\n  \
                  backstitch backfill orders+ --columns discount\n  \
                  backstitch backfill orders --from 2024-03-10 --until 2024-03-13 --in-place"
)]
pub struct Args {
    #[command(flatten)]
    pub(super) selectors: Selectors,
    /// The first day, or a time as in 2024-06-01T06:00 [default: all time, or a windowed model's `begin`]
    #[arg(long, value_name = "DATE", value_parser = parsed::<Moment>)]
    from: Option<Moment>,
    /// The day after the last [default: all time, or today for a windowed model]
    #[arg(long, value_name = "DATE", value_parser = parsed::<Moment>)]
    until: Option<Moment>,
    /// Build today and this long before it, as a daily job with --in-place: 7d, 2w
    #[arg(long, value_name = "TIME", value_parser = days, conflicts_with_all = ["from", "until", "via_dbt"])]
    last: Option<u32>,
    /// Fill only these columns, and skip the children that read none of them
    #[arg(
        long,
        value_name = "COL,...",
        value_delimiter = ',',
        value_parser = clap::builder::NonEmptyStringValueParser::new(),
        conflicts_with_all = ["from", "until", "last", "in_place", "missing", "via_dbt", "outside"]
    )]
    columns: Vec<String>,
    /// The length of a chunk: 6h, 10d, 1w, 1M or auto [default: auto]
    #[arg(long, value_parser = parsed::<Sizing>)]
    period: Option<Sizing>,
    /// How the query is cut [default: auto, the first way that is safe]
    #[arg(long)]
    method: Option<MethodChoice>,
    /// The columns to cut by, for the method `key`; with --columns, those to match rows by
    #[arg(long, value_name = "COL,...", value_delimiter = ',')]
    key: Vec<String>,
    /// How many chunks run at once [default: the profile's threads; 1 on DuckDB]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=64))]
    threads: Option<u8>,
    #[command(flatten)]
    time: TimeFlags,
    /// Replace the range's rows in the live table, and keep the table itself
    #[arg(long)]
    in_place: bool,
    /// Fill only the days that have no rows, in place
    #[arg(long)]
    missing: bool,
    /// Let `dbt run` write each window, with no shadow, checks or rollback
    #[arg(long, conflicts_with_all = ["in_place", "missing", "no_swap", "method", "key"])]
    via_dbt: bool,
    /// What becomes of the live table's rows outside the range
    #[arg(long)]
    outside: Option<Outside>,
    /// Refuse if more than this share of the table's rows would be lost [default: 10 for most models]
    #[arg(long, value_name = "PERCENT", value_parser = percent)]
    pub(super) max_shrink: Option<u8>,
    /// Stop before the swap, for `diff` and `swap`
    #[arg(long)]
    no_swap: bool,
    /// Stop cleanly, with exit code 130, after this long: 45m, 2h
    #[arg(long, value_name = "TIME", value_parser = duration)]
    max_runtime: Option<Duration>,
    /// On BigQuery and Snowflake, refuse to let the chunks read more than this: 500GB, 1TiB
    #[arg(long, value_name = "SIZE", value_parser = parsed::<ScanLimit>, conflicts_with = "via_dbt")]
    max_bytes: Option<ScanLimit>,
    /// Run or skip the hooks that cannot be shown to be harmless
    #[arg(long)]
    hooks: Option<HookChoice>,
    /// Give up an unfinished run, and start over
    #[arg(long)]
    restart: bool,
    /// Trust a cut that is not proved, and do not compare it with one query
    #[arg(long)]
    no_probe: bool,
    /// Do not run dbt tests before the swap
    #[arg(long)]
    no_tests: bool,
    /// Leave out this dbt test
    #[arg(long, value_name = "NAME")]
    skip_test: Vec<String>,
    /// What renders the Jinja; `native` skips the comparison with dbt
    #[arg(long, default_value = "auto")]
    renderer: Mode,
    /// Print the steps, an estimate and the first chunk's SQL (all with -v), and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Do not ask for confirmation; needed when there is no terminal
    #[arg(short, long)]
    pub(super) yes: bool,
}

impl Args {
    /// From the words that follow `backfill` on a command line.
    pub(super) fn of_words(words: Vec<String>) -> Result<Self, clap::Error> {
        clap::Parser::try_parse_from(["backfill".to_owned()].into_iter().chain(words))
    }

    fn options(&self) -> Options {
        Options {
            from: self.from,
            until: self.until,
            last_days: self.last,
            period: self.period,
            threads: self.threads.map(usize::from),
            zone: self.time.timezone.clone(),
            time_column: self.time.time_column.clone(),
            own_vars: self.time.own_vars(),
            method: match self.method {
                None | Some(MethodChoice::Auto) => None,
                Some(MethodChoice::Time) => Some(Method::Time),
                Some(MethodChoice::Key) => Some(Method::Key),
                Some(MethodChoice::Slice) => Some(Method::Slice),
                Some(MethodChoice::Replay) => Some(Method::Replay),
            },
            key: self.key.clone(),
            columns: self.columns.clone(),
            in_place: self.in_place,
            missing: self.missing,
            outside: self.outside,
            max_shrink: self.max_shrink,
            max_bytes: self.max_bytes.clone(),
            max_runtime: self.max_runtime,
            hooks: self.hooks,
            only: Default::default(),
            restart: self.restart,
            no_probe: self.no_probe,
            no_tests: self.no_tests,
            skip_tests: self.skip_test.clone(),
            no_swap: self.no_swap,
            renderer: self.renderer,
        }
    }
}

pub fn run(context: &Context, args: Args) -> Result<()> {
    // A range that is plainly wrong is refused before dbt has had to parse.
    if let Some(from) = args.from {
        let tomorrow = Window::day(context.clock.today(&Zone::utc())).until;
        let until = args.until.unwrap_or(tomorrow.max(Window::day(from.date()).until).into());
        args.period.unwrap_or(Sizing::Auto).check(Span::new(from, until)?)?;
    }
    args.max_runtime.inspect(|limit| context.stop_after(*limit));
    let project = context.project()?;
    context.with_env(&project, if args.dry_run { Access::Read } else { Access::Write }, |env| {
        let selected = args.selectors.of(env.project)?;
        match (args.via_dbt, args.dry_run) {
            (true, true) => {
                let job = ViaDbt::plan(env, &selected, &args.options())?;
                dry_run(context, &selected, &job.outline(), vec![job.previews()?])
            }
            (false, true) => {
                let mut job = plan(context, env, &selected, &args)?;
                let report = job.estimated()?;
                dry_run(
                    context,
                    &selected,
                    &report,
                    (0..report.models.len()).map(|nth| job.previews(nth)).collect(),
                )
            }
            (_, false) => {
                let (report, took) = carry_out(context, env, &selected, &args)?;
                context.ui.report(&document(&report, selected.is_one_name), || {
                    ui::backfill::summary(env, &selected.words, &report, took)
                });
                Ok(())
            }
        }
    })
}

/// Plans, asks and runs. Returns how long the run took too.
pub(super) fn carry_out<'a>(
    context: &Context,
    env: &'a Env<'a>,
    selected: &Selected<'a>,
    args: &Args,
) -> Result<(Report<Summary>, Duration)> {
    let confirm = |report: &Report<Outline>, is_idle: bool| -> Result<Instant> {
        report
            .models
            .iter()
            .flat_map(|outline| &outline.warnings)
            .for_each(|warning| context.ui.warn(warning));
        if !is_idle {
            context.ui.confirm(&ui::backfill::plan(report), args.yes)?;
        }
        context.catch_interrupts();
        Ok(Instant::now())
    };
    if args.via_dbt {
        let job = ViaDbt::plan(env, selected, &args.options())?;
        let started = confirm(&job.outline(), false)?;
        return Ok((job.run()?, started.elapsed()));
    }
    let job = plan(context, env, selected, args)?;
    let started = confirm(&job.outline(), job.is_idle())?;
    let ask_again =
        |models: &[String]| context.ui.confirm(&ui::backfill::changed_since(env, models), args.yes);
    Ok((job.run_asking(&ask_again)?, started.elapsed()))
}

/// On a terminal, rows outside the range are a question.
fn plan<'a>(
    context: &Context,
    env: &'a Env<'a>,
    selected: &Selected<'a>,
    args: &Args,
) -> Result<Backfill<'a>> {
    let error = match Backfill::plan(env, selected, args.options()) {
        Err(error) if is_about_rows_outside(&error) && context.ui.can_ask() && !args.yes => error,
        planned => return planned,
    };
    let outside = match context
        .ui
        .ask(&format!("{}. Keep them, or drop them? [keep/drop]", error.message))?
        .to_lowercase()
        .as_str()
    {
        "k" | "keep" => Outside::Keep,
        "d" | "drop" => Outside::Drop,
        _ => return Err(Error { message: "nothing was changed".into(), ..error }),
    };
    Backfill::plan(env, selected, Options { outside: Some(outside), ..args.options() })
}

/// For a bare model name, the document is that model's own.
pub(super) fn document<T: Serialize>(report: &Report<T>, is_one_name: bool) -> Json {
    match &report.models[..] {
        [only] if is_one_name => {
            let mut document = json!(only);
            document["stale"] = json!(report.stale);
            document
        }
        _ => json!(report),
    }
}

/// `previews` has the chunks of each of the report's models.
fn dry_run(
    context: &Context,
    selected: &Selected,
    report: &Report<Outline>,
    previews: Vec<impl Iterator<Item = Result<Preview>>>,
) -> Result<()> {
    let ui = &context.ui;
    report.models.iter().flat_map(|outline| &outline.warnings).for_each(|warning| ui.warn(warning));
    if ui.wants_json {
        let mut document = document(report, selected.is_one_name);
        for (nth, chunks) in previews.into_iter().enumerate() {
            let model =
                if selected.is_one_name { &mut document } else { &mut document["models"][nth] };
            model["chunks"] = json!(chunks.collect::<Result<Vec<_>>>()?);
        }
        ui.report(&document, String::new);
        return Ok(());
    }
    ui.report(report, || ui::backfill::plan(report));
    ui.verbatim("\n");
    for (outline, chunks) in report.models.iter().zip(previews) {
        for preview in chunks.take(if ui.verbose { usize::MAX } else { 1 }) {
            ui.verbatim(&ui::backfill::preview(
                (!selected.is_one_name).then_some(&outline.model),
                &preview?,
            ));
        }
    }
    if !ui.verbose {
        ui.info("That is the SQL of the first chunk; -v prints it for all.");
    } else if report.models.iter().any(|outline| outline.period == "auto") {
        ui.info("These chunks hold if each is quick; slow or big ones are made smaller.");
    }
    Ok(())
}
