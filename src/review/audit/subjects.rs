//! The models that an audit builds, and where.

use std::collections::{BTreeSet, HashMap};

use jiff::civil::Date;

use super::windowed::Windowed;
use super::{AuditOptions, LaterRuns, LeftOut};
use crate::compare::{Rules, Tracer};
use crate::error::Result;
use crate::hash;
use crate::project::{Node, Project};
use crate::render::{Mode, Renderer};
use crate::review::hooks;
use crate::review::plan::{ModelChange, Plan, Reason};
use crate::sql::Relation;
use crate::sql::time::TimeColumn;
use crate::warehouse::{Column, Connection, Dialect, TimeChoice, Warehouse};
use crate::window::{Clock, Zone};

/// Leaves room for the suffixes of dbt's temporary tables under Postgres's 63 bytes.
const LONGEST_ALIAS: usize = 48;

pub struct AuditedModel<'a> {
    pub change: &'a ModelChange,
    pub node: &'a Node,
    pub sandboxed: Relation,
    pub live: Option<Live>,
    pub rules: Rules,
    pub zone: Zone,
    /// The time column that its SQL shows.
    pub inferred_time: Option<String>,
    pub windowed: Option<Windowed>,
    /// The indexes of the subjects that it is built from.
    pub ancestors: BTreeSet<usize>,
    /// The hooks that are safe to run.
    pub hooks: Vec<String>,
    pub later_runs: Option<LaterRuns>,
}

pub struct Live {
    pub relation: Relation,
    pub columns: Vec<Column>,
    /// The days that have rows, if the table is compared by days and they can be listed.
    pub days: Option<BTreeSet<Date>>,
}

impl AuditedModel<'_> {
    pub fn time_in(&self, columns: &[Column]) -> Option<TimeColumn> {
        let inferred = || self.inferred_time.clone();
        TimeChoice::resolve(self.node, None, self.zone.clone(), inferred)
            .ok()?
            .among(columns, "")
            .ok()
    }

    pub fn live_days(&self) -> Option<&BTreeSet<Date>> {
        self.live.as_ref()?.days.as_ref()
    }

    /// Its table in the sandbox, and any that holds its history.
    pub fn tables(&self) -> impl Iterator<Item = Relation> {
        let history = self.windowed.as_ref().and_then(|w| w.start.history_table(&self.sandboxed));
        [self.sandboxed.clone()].into_iter().chain(history)
    }

    fn list_days(&mut self, warehouse: &Warehouse, session: &mut dyn Connection) -> Result<()> {
        let time = self.live.as_ref().and_then(|live| self.time_in(&live.columns));
        let day = time.and_then(|time| warehouse.day_sql(&time));
        let Some((live, day)) = self.live.as_mut().zip(day) else { return Ok(()) };
        let dialect = warehouse.dialect();
        let (day, table) = (dialect.as_text(&day, "date"), dialect.relation_sql(&live.relation));
        let found = session.query(&format!("select distinct {day} from {table}"))?;
        live.days = Some(found.texts().flatten().filter_map(|day| day.parse().ok()).collect());
        Ok(())
    }
}

