//! The hooks that `--hooks run` runs with a publish.

use super::PublishEntry;
use crate::backfill::error::{RunError, RunResult};
use crate::backfill::ledger::{Event, Run};
use crate::backfill::lock::TableLock;
use crate::backfill::model::{HookChoice, HookScope, Hooks, Model, Renderers, Setting};
use crate::backfill::session::Session;
use crate::error::Error;
use crate::project::Node;
use crate::render::Mode;
use crate::warehouse::{Connection, Swap};
use crate::window::Window;

/// Runs once the tables are live, and in the publish's transaction where there is one.
pub(super) fn run(session: &mut Session, entries: &[PublishEntry]) -> RunResult<()> {
    let Some(leader) = entries.first() else { return Ok(()) };
    send(session, leader.lock, &Hooks::in_order(entries.iter().map(|entry| entry.hooks)))
}

/// Runs those of a publish that a crash has cut short. `locks` are its tables, leader first.
/// Their SQL may hold secrets, so it is not in the ledger, and is rendered again.
pub(super) fn run_owed(session: &mut Session, locks: &[&TableLock]) -> RunResult<()> {
    let Some(leader) = locks.first() else { return Ok(()) };
    let (env, run) = (session.env, leader.run()?);
    if session.engine.swap() == Swap::Transaction || flag(&run, "--hooks") != Some("run") {
        return Ok(());
    }
    let mut tables = Vec::new();
    for lock in locks {
        let Some(node) = env.model_of(lock.live()) else {
            env.warn(&format!("no model builds {} now, so its hooks are not run", lock.live()));
            continue;
        };
        tables.push((node, lock.run()?));
    }
    let places: Vec<_> = run.spec.group.iter().flat_map(|group| &group.members).collect();
    tables.sort_by_cached_key(|(node, _)| places.iter().position(|it| **it == node.relation()));
    let views = run.views.iter().filter_map(|record| env.model_of(&record.view));
    let selected: Vec<&Node> = tables.iter().map(|(node, _)| *node).chain(views).collect();
    let mode = flag(&run, "--renderer").and_then(|mode| clap::ValueEnum::from_str(mode, true).ok());
    let renderers = Renderers::new(env, mode.unwrap_or(Mode::Auto)).selecting(&selected);
    let mut owed = Vec::new();
    for (at, (node, run)) in tables.iter().enumerate() {
        let choice = Some(HookChoice::Run);
        let scope =
            HookScope { renderers: &renderers, choice, selected: &selected, is_leader: at == 0 };
        owed.push(render_again(session, &scope, node, run)?);
    }
    session.uninterrupted(|session| {
        send(session, leader, &Hooks::in_order(owed.iter().map(Vec::as_slice)))
    })
}

/// The statements that `run` was to send with its publish, on its own clock.
fn render_again<'a>(
    session: &mut Session,
    scope: &HookScope<'_, 'a>,
    node: &'a Node,
    run: &Run,
) -> RunResult<Vec<String>> {
    let (clock, window) = (run.moment_clock(), run.extent().window);
    let zone = run.spec.days.as_ref().map(|days| days.zone.parse()).transpose()?;
    let today = clock.today(&session.env.project.zone(node)?);
    let own_vars = flag(run, "--from-var").zip(flag(run, "--until-var"));
    let is_child = scope.selected.iter().any(|it| node.depends_on.nodes.contains(&it.unique_id));
    let setting = Setting {
        clock,
        zone,
        own_vars: own_vars.filter(|_| !is_child).map(Into::into),
        shadow: node.relation().sibling(&run.spec.shadow),
        stand_ins: &[],
        days: window.map_or(Window::day(today), |window| window.days()),
    };
    let model = Model::new(scope.renderers, node, setting)?;
    let statements = Hooks::for_window(session, &model, window, scope, true)?.after;
    Hooks::on_the_clock(session, run.shadow.clock.as_ref(), &statements)
}

/// The value that the run's command gave to `name`.
fn flag<'r>(run: &'r Run, name: &str) -> Option<&'r str> {
    let mut pairs = run.spec.flags.windows(2);
    pairs.rfind(|pair| pair[0] == name).map(|pair| pair[1].as_str())
}

/// Sends those of `statements` that have not run yet.
fn send(session: &mut Session, leader: &TableLock, statements: &[&str]) -> RunResult<()> {
    let hint = match session.engine.swap() {
        Swap::Transaction => "fix the hook, and run this again",
        Swap::Stepwise => "the new rows are live; fix the hook, and run this again to finish",
    };
    let said = |error: Error| error.during("a hook failed at the publish").hint(hint);
    for (at, statement) in
        statements.iter().enumerate().skip(leader.run()?.shadow.publish_hooks_ran)
    {
        session.has_run_hooks = true;
        session.execute(statement).map_err(|error| RunError::from(error).map(said))?;
        if session.engine.swap() == Swap::Stepwise {
            leader.ledger.record(session, &[Event::RanPublishHooks { statements: at + 1 }])?;
        }
    }
    Ok(())
}
