//! The arguments that every command takes. Each command has a file of its own.

mod abort;
mod apply;
mod audit;
mod backfill;
mod check;
mod clean;
mod completions;
mod convert;
mod demo;
mod diff;
mod doctor;
mod edit;
mod explain;
mod new;
mod plan;
mod render;
mod rollback;
mod simulate;
mod snapshot;
mod status;
mod swap;
mod vendor;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use clap::Parser;
use jiff::civil::Date;

use crate::backfill::{Env, Selected};
use crate::error::{Error, ErrorKind, Result};
use crate::project::dbt::PYTHON_VARIABLE;
use crate::project::{self, Project, ProjectOptions};
use crate::ui::progress::Meter;
use crate::ui::{LogFormat, Ui};
use crate::warehouse::{Access, Interrupt, Warehouse};
use crate::window::{Clock, parse_date};

/// Check, simulate and backfill dbt's incremental tables
#[derive(Parser)]
#[command(name = "backstitch", version, after_help = "Start with: backstitch demo")]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    global: Global,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Find the days on which a table differs from its SQL, and repair them
    Check(check::Args),
    /// Play a model's daily runs in a sandbox, and compare them with its full refresh
    Simulate(simulate::Args),
    /// Rebuild tables in chunks beside the live ones, and swap them in
    Backfill(backfill::Args),
    /// Compare a backfill's new rows with the old ones, before or after the swap
    Diff(diff::Args),
    /// Publish the tables that `backfill --no-swap` has built
    Swap(swap::Args),
    /// Put back what the last swap or repair replaced
    Rollback(rollback::Args),
    /// Show runs, leftover tables and the days that have no rows
    Status(status::Args),
    /// Give up an unfinished run and drop the tables that it was filling
    Abort(abort::Args),
    /// Drop the old tables that backfills have kept
    Clean(clean::Args),
    /// Rewrite a table's rows with a query of your own
    Edit(edit::Args),
    /// Show how each table model would be cut into chunks, and why
    Explain(explain::Args),
    /// Print a model's SQL
    Render(render::Args),
    /// Keep each model's SQL in files, for review
    Snapshot(snapshot::Args),
    /// Show which tables and columns a change to the project reaches
    Plan(plan::Args),
    /// Build a plan's models in a sandbox, and compare them with the live tables
    Audit(audit::Args),
    /// Carry out a plan, and save the new state
    Apply(apply::Args),
    /// Rewrite a table model so that each run builds only its last days
    Convert(convert::Args),
    /// Write a new incremental model, and its YAML
    New(new::Args),
    /// Write the materialization, macros or workflows into the project
    Vendor(vendor::Args),
    /// Test dbt, the login and each step of a backfill on scratch tables
    Doctor(doctor::Args),
    /// Make a small DuckDB project to try the other commands on
    Demo(demo::Args),
    /// Print a shell's completion script
    Completions(completions::Args),
}

#[derive(clap::Args)]
#[command(next_help_heading = "Global options")]
struct Global {
    /// The folder with dbt_project.yml [default: here or above]
    #[arg(long, global = true, value_name = "DIR")]
    project_dir: Option<PathBuf>,
    /// The folder with profiles.yml [default: here, then ~/.dbt]
    #[arg(long, global = true, value_name = "DIR")]
    profiles_dir: Option<PathBuf>,
    /// The profile, in place of the project's own
    #[arg(long, global = true, value_name = "NAME")]
    profile: Option<String>,
    /// The target of the profile
    #[arg(short, long, global = true, value_name = "NAME")]
    target: Option<String>,
    /// dbt vars, as a YAML mapping
    #[arg(long, global = true, value_name = "YAML")]
    vars: Option<String>,
    /// The dbt program [default: dbt on PATH]
    #[arg(long, global = true, value_name = "PATH")]
    dbt: Option<PathBuf>,
    /// The Python environment with the dbt adapter [default: BACKSTITCH_PYTHON, else dbt's own]
    #[arg(long, global = true, value_name = "PATH")]
    python: Option<PathBuf>,
    /// Act as if today were this day
    #[arg(long, global = true, value_name = "DATE", value_parser = date)]
    today: Option<Date>,
    /// Print the result as one JSON document
    #[arg(long, global = true)]
    json: bool,
    /// Print only the result, warnings and errors
    #[arg(short, long, global = true, conflicts_with = "verbose")]
    quiet: bool,
    /// Also print each statement and each call of dbt
    #[arg(short, long, global = true)]
    verbose: bool,
    /// With `json`, each line on stderr is one JSON event
    #[arg(long, global = true, value_name = "FORMAT", default_value = "text")]
    log_format: LogFormat,
}