#[derive(Default)]
pub struct Subjects<'a> {
    pub list: Vec<AuditedModel<'a>>,
    /// The changed functions, which are built in the sandbox too.
    pub functions: Vec<(&'a Node, Relation)>,
    pub left_out: Vec<LeftOut>,
    /// What was left out and may change a table's rows, with the id of that table's node.
    pub gaps: Vec<(&'a str, LeftOut)>,
}

impl<'a> Subjects<'a> {
    pub fn choose(
        project: &'a Project,
        warehouse: &Warehouse,
        plan: &'a Plan,
        clock: Clock,
        options: &AuditOptions,
        sandbox: &str,
    ) -> Result<Self> {
        let mut subjects = Subjects::default();
        if !plan.changes.iter().any(ModelChange::builds) {
            return Ok(subjects);
        }
        let (dialect, mut session) = (warehouse.dialect(), warehouse.connect()?);
        for change in plan.changes.iter().filter(|change| change.builds()) {
            let Some(node) = project.manifest.node_or_function(&change.id) else { continue };
            let name = change.name.clone();
            match node.materialized() {
                _ if node.resource_type == "snapshot" => {
                    subjects.leave_out(change, LeftOut::Snapshot(name))
                }
                "external" => subjects.leave_out(change, LeftOut::External(name)),
                "function" => {
                    let sandboxed = Relation { schema: sandbox.into(), ..node.relation() };
                    subjects.functions.push((node, sandboxed));
                }
                _ => subjects.add(
                    dialect,
                    &mut *session,
                    change,
                    node,
                    project.zone(node)?,
                    sandbox,
                )?,
            }
        }
        if project.manifest.nodes.values().any(|node| node.resource_type == "operation") {
            subjects.left_out.push(LeftOut::ProjectHooks);
        }
        for change in &plan.changes {
            if change.reasons.iter().any(|reason| matches!(reason, Reason::ProjectHook(_))) {
                subjects.gaps.push((&change.id, LeftOut::ProjectHooks));
            }
        }
        subjects.part_namesakes();
        subjects.find_ancestors(project);
        let renderer = Renderer::new(project, warehouse, clock, Mode::Native);
        for subject in &mut subjects.list {
            subject.inferred_time = subject.infer_time_column(&renderer, dialect);
            subject.find_window(&renderer, dialect, &mut *session)?;
            let ModelChange { id, name, .. } = subject.change;
            let on_rows = hooks::on_rows(&renderer, subject.node);
            let has_all_run = subject.node.hooks().count() == subject.hooks.len()
                || on_rows
                    .is_some_and(|all| all.iter().all(|it| subject.hooks.contains(&it.source)));
            if !has_all_run {
                subjects.gaps.push((id, LeftOut::HooksOf(name.clone())));
            }
            if subject.windowed.is_some() || options.chooses_days() {
                subject.list_days(warehouse, &mut *session)?;
            }
        }
        let tracer = Tracer::new(project, warehouse, clock, subjects.list.iter().map(|it| it.node));
        for subject in &mut subjects.list {
            subject.rules = tracer.rules(&mut *session, subject.node, &options.compare)?;
        }
        Ok(subjects)
    }

    pub fn take_in(&mut self, simulated: &[(&str, LaterRuns)]) {
        for at in 0..self.list.len() {
            let change = self.list[at].change;
            let found = simulated.iter().find(|(id, _)| *id == change.id).map(|(_, found)| *found);
            self.list[at].later_runs = found;
            let is_unknown = found.is_none() && change.only_later_runs_differ;
            if is_unknown || found == Some(LaterRuns::NotSimulated) {
                self.leave_out(change, LeftOut::LaterRunsOf(change.name.clone()));
            }
        }
    }

    fn leave_out(&mut self, change: &'a ModelChange, what: LeftOut) {
        self.gaps.push((&change.id, what.clone()));
        self.left_out.push(what);
    }

    pub fn with_ancestors(&self, at: usize) -> impl Iterator<Item = usize> {
        self.list[at].ancestors.iter().copied().chain([at])
    }

    /// The subjects that take a window, and those downstream of them.
    pub fn built_by_windows(&self) -> BTreeSet<usize> {
        let is_cut =
            |at: &usize| self.with_ancestors(*at).any(|at| self.list[at].windowed.is_some());
        (0..self.list.len()).filter(is_cut).collect()
    }

    /// A model without a window, over one that has just its window, holds only part of its rows.
    pub fn partial_parent(&self, at: usize) -> Option<String> {
        let mut ancestors = self.list[at].ancestors.iter().map(|at| &self.list[*at]);
        let parent = ancestors.find(|ancestor| ancestor.windowed.is_some())?;
        self.list[at].windowed.is_none().then(|| parent.change.name.clone())
    }

    fn add(
        &mut self,
        dialect: &dyn Dialect,
        session: &mut dyn Connection,
        change: &'a ModelChange,
        node: &'a Node,
        zone: Zone,
        sandbox: &str,
    ) -> Result<()> {
        let relation = change.former.clone().unwrap_or(node.relation());
        let columns = dialect.columns(session, &relation)?;
        // The audit does the work of the hook pair itself.
        let hooks = node.hooks().map(|(_, sql)| sql);
        let hooks = hooks.filter(|hook| !hook.contains("_hook_append_diff_in_sql"));
        let (safe, others): (Vec<_>, Vec<_>) = hooks.partition(|hook| stays_in_its_table(hook));
        if !others.is_empty() {
            self.left_out.push(LeftOut::HooksOf(change.name.clone()));
        }
        self.list.push(AuditedModel {
            change,
            node,
            sandboxed: Relation { schema: sandbox.into(), ..node.relation() },
            live: (!columns.is_empty()).then_some(Live { relation, columns, days: None }),
            rules: Rules::new(&Default::default()),
            zone,
            inferred_time: None,
            windowed: None,
            later_runs: None,
            ancestors: BTreeSet::new(),
            hooks: safe.into_iter().map(str::to_owned).collect(),
        });
        Ok(())
    }

    /// Any other parent is read from its live table, so the search ends there.
    fn find_ancestors(&mut self, project: &'a Project) {
        let indexes: HashMap<&str, usize> =
            self.list.iter().enumerate().map(|(at, s)| (s.node.unique_id.as_str(), at)).collect();
        for subject in &mut self.list {
            let (mut waiting, mut seen) = (vec![subject.node], BTreeSet::new());
            while let Some(node) = waiting.pop() {
                let ids = node.depends_on.nodes.iter().filter(|id| seen.insert(*id));
                for parent in ids.filter_map(|id| project.manifest.node_or_function(id)) {
                    let index = indexes.get(parent.unique_id.as_str());
                    subject.ancestors.extend(index);
                    if index.is_some() || matches!(parent.materialized(), "ephemeral" | "function")
                    {
                        waiting.push(parent);
                    }
                }
            }
        }
    }

    /// `a.users` and `b.users` become `a__users` and `b__users`.
    fn part_namesakes(&mut self) {
        let mut uses: HashMap<String, usize> = HashMap::new();
        for subject in &self.list {
            *uses.entry(subject.sandboxed.name.to_lowercase()).or_default() += 1;
        }
        for AuditedModel { sandboxed, node, .. } in &mut self.list {
            if uses[&sandboxed.name.to_lowercase()] > 1 {
                let name = format!("{}__{}", node.schema, sandboxed.name).to_lowercase();
                let is_free = name.len() <= LONGEST_ALIAS && !uses.contains_key(&name);
                sandboxed.name =
                    if is_free { name } else { format!("m_{}", &hash::of(&node.unique_id)[..12]) };
                uses.insert(sandboxed.name.clone(), 1);
            }
        }
    }
}

/// Whether a hook is one statement that changes nothing but `{{ this }}`, or the session.
fn stays_in_its_table(hook: &str) -> bool {
    let hook = hook.to_lowercase().replace("{{this}}", "{{ this }}");
    let words = hook.trim().trim_end_matches(';').split_whitespace().collect::<Vec<_>>().join(" ");
    let rest = words.replace("{{ this }}", "");
    let verbs = ["update", "delete from", "insert into", "analyze"];
    let changes_this = verbs
        .iter()
        .any(|verb| (words.clone() + " ").starts_with(&format!("{verb} {{{{ this }}}} ")));
    let changes_a_column = ["add", "drop column", "alter", "rename column"]
        .iter()
        .any(|verb| words.starts_with(&format!("alter table {{{{ this }}}} {verb} ")));
    (changes_this || changes_a_column || words.starts_with("set ")) && !rest.contains([';', '{'])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hook_runs_only_if_it_cannot_write_elsewhere() {
        for (hook, runs) in [
            ("UPDATE {{this}}\n set n = 1;", true),
            ("analyze {{ this }}", true),
            ("set time zone 'UTC'", true),
            ("insert into log select count(*) from {{ this }}", false),
            ("delete from {{ this }}; delete from log", false),
            ("delete from {{ this }}_archive", false),
            ("update {{ this }} set n = {{ write_somewhere() }}", false),
            ("alter table {{ this }} set schema shop", false),
        ] {
            assert_eq!(stays_in_its_table(hook), runs, "{hook}");
        }
    }
}
