use super::context::Context;
use crate::error::{Error, Result};
use crate::review::selector::Selection;
use crate::review::snapshot::{self, SnapshotOptions};
use crate::sql::shell_word;
use crate::ui::snapshot::{Choice, SnapshotPrinter};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  backstitch snapshot --check -s tag:daily+")]
pub struct Args {
    /// The models to take, as dbt's selectors
    #[arg(short, long, value_name = "SELECTOR", num_args = 1..)]
    select: Vec<String>,
    /// The models to leave out
    #[arg(long, value_name = "SELECTOR", num_args = 1..)]
    exclude: Vec<String>,
    /// Write nothing; print what differs, and exit 1 if anything does
    #[arg(long, group = "action")]
    check: bool,
    /// Print the differences as Markdown, for a pull request
    #[arg(long, requires = "check", conflicts_with_all = ["review", "record"])]
    markdown: bool,
    /// Accept or reject one change at a time
    #[arg(long, group = "action")]
    review: bool,
    /// Ask the warehouse what models look up, and keep its answers
    #[arg(long, group = "action")]
    record: bool,
}

pub fn run(context: &Context, args: Args) -> Result<()> {
    let selection = Selection::parse(&args.select, &args.exclude)?;
    if args.review && !context.ui.can_ask() {
        return Err(Error::failed("--review needs a terminal to ask on")
            .hint("see the changes with --check, or accept them all with `backstitch snapshot`"));
    }
    let project = context.project()?;
    let (root, target) = (project.file.root.clone(), shell_word(&project.target.name));
    let options =
        SnapshotOptions { selection, clock: context.clock, record: args.record, check: args.check };

    let mut report = SnapshotPrinter::new(&context.ui, args.markdown);
    let mut has_quit = false;
    let tally = snapshot::compare(project, options, |change| {
        let choice = match (args.check || has_quit, args.review) {
            (true, _) => Choice::Reject,
            (_, true) => report.ask(&change)?,
            _ => Choice::Accept,
        };
        has_quit |= choice == Choice::Quit;
        if choice == Choice::Accept {
            change.apply(&root)?;
        } else if args.check {
            report.show(&change);
        }
        report.add(change, choice == Choice::Accept);
        Ok(())
    })?;
    report.finish(&tally, &target);

    if let Some(error) = tally.errors.first() {
        return Err(crate::ui::snapshot::with_other_errors(error, &tally.errors[1..]));
    }
    match report.unwritten() {
        0 => Ok(()),
        count => {
            Err(Error::refused(format!("{} out of date", crate::ui::count(count, "snapshot")))
                .hint(format!("if the changes are meant, run `backstitch snapshot -t {target}`")))
        }
    }
}
