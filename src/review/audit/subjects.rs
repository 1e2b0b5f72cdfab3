//! What an audit builds: each model's place in the sandbox, its window, and what is left out.

use std::collections::HashMap;

use serde_json::Value as Json;

use super::{LeftOut, requoted, time_column};
use crate::error::{Error, Kind, Result};
use crate::hash;
use crate::project::{Node, Project, Vars, Yaml};
use crate::render::style::{Channel, Chunk, Style};
use crate::render::{Mode, Renderer, Request};
use crate::review::plan::{Change, Plan};
use crate::sql::{Relation, scan};
use crate::warehouse::{Column, Connection, Dialect, Warehouse};
use crate::window::{Clock, Window, add_days, parse_date};

const USUAL_LOOKBACK: i64 = 7;
/// Leaves room for the suffixes of dbt's temporary tables under Postgres's 63 bytes.
const LONGEST_ALIAS: usize = 48;

pub struct Subject<'a> {
    pub change: &'a Change,
    pub node: &'a Node,
    pub sandboxed: Relation,
    pub live: Option<(Relation, Vec<Column>)>,
    pub key: Vec<String>,
    pub window: Option<Window>,
    pub partial_parent: Option<String>,
    /// The hooks that are safe to run.
    pub hooks: Vec<String>,
    /// Which live rows the sandbox's table starts with, if the model needs it to exist.
    pub starts_with: Option<String>,
}

#[derive(Default)]
pub struct Subjects<'a> {
    pub list: Vec<Subject<'a>>,
    pub left_out: Vec<LeftOut>,
    /// The vars and flags that carry the window.
    pub vars: Vars,
    pub flags: Vec<String>,
}

impl<'a> Subjects<'a> {
    pub fn choose(
        project: &'a Project,
        warehouse: &Warehouse,
        plan: &'a Plan,
        clock: Clock,
        sandbox: &str,
    ) -> Result<Self> {
        let mut subjects = Subjects::default();
        if !plan.changes.iter().any(Change::builds) {
            return Ok(subjects);
        }
        let (dialect, mut session) = (warehouse.dialect(), warehouse.connect()?);
        for change in plan.changes.iter().filter(|change| change.builds()) {
            let Some(node) = project.manifest.nodes.get(&change.id) else { continue };
            if node.resource_type == "snapshot" {
                subjects.left_out.push(LeftOut::Snapshot(change.name.clone()));
            } else if node.materialized() == "external" {
                subjects.left_out.push(LeftOut::External(change.name.clone()));
            } else {
                subjects.add(dialect, &mut *session, change, node, sandbox)?;
            }
        }
        if project.manifest.nodes.values().any(|node| node.resource_type == "operation") {
            subjects.left_out.push(LeftOut::ProjectHooks);
        }
        subjects.part_namesakes();
        let renderer = Renderer::new(project, warehouse, clock, Mode::Native);
        subjects.set_windows(&renderer, dialect, &mut *session)?;
        subjects.mark_partial(plan);
        Ok(subjects)
    }

    fn add(
        &mut self,
        dialect: &dyn Dialect,
        session: &mut dyn Connection,
        change: &'a Change,
        node: &'a Node,
        sandbox: &str,
    ) -> Result<()> {
        let live = change.former.clone().unwrap_or(node.relation());
        let columns = dialect.columns(session, &live)?;
        let hooks = ["pre-hook", "post-hook"].map(|key| node.setting(key).as_array());
        let hooks = hooks.into_iter().flatten().flatten().filter_map(|hook| hook["sql"].as_str());
        let (safe, others): (Vec<_>, Vec<_>) = hooks.partition(|hook| stays_in_its_table(hook));
        if !others.is_empty() {
            self.left_out.push(LeftOut::HooksOf(change.name.clone()));
        }
        self.list.push(Subject {
            change,
            node,
            sandboxed: Relation { schema: sandbox.into(), ..node.relation() },
            live: (!columns.is_empty()).then_some((live, columns)),
            key: key(node),
            window: None,
            partial_parent: None,
            hooks: safe.into_iter().map(str::to_owned).collect(),
            starts_with: None,
        });
        Ok(())
    }

