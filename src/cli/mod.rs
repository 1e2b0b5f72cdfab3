//! The arguments that every command takes. Each command has a file of its own.

mod abort;
mod apply;
mod audit;
mod backfill;
mod completions;
mod demo;
mod edit;
mod new;
mod plan;
mod render;
mod rollback;
mod snapshot;
mod status;
mod vendor;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use clap::Parser;
use jiff::civil::Date;

use crate::backfill::Site;
use crate::error::{Error, Kind, Result};
use crate::project::{Options, Project};
use crate::ui::Ui;
use crate::ui::progress::Meter;
use crate::warehouse::{Access, Interrupt, Warehouse};
use crate::window::{Clock, parse_date};

/// Rebuild the history of big dbt tables in date chunks, without losing a row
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
    /// Make a small dbt project, and backfill a year of it
    Demo(demo::Args),
    /// Write the materialization, macros or workflows into the project
    Vendor(vendor::Args),
    /// Write a model that can be backfilled, and its YAML
    New(new::Args),
    /// Print a model's SQL
    Render(render::Args),
    /// Keep each model's SQL in files, for review
    Snapshot(snapshot::Args),
    /// Rebuild a table's history in date chunks
    Backfill(backfill::Args),
    /// Show runs, leftover tables and the days that have no rows
    Status(status::Args),
    /// Put back the table that the last swap replaced
    Rollback(rollback::Args),
    /// Give up an unfinished run and drop its shadow table
    Abort(abort::Args),
    /// Add or change columns over all history
    Edit(edit::Args),
    /// Show what a change will do
    Plan(plan::Args),
    /// Build a plan's models in a sandbox, and compare them with the live tables
    Audit(audit::Args),
    /// Carry out a plan, and save the new state
    Apply(apply::Args),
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
    /// Pin the clock to this day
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
}

/// What every command starts from.
struct Context {
    options: Options,
    clock: Clock,
    ui: Arc<Ui>,
    interrupt: Arc<Interrupt>,
}

impl Context {
    fn new(global: Global, ui: Arc<Ui>) -> Result<Self> {
        let Global { project_dir, profiles_dir, profile, target, vars, dbt, today, .. } = global;
        let text = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
        let env = std::env::vars_os().map(|(name, value)| (text(name), text(value))).collect();
        let options = Options {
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
            clock: Clock { started: jiff::Timestamp::now(), pinned: today },
            ui,
            interrupt: Arc::default(),
        })
    }

    fn project(&self) -> Result<Project> {
        Project::load(&self.options, self.ui.clone())
    }

    fn on_site<T>(
        &self,
        project: &Project,
        access: Access,
        work: impl for<'a> FnOnce(&'a Site<'a>) -> Result<T>,
    ) -> Result<T> {
        let (warehouse, meter) = (Warehouse::new(project, access), Meter::new(&self.ui));
        work(&Site::new(project, &warehouse, self.clock, &self.interrupt, &meter))
    }

    /// From here on, Ctrl-C cancels the running statements; a second one ends the process at once.
    fn catch_interrupts(&self) {
        let interrupt = self.interrupt.clone();
        // This fails only when the handler is set already.
        let _ = ctrlc::set_handler(move || {
            if interrupt.is_raised() {
                std::process::exit(Kind::Interrupted.exit_code().into());
            }
            let interrupt = interrupt.clone();
            std::thread::spawn(move || interrupt.raise());
        });
    }
}

pub fn main() -> ExitCode {
    let Cli { command, global } = Cli::parse();
    let ui = Arc::new(Ui::new(global.json, global.quiet, global.verbose));
    match Context::new(global, ui.clone()).and_then(|context| run(&context, command)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            ui.error(&error);
            ExitCode::from(error.kind.exit_code())
        }
    }
}

fn run(context: &Context, command: Command) -> Result<()> {
    match command {
        Command::Demo(args) => demo::run(context, args),
        Command::Vendor(args) => vendor::run(context, args),
        Command::New(args) => new::run(context, args),
        Command::Render(args) => render::run(context, args),
        Command::Snapshot(args) => snapshot::run(context, args),
        Command::Backfill(args) => backfill::run(context, args),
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

fn parsed<T: std::str::FromStr<Err = Error>>(text: &str) -> Result<T, String> {
    text.parse().map_err(for_clap)
}

/// clap prints one line for a bad value, so the hint goes on it.
fn for_clap(error: Error) -> String {
    [Some(error.message), error.hint].into_iter().flatten().collect::<Vec<_>>().join("; ")
}
