//! Building a plan's models in a sandbox, and comparing them with the live tables.

mod build;
mod compare;
mod days;
mod finding;
mod gaps;
mod options;
mod profile;
mod report;
mod rounds;
pub mod sandbox;
mod start;
mod subjects;
mod time_column;
mod windowed;
mod windows;

pub use self::build::Failure;
pub use self::finding::{AuditFinding, AuditOutcome, LaterRuns, LeftOut};
pub use self::options::AuditOptions;
pub use self::profile::{Profile, Stats};
pub use self::report::Audit;
use self::rounds::Auditor;
use self::sandbox::Sandbox;
use self::subjects::Subjects;
use super::plan::Plan;
use crate::error::Result;
use crate::project::Project;
use crate::warehouse::{Access, Interrupt, Warehouse};
use crate::window::Clock;

/// `simulated` is by the model's id.
pub fn run(
    project: &Project,
    plan: &Plan,
    clock: Clock,
    options: &AuditOptions,
    simulated: &[(&str, LaterRuns)],
    interrupt: &Interrupt,
) -> Result<Audit> {
    let warehouse = Warehouse::new(project, Access::Write);
    let name = sandbox::name(project, plan, options.sandbox.as_deref(), warehouse.dialect())?;
    let mut subjects = Subjects::choose(project, &warehouse, plan, clock, options, &name)?;
    subjects.take_in(simulated);
    let mut audit = Audit { sandbox: name, ..Audit::default() };
    if !subjects.list.is_empty() || !subjects.functions.is_empty() {
        let schedule = subjects.schedule(options)?;
        let sandbox = Sandbox::inspect(&warehouse, &subjects)?;
        let (warehouse, subjects) = (&warehouse, &subjects);
        let auditor =
            Auditor { project, warehouse, clock, options, interrupt, subjects, sandbox: &sandbox };
        let outcome = sandbox.prepare().and_then(|()| auditor.run(schedule, &mut audit));
        audit.kept = options.keep || !sandbox.remove(project.log.as_ref());
        outcome?;
    }
    gaps::lower_verdicts(&project.manifest, plan, &subjects, &mut audit.models);
    audit.left_out = subjects.left_out;
    Ok(audit)
}
