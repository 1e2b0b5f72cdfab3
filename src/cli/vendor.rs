use super::Context;
use crate::error::{Error, Result};
use crate::generate::vendor::{Plan, Set, State, recorded_sets};
use crate::ui;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  backstitch vendor append-diff staging")]
pub struct Args {
    /// What to write [default: append-diff, and the macros vendored before]
    #[arg(value_name = "SET")]
    sets: Vec<Set>,
    /// Write nothing, and exit 1 if a vendored file is missing, outdated or edited
    #[arg(long, conflicts_with = "force")]
    check: bool,
    /// Overwrite files that were edited
    #[arg(long)]
    force: bool,
}

pub fn run(context: &Context, Args { mut sets, check, force }: Args) -> Result<()> {
    let project = context.options.project_file()?;
    if sets.is_empty() {
        sets.extend(recorded_sets(&project)?.into_iter().filter(|set| check || set.is_macros()));
        sets.extend((!check || sets.is_empty()).then_some(Set::AppendDiff));
    }
    let plan = Plan::new(&project, &sets)?;
    let outcome = if check { refuse_drift(&plan) } else { plan.apply(force) };
    if outcome.as_ref().err().is_none_or(|error| error.kind == crate::error::Kind::Refused) {
        ui::vendor::report(&context.ui, &plan.changes, !check && outcome.is_ok());
    }
    outcome
}

fn refuse_drift(plan: &Plan) -> Result<()> {
    let drifted: Vec<_> = plan.changes.iter().filter(|file| file.state != State::Current).collect();
    if drifted.is_empty() {
        return Ok(());
    }
    let mut words: Vec<_> = drifted.iter().map(|file| file.set.name()).collect();
    words.dedup();
    words.extend(drifted.iter().any(|file| file.needs_force()).then_some("--force"));
    Err(Error::refused(format!("drift in {}", ui::count(drifted.len() as u64, "vendored file")))
        .hint(format!("backstitch vendor {}", words.join(" "))))
}