impl Global {
    /// The flags that chose the project and the target. `--vars` may hold secrets, so it is never printed.
    fn words(&self) -> Vec<String> {
        let path = |path: &Option<PathBuf>| path.as_ref().map(|path| path.display().to_string());
        let flags = [
            ("--project-dir", path(&self.project_dir)),
            ("--profiles-dir", path(&self.profiles_dir)),
            ("--profile", self.profile.clone()),
            ("--target", self.target.clone()),
            ("--dbt", path(&self.dbt)),
            ("--python", path(&self.python)),
            ("--today", self.today.map(|day| day.to_string())),
        ];
        flags
            .into_iter()
            .filter_map(|(flag, value)| Some([flag.to_owned(), value?]))
            .flatten()
            .collect()
    }
}

/// The models that a command works on.
#[derive(clap::Args, Clone)]
struct Selectors {
    /// Models, or dbt's selectors such as `orders+` or `tag:finance`
    #[arg(value_name = "SELECTOR")]
    select: Vec<String>,
    /// Leave out what this selects
    #[arg(long, value_name = "SELECTOR", num_args = 1..)]
    exclude: Vec<String>,
}

impl Selectors {
    fn of<'p>(&self, project: &'p Project) -> Result<Selected<'p>> {
        Selected::new(&project.manifest, &self.select, &self.exclude)
    }
}

/// For the commands that must be told which models.
fn required(select: clap::Arg) -> clap::Arg {
    select.required(true)
}

/// What every command starts from.
#[derive(Clone)]
struct Context {
    options: ProjectOptions,
    clock: Clock,
    global_flags: Vec<String>,
    ui: Arc<Ui>,
    interrupt: Arc<Interrupt>,
}

impl Context {
    fn new(global: Global, ui: Arc<Ui>) -> Result<Self> {
        let global_flags = global.words();
        let Global { project_dir, profiles_dir, profile, target, vars, dbt, python, today, .. } =
            global;
        let text = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
        let mut env: project::Env =
            std::env::vars_os().map(|(name, value)| (text(name), text(value))).collect();
        env.extend(python.map(|python| (PYTHON_VARIABLE.to_owned(), text(python.into()))));
        let options = ProjectOptions {
            project_dir,
            profiles_dir,
            profile,
            target,
            vars,
            dbt,
            cwd: std::env::current_dir()?,
            env,
        };
        Ok(Context {
            options,
            global_flags,
            clock: Clock { started: jiff::Timestamp::now(), pinned: today },
            ui,
            interrupt: Arc::default(),
        })
    }

    fn project(&self) -> Result<Project> {
        Project::load(&self.options, self.ui.clone())
    }

    fn with_env<T>(
        &self,
        project: &Project,
        access: Access,
        work: impl for<'a> FnOnce(&'a Env<'a>) -> Result<T>,
    ) -> Result<T> {
        let (warehouse, meter) = (Warehouse::new(project, access), Meter::new(&self.ui));
        let env = Env::new(project, &warehouse, self.clock, &self.interrupt, &meter);
        let env = Env { global_flags: self.global_flags.clone(), ..env };
        work(&env).map_err(|error| crate::backfill::doctor::suggest(&env, error))
    }

    /// Once `limit` has passed, the command stops as it would for Ctrl-C.
    fn stop_after(&self, limit: std::time::Duration) {
        let (interrupt, ui) = (self.interrupt.clone(), self.ui.clone());
        std::thread::spawn(move || {
            std::thread::sleep(limit);
            crate::log::Log::info(ui.as_ref(), "Stopping, as --max-runtime has passed");
            interrupt.raise();
        });
    }

    /// From here on, Ctrl-C cancels the running statements; a second one ends the process at once.
    fn catch_interrupts(&self) {
        let interrupt = self.interrupt.clone();
        // This fails only when the handler is set already.
        let _ = ctrlc::set_handler(move || {
            if interrupt.is_raised() {
                std::process::exit(ErrorKind::Interrupted.exit_code().into());
            }
            let interrupt = interrupt.clone();
            std::thread::spawn(move || interrupt.raise());
        });
    }
}