    /// P4: `a.users` and `b.users` become `a__users` and `b__users`.
    fn part_namesakes(&mut self) {
        let mut uses: HashMap<String, usize> = HashMap::new();
        for subject in &self.list {
            *uses.entry(subject.sandboxed.name.to_lowercase()).or_default() += 1;
        }
        for Subject { sandboxed, node, .. } in &mut self.list {
            if uses[&sandboxed.name.to_lowercase()] > 1 {
                let name = format!("{}__{}", node.schema, sandboxed.name).to_lowercase();
                let is_free = name.len() <= LONGEST_ALIAS && !uses.contains_key(&name);
                sandboxed.name =
                    if is_free { name } else { format!("m_{}", &hash::of(&node.unique_id)[..12]) };
                uses.insert(sandboxed.name.clone(), 1);
            }
        }
    }

    /// Vars reach every model of one dbt call, so all share one window: the longest of their own.
    fn set_windows(
        &mut self,
        renderer: &Renderer,
        dialect: &dyn Dialect,
        session: &mut dyn Connection,
    ) -> Result<()> {
        let project = renderer.project;
        let mut windowed = Vec::new();
        for subject in &mut self.list {
            if let Some(style) = style(renderer, subject)? {
                windowed.push((own_window(renderer, subject.node)?, style, subject));
            }
        }
        let from = windowed.iter().map(|(window, ..)| window.from).min();
        let until = windowed.iter().map(|(window, ..)| window.until).min();
        let Some((from, until)) = from.zip(until) else { return Ok(()) };
        for (_, style, subject) in windowed {
            let from = if style.has(&Channel::OneDay) { add_days(until, -1) } else { from };
            let (window, zone) = (Window { from, until }, project.zone(subject.node)?);
            // Offsets count from the engine's today, which cannot be pinned.
            let today = zone.day_of(renderer.clock.started);
            self.vars.extend(style.vars(window, today));
            if style.has(&Channel::Microbatch) {
                let bounds = [("--event-time-start", from), ("--event-time-end", until)];
                self.flags = bounds.map(|(flag, day)| [flag.into(), day.to_string()]).concat();
            }
            let begin = subject.node.setting("begin").as_str().and_then(|text| text.get(..10));
            let begin = begin.and_then(|text| parse_date(text).ok()).filter(|begin| *begin < until);
            subject.window =
                Some(Window { from: begin.map_or(from, |begin| begin.max(from)), until });

            let chunk = Chunk { window, today, zone, shadow: None, is_first: false };
            let request =
                Request { table_exists: Some(true), ..style.request(subject.node, &chunk) };
            if let Ok(rendered) = renderer.render(subject.node, &request) {
                subject.starts_with =
                    starts_with(project, dialect, session, subject, &rendered.sql);
            }
        }
        if let Some(day) = renderer.clock.pinned {
            self.vars.insert("append_diff_today".into(), Yaml::Text(day.to_string()));
        }
        Ok(())
    }

    /// A model without a window, over one that has just its window, holds only part of its rows.
    fn mark_partial(&mut self, plan: &Plan) {
        let windowed = self.list.iter().filter(|subject| subject.window.is_some());
        let mut cut_by: HashMap<&str, &str> =
            windowed.map(|s| (s.change.id.as_str(), s.change.name.as_str())).collect();
        let mut count = 0;
        while count != cut_by.len() {
            count = cut_by.len();
            for change in &plan.changes {
                if let Some(name) =
                    change.parents.iter().find_map(|id| cut_by.get(id.as_str()).copied())
                {
                    cut_by.entry(&change.id).or_insert(name);
                }
            }
        }
        for subject in self.list.iter_mut().filter(|subject| subject.window.is_none()) {
            subject.partial_parent =
                cut_by.get(subject.change.id.as_str()).map(|&name| name.into());
        }
    }
}

