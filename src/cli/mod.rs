//! The list of commands, and `main`. Each command has a file of its own.

mod abort;
mod apply;
mod arguments;
mod audit;
mod backfill;
mod check;
mod clean;
mod completions;
mod context;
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

use std::process::ExitCode;
use std::sync::Arc;

use clap::{CommandFactory, Parser};

use self::arguments::Global;
use self::context::Context;
use crate::error::{Error, ErrorKind, Result};
use crate::ui::{LogFormat, Ui};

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
        Command::Completions(args) => completions::run(context, args, Cli::command()),
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    /// A command's words as a shell would split them, up to any redirection.
    fn words(line: &str) -> Vec<&str> {
        let pieces = line.split(['\'', '"']).enumerate();
        let words = pieces.flat_map(|(at, piece)| match at % 2 {
            0 => piece.split_whitespace().collect(),
            _ => vec![piece],
        });
        words.take_while(|word| ![">", "|", "#"].contains(word)).collect()
    }

    #[test]
    fn each_commands_help_has_an_example_that_parses() {
        let mut cli = Cli::command();
        cli.build();
        for command in cli.get_subcommands().filter(|command| command.get_name() != "help") {
            let name = command.get_name();
            let help = command.clone().render_long_help().to_string();
            let lines = help.lines().skip_while(|line| !line.starts_with("Example"));
            let examples: Vec<_> = lines.filter(|line| line.starts_with("  backstitch ")).collect();
            assert!(examples.iter().any(|line| words(line)[1] == name), "{name} has no example");
            for example in examples {
                let error = Cli::try_parse_from(words(example)).err();
                assert_eq!(error.map(|error| error.to_string()), None, "{example}");
            }
        }
    }
}