pub fn main() -> ExitCode {
    let Cli { command, global } = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => return refuse_arguments(with_our_tip(error)),
    };
    let ui =
        Arc::new(Ui::new(global.json, global.quiet, global.verbose).logging_as(global.log_format));
    match Context::new(global, ui.clone()).and_then(|context| run(&context, command)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            ui.error(&error);
            ExitCode::from(error.kind.exit_code())
        }
    }
}

/// For the flags that people bring from dbt, where clap would guess at a flag of like spelling.
fn with_our_tip(mut error: clap::Error) -> clap::Error {
    use clap::error::{ContextKind, ContextValue, ErrorKind};
    let flag = error.get(ContextKind::InvalidArg).map(ToString::to_string).unwrap_or_default();
    let tip = match flag.as_str() {
        _ if error.kind() != ErrorKind::UnknownArgument => return error,
        "--to" | "--end" | "--event-time-end" => "a range ends with --until, which is not included",
        "--start" | "--event-time-start" => "a range starts with --from",
        "-s" | "--select" | "-m" | "--models" => "give selectors with no flag before them",
        "--full-refresh" => "leave it out: a backfill with no range is a full refresh",
        _ => return error,
    };
    error.remove(ContextKind::SuggestedArg);
    error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    error
}

/// A scheduler that asked for JSON events gets one for bad arguments too.
fn refuse_arguments(error: clap::Error) -> ExitCode {
    let words: Vec<_> = std::env::args_os().collect();
    let wants_events = words.iter().any(|word| word == "--log-format=json")
        || words.windows(2).any(|pair| pair == ["--log-format", "json"]);
    if !wants_events || !error.use_stderr() {
        error.exit();
    }
    let text = error.to_string();
    let message = text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
    Ui::default()
        .logging_as(LogFormat::Json)
        .error(&Error::failed(message).hint("add --help to see the flags"));
    ExitCode::from(ErrorKind::Failed.exit_code())
}

fn run(context: &Context, command: Command) -> Result<()> {
    match command {
        Command::Demo(args) => demo::run(context, args),
        Command::Doctor(args) => doctor::run(context, args),
        Command::Vendor(args) => vendor::run(context, args),
        Command::New(args) => new::run(context, args),
        Command::Convert(args) => convert::run(context, args),
        Command::Render(args) => render::run(context, args),
        Command::Snapshot(args) => snapshot::run(context, args),
        Command::Simulate(args) => simulate::run(context, args),
        Command::Check(args) => check::run(context, args),
        Command::Backfill(args) => backfill::run(context, args),
        Command::Explain(args) => explain::run(context, args),
        Command::Diff(args) => diff::run(context, args),
        Command::Swap(args) => swap::run(context, args),
        Command::Clean(args) => clean::run(context, args),
        Command::Status(args) => status::run(context, args),
        Command::Rollback(args) => rollback::run(context, args),
        Command::Abort(args) => abort::run(context, args),
        Command::Edit(args) => edit::run(context, args),
        Command::Plan(args) => plan::run(context, args),
        Command::Audit(args) => audit::run(context, args),
        Command::Apply(args) => apply::run(context, args),
        Command::Completions(args) => completions::run(context, args),
    }
}

fn date(text: &str) -> Result<Date, String> {
    parse_date(text).map_err(for_clap)
}

/// A length of time such as `90s`, `45m`, `2h`, `1h30m` or `7d`.
fn duration(text: &str) -> Result<std::time::Duration, String> {
    let span = text.parse::<jiff::Span>().ok();
    let length =
        span.and_then(|span| span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok());
    length
        .and_then(|length| length.try_into().ok())
        .ok_or("give a length of time, such as 90s, 45m, 2h or 7d".into())
}

/// A number of whole days, such as `30`, `30d` or `2w`.
fn days(text: &str) -> Result<u32, &'static str> {
    const DAY: u64 = 24 * 60 * 60;
    let seconds = text.parse::<u32>().map(|days| u64::from(days) * DAY).ok();
    let seconds = seconds.or_else(|| Some(duration(text).ok()?.as_secs()));
    let days = seconds.and_then(|seconds| u32::try_from(seconds.div_ceil(DAY)).ok());
    days.filter(|days| (1..=36_500).contains(days))
        .ok_or("give a number of days, such as 30d or 2w")
}

fn parsed<T: std::str::FromStr<Err = Error>>(text: &str) -> Result<T, String> {
    text.parse().map_err(for_clap)
}

/// clap prints one line for a bad value, so the hint goes on it.
fn for_clap(error: Error) -> String {
    [Some(error.message), error.hint].into_iter().flatten().collect::<Vec<_>>().join("; ")
}