/// How a window reaches the model, if it takes one and its rows can be told apart by time.
fn style(renderer: &Renderer, subject: &Subject) -> Result<Option<Style>> {
    let (project, node) = (renderer.project, subject.node);
    if node.resource_type != "model" || node.language.as_deref() == Some("python") {
        return Ok(None);
    }
    let zone = project.zone(node)?;
    let sample = Chunk::sample(renderer.clock.today(&zone), zone, Some(node.relation()));
    for table_exists in [true, false] {
        let request = Request { table_exists: Some(table_exists), ..Request::default() };
        if let Err(error) = renderer.render(node, &request)
            && error.kind == Kind::Refused
        {
            let message = format!("{} could write outside the sandbox", node.name);
            return Err(Error { hint: None, ..error.during(message) }
                .hint("move the statement into a hook, which an audit leaves out"));
        }
    }
    let has_time = match &subject.live {
        Some((_, columns)) => time_column(project, subject, columns).is_some(),
        None => true,
    };
    let detected = Style::detect(renderer, node, &sample, None).ok().flatten().filter(|_| has_time);
    let ours =
        || Channel::Bounds { from: "append_diff_from".into(), until: "append_diff_until".into() };
    Ok(detected.or((node.materialized() == "append_diff").then(|| Style(vec![ours()]))))
}

/// The days that `dbt run` would build.
fn own_window(renderer: &Renderer, node: &Node) -> Result<Window> {
    let project = renderer.project;
    let day = |name| {
        let text = project.var_text(&node.package_name, name)?.filter(|text| !text.is_empty());
        text.map(|text| parse_date(&text)).transpose()
    };
    let one_day =
        day("target_date").ok().flatten().filter(|_| project.cli_vars.contains_key("target_date"));
    let until = day("append_diff_until")?
        .or(one_day.map(|day| add_days(day, 1)))
        .or(renderer.clock.pinned)
        .or(day("append_diff_today")?)
        .unwrap_or(renderer.clock.today(&project.zone(node)?));
    let is_written = node.json()["unrendered_config"].get("lookback").is_some();
    let lookback =
        node.setting("lookback").as_i64().filter(|_| is_written).unwrap_or(USUAL_LOOKBACK);
    Window::new(day("append_diff_from")?.unwrap_or(add_days(until, -lookback.max(1))), until)
}

/// A model that reads its own history needs that history. An incremental one needs a table, or its
/// first run ignores the window; but one with the live columns would hide a change to them.
fn starts_with(
    project: &Project,
    dialect: &dyn Dialect,
    session: &mut dyn Connection,
    subject: &Subject,
    sql: &str,
) -> Option<String> {
    let (_, live) = subject.live.as_ref()?;
    let is_incremental = subject.node.materialized() == "incremental";
    let names = |columns: &[Column]| columns.iter().map(|c| c.name.clone()).collect::<Vec<_>>();
    if is_incremental && names(&dialect.describe(session, sql).ok()?) != names(live) {
        return None;
    }
    if scan::mentions(sql, &subject.node.relation()).is_empty() {
        return is_incremental.then(|| "1 = 0".into());
    }
    let time = time_column(project, subject, live)?;
    Some(requoted(dialect, &time, &time.before(subject.window?.from)))
}

/// `unique_key`, else the key that dbt infers from constraints and `unique` tests.
fn key(node: &Node) -> Vec<String> {
    let names = |value: &Json| -> Vec<String> {
        let listed = value.as_array().into_iter().flatten().chain([value]).filter_map(Json::as_str);
        listed
            .flat_map(|text| text.split(','))
            .map(|name| name.trim().trim_matches('"').into())
            .collect()
    };
    let own = names(node.setting("unique_key"));
    if own.is_empty() { names(&node.json()["primary_key"]) } else { own }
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
