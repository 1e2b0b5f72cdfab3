use super::context::Context;
use crate::error::{Error, Result};
use crate::generate::vendor::{Naming, Set, VendorPlan, moves, post_hook, recorded_sets};
use crate::log::Log;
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
    /// With `staging`: move prod to its custom schemas' bare names, and the others to <target>_<name>
    #[arg(long)]
    schemas_by_target: bool,
    /// Do not ask before moving schemas
    #[arg(short, long)]
    yes: bool,
}

pub fn run(context: &Context, args: Args) -> Result<()> {
    let Args { mut sets, check, force, schemas_by_target, yes } = args;
    let project = context.options.project_file()?;
    if sets.is_empty() {
        sets.extend(recorded_sets(&project)?.into_iter().filter(|set| check || set.is_macros()));
        sets.extend((!check || sets.is_empty()).then_some(Set::AppendDiff));
    }
    if schemas_by_target && !sets.contains(&Set::Staging) {
        return Err(Error::failed("--schemas-by-target is for the set `staging`")
            .hint("backstitch vendor staging --schemas-by-target"));
    }
    let plan =
        VendorPlan::with_naming(&project, &sets, schemas_by_target.then_some(Naming::ByTarget))?;
    if let Some(naming) = plan.new_naming.filter(|_| !check) {
        let parsed = context.project().ok();
        let moves = moves::of_schemas(&context.options, &project, parsed.as_ref(), naming);
        let moves_others = (moves.as_deref())
            .map_or(naming == Naming::ByTarget, |moves| moves.iter().any(|it| !it.is_staging));
        match ui::vendor::moves(moves.as_deref(), naming) {
            Some(notice) if moves_others && !yes => context.ui.confirm(&notice, false)?,
            Some(notice) => context.ui.warn(&notice),
            None => {}
        }
    }
    let outcome = if check { refuse_drift(&plan) } else { plan.apply(force) };
    if outcome.as_ref().err().is_none_or(|error| error.kind == crate::error::ErrorKind::Refused) {
        ui::vendor::report(&context.ui, &plan.changes, !check && outcome.is_ok());
    }
    if !check && outcome.is_ok() && sets.contains(&Set::Hooks) {
        post_hook::offer(&project).inspect(|offer| context.ui.warn(&ui::vendor::post_hook(offer)));
    }
    outcome
}

fn refuse_drift(plan: &VendorPlan) -> Result<()> {
    let drifted: Vec<_> = plan.pending().collect();
    if drifted.is_empty() {
        return Ok(());
    }
    let mut words: Vec<_> = drifted.iter().map(|file| file.set.name()).collect();
    words.dedup();
    words.extend(drifted.iter().any(|file| file.needs_force()).then_some("--force"));
    Err(Error::refused(format!("drift in {}", ui::count(drifted.len() as u64, "vendored file")))
        .hint(format!("backstitch vendor {}", words.join(" "))))
}
