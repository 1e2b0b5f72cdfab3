//! What the selected models and their hooks read. It is worked out once for a whole selection.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use super::statement::{self, Statement, When, words};
use crate::analysis::effect::{Effect, Target};
use crate::backfill::env::Env;
use crate::backfill::error::RunResult;
use crate::backfill::model::{Form, Gap, Inputs, Model, Renderers, Setting, expand};
use crate::backfill::session::Session;
use crate::error::{ErrorKind, Result};
use crate::project::Node;
use crate::render::{FIRST_RUN_FLAG, Rendered, Request};
use crate::sql::{Relation, scan};
use crate::sync::lock;
use crate::window::{Window, Zone, add_days};

/// Tables and views, each with a model.
#[derive(Default)]
pub struct Tables {
    by_name: HashMap<String, Vec<(Relation, String)>>,
    /// The models that may read more, each with the reason.
    pub gaps: Vec<(String, String)>,
}

impl Tables {
    fn add(&mut self, relation: &Relation, model: &Node) {
        let entries = self.by_name.entry(relation.name.to_lowercase()).or_default();
        entries.push((relation.clone(), model.label()));
    }

    fn add_all(&mut self, inputs: &[Inputs], model: &Node) {
        relations(inputs).for_each(|relation| self.add(relation, model));
        let gap = inputs.iter().find_map(|inputs| inputs.gap.as_ref());
        self.gaps.extend(gap.map(|gap| (model.label(), gap.reason().to_owned())));
    }

    /// The entries that one of `targets` may be.
    pub fn find<'t>(
        &'t self,
        targets: &'t [Target],
    ) -> impl Iterator<Item = &'t (Relation, String)> {
        targets.iter().flat_map(|target| {
            let entries = self.by_name.get(&target.name).into_iter().flatten();
            entries.filter(|(relation, _)| target.may_be(relation))
        })
    }

    /// The entries that have one of `words` as their name.
    pub fn named<'t>(
        &'t self,
        words: &'t HashSet<String>,
    ) -> impl Iterator<Item = &'t (Relation, String)> {
        words.iter().filter_map(|word| self.by_name.get(word)).flatten()
    }
}

fn relations(inputs: &[Inputs]) -> impl Iterator<Item = &Relation> {
    inputs.iter().flat_map(|inputs| {
        let views = inputs.views.iter().map(|(view, _)| view);
        inputs.tables.iter().map(|input| &input.relation).chain(views)
    })
}

#[derive(Default)]
pub struct Survey {
    /// The selected tables and views themselves.
    pub selected: Tables,
    /// What their full refreshes read.
    pub first_run: Tables,
    /// What their later runs read.
    pub later_runs: Tables,
    /// What their Jinja reads.
    pub look_ups: Tables,
    /// The models that are not built anew by each run, and whose later runs may read anything.
    pub opaque: HashSet<String>,
    /// The models whose later runs read a table besides their own that a full refresh does not.
    pub with_control_table: HashSet<String>,
    /// The ids of the nodes that a selected table is built from.
    pub ancestors: HashSet<String>,
    /// The words of the hooks that may change what is built.
    pub hook_words: HashSet<String>,
}

/// The tables whose rows a statement changes.
pub struct Written {
    pub targets: Vec<Target>,
    /// A trigger or a rule may change more.
    pub runs_code: bool,
}

/// The surveys of one command, by the first of their nodes and their number.
#[derive(Default)]
struct Surveys(Mutex<HashMap<(String, usize), Arc<Survey>>>);

/// Takes the survey of `selected` when it is first needed.
#[derive(Clone, Copy)]
pub struct Surveyor<'s, 'a, 'm> {
    pub renderers: &'s Renderers<'a>,
    pub selected: &'s [&'a Node],
    /// One of them as the command reads it, which may be the only way to render it.
    pub model: Option<&'s Model<'m>>,
}

impl<'a> Surveyor<'_, 'a, '_> {
    pub fn env(&self) -> &'a Env<'a> {
        self.renderers.env
    }

    pub fn survey(&self, session: &mut Session) -> RunResult<Arc<Survey>> {
        let surveys = self.renderers.at(self.env().clock).memo::<Surveys>();
        let first = self.selected.first().map(|node| node.unique_id.clone());
        let key = (first.unwrap_or_default(), self.selected.len());
        // It is held, so that the threads that plan side by side wait for one survey.
        let mut surveys = lock(&surveys.0);
        if let Some(survey) = surveys.get(&key) {
            return Ok(survey.clone());
        }
        let survey = Arc::new(self.take(session)?);
        surveys.insert(key, survey.clone());
        Ok(survey)
    }

    fn take(&self, session: &mut Session) -> RunResult<Survey> {
        let (env, mut survey) = (self.env(), Survey::default());
        let tables = self.selected.iter().filter(|node| node.materialized() != "view");
        let tables = tables.map(|node| node.unique_id.as_str());
        survey.ancestors =
            env.project.manifest.ancestors(tables).into_iter().map(str::to_owned).collect();
        let ids: HashSet<&str> = self.selected.iter().map(|node| node.unique_id.as_str()).collect();
        let (renderer, mut statements) = (self.renderers.at(env.clock), Vec::new());
        for node in self.selected {
            let parents = node.depends_on.nodes.iter().filter(|id| ids.contains(id.as_str()));
            let parents = parents
                .filter_map(|id| Some((id.clone(), env.project.manifest.get(id)?.relation())));
            let request = Request { parents: parents.collect(), ..Request::default() };
            self.add_model(session, &mut survey, node, &request)?;
            statements.extend(statement::of_model(env, &renderer, node, &first_run(request))?);
        }
        for operation in statement::operations(env) {
            if !is_ours(operation.1) && survey.must_render(env, operation.1) {
                statements.extend(statement::of_operation(
                    env,
                    &renderer,
                    operation,
                    self.selected,
                )?);
            }
        }
        self.add_hooks(session, &mut survey, statements)?;
        Ok(survey)
    }

    fn add_model(
        &self,
        session: &mut Session,
        survey: &mut Survey,
        node: &'a Node,
        request: &Request,
    ) -> RunResult<()> {
        let (own, label) = (node.relation(), node.label());
        survey.selected.add(&own, node);
        let [first, later] = self.branches(node, request);
        let mut known = HashMap::new();
        let (first, first_look_ups) = self.inputs_of(session, node, first, &mut known)?;
        let (later, later_look_ups) = self.inputs_of(session, node, later, &mut known)?;
        survey.look_ups.add_all(&first_look_ups, node);
        let (first, later) = ([first, first_look_ups].concat(), [later, later_look_ups].concat());
        survey.first_run.add_all(&first, node);
        survey.later_runs.add_all(&later, node);
        let is_rebuilt = matches!(node.materialized(), "table" | "view");
        if !is_rebuilt && later.iter().any(|inputs| inputs.gap.is_some()) {
            survey.opaque.insert(label.clone());
        }
        let mut expected: HashSet<&Relation> = relations(&first).collect();
        expected.extend(self.model.map(|model| &model.shadow));
        let own = Target::of(&own);
        if relations(&later).any(|table| !expected.contains(table) && !own.may_be(table)) {
            survey.with_control_table.insert(label);
        }
        Ok(())
    }

    /// The renders of a full refresh and of a later run.
    fn branches(&self, node: &'a Node, request: &Request) -> [Result<Rendered>; 2] {
        let renderer = self.renderers.at(self.env().clock);
        let requests = [first_run(request.clone()), later_run(request.clone())];
        let plain = requests.map(|request| renderer.render(node, &request));
        if plain.iter().all(Result::is_ok) {
            return plain;
        }
        // It may need the vars of a window.
        let today = (self.env().today)(&Zone::utc());
        let days = Window { from: add_days(today, -1), until: today };
        let with_window = |model: &Model| {
            let renders =
                [model.whole(Some(days.into()), today), model.later_run(days.into(), today, false)];
            (model.form != Form::Plain).then_some(renders)
        };
        let renders = match self.model.filter(|model| model.node.unique_id == node.unique_id) {
            Some(model) => with_window(model),
            None => {
                let (clock, shadow) =
                    (self.env().clock, node.relation().sibling("backstitch_shadow"));
                let setting =
                    Setting { clock, zone: None, own_vars: None, shadow, stand_ins: &[], days };
                Model::new(self.renderers, node, setting).ok().as_ref().and_then(with_window)
            }
        };
        renders.unwrap_or(plain)
    }

    /// Those of its SQL and its header, and those of its Jinja. `known` holds them by their text.
    fn inputs_of(
        &self,
        session: &mut Session,
        node: &Node,
        rendered: Result<Rendered>,
        known: &mut HashMap<String, Inputs>,
    ) -> RunResult<(Vec<Inputs>, Vec<Inputs>)> {
        let rendered = match rendered {
            Err(error) if error.kind == ErrorKind::Interrupted => return Err(error.into()),
            Err(_) => {
                return Ok((vec![unknown("one of its branches does not render")], Vec::new()));
            }
            Ok(rendered) => rendered,
        };
        let mut inputs = |sql: &str| -> RunResult<Inputs> {
            if !known.contains_key(sql) {
                let query = scan::without_final_semicolon(sql);
                let expanded = expand(session, self.renderers, &node.relation(), query)?;
                known.insert(sql.to_owned(), expanded.inputs);
            }
            Ok(known[sql].clone())
        };
        let header = scan::reads(rendered.sql_header.as_deref().unwrap_or_default()).tables;
        let header =
            header.iter().filter_map(|read| rendered.sql_header.as_ref()?.get(read.span.clone()));
        let texts = header.map(all_of).chain([rendered.sql.clone()]);
        let of_sql = texts.map(|sql| inputs(&sql)).collect::<RunResult<_>>()?;
        let of_jinja = match &rendered.queries {
            Some(queries) => queries.iter().map(|sql| inputs(sql)).collect::<RunResult<_>>()?,
            None => vec![unknown("dbt does not say what its Jinja reads")],
        };
        Ok((of_sql, of_jinja))
    }

    /// A hook that may change what is built depends on those that write what it reads.
    fn add_hooks(
        &self,
        session: &mut Session,
        survey: &mut Survey,
        mut statements: Vec<Statement>,
    ) -> RunResult<()> {
        loop {
            let (count, mut rest) = (statements.len(), Vec::new());
            for statement in statements {
                let matters = match &statement.effect {
                    Effect::OwnRows => statement.when == When::Post,
                    Effect::Unknown => true,
                    Effect::Writes(_) => {
                        survey.need_of(&self.written(session, &statement)?).is_some()
                    }
                    Effect::CarriedOver | Effect::Harmless | Effect::Setting => false,
                };
                if !matters {
                    rest.push(statement);
                    continue;
                }
                survey.hook_words.extend(statement.words());
                for read in scan::reads(&statement.sql).tables {
                    let beneath = self.beneath(session, &statement.sql[read.span])?;
                    survey.hook_words.extend(beneath.into_iter().map(|table| table.name));
                }
            }
            if rest.len() == count {
                return Ok(());
            }
            statements = rest;
        }
    }

    /// What `statement` writes. Rows that are written to a view land in its tables.
    pub fn written(&self, session: &mut Session, statement: &Statement) -> RunResult<Written> {
        let mut written = Written { targets: statement.targets().to_vec(), runs_code: false };
        if ["delete", "insert", "merge", "update"].iter().any(|word| statement.starts_with(word)) {
            for target in statement.targets() {
                written.targets.extend(self.beneath(session, &target.sql)?);
            }
        }
        for target in written.targets.clone() {
            match session.engine.reach_of_a_write(session, &target.sql)? {
                Some(others) => written.targets.extend(others.iter().map(Target::of)),
                None => written.runs_code = true,
            }
        }
        Ok(written)
    }

    /// What the view `name` reads. Nothing if it is no view.
    fn beneath(&self, session: &mut Session, name: &str) -> RunResult<Vec<Target>> {
        let Some(beside) = self.selected.first() else { return Ok(Vec::new()) };
        let inputs = [expand(session, self.renderers, &beside.relation(), &all_of(name))?.inputs];
        let is_view = !inputs[0].views.is_empty();
        Ok(relations(&inputs).filter(|_| is_view).map(Target::of).collect())
    }
}

impl Survey {
    /// Why a write may change what is built, as a clause. None if it cannot.
    pub fn need_of(&self, Written { targets, runs_code }: &Written) -> Option<String> {
        if let Some((table, _)) = self.selected.find(targets).next() {
            return Some(format!("writes {table}, which is being rebuilt"));
        }
        if let Some((table, model)) =
            self.first_run.find(targets).chain(self.later_runs.find(targets)).next()
        {
            return Some(format!("writes {table}, which {model} reads"));
        }
        if let Some(target) = targets.iter().find(|target| self.hook_words.contains(&target.name)) {
            return Some(format!("writes {}, which another hook reads", target.name));
        }
        if *runs_code {
            return Some("writes a table whose trigger or rule may write others".into());
        }
        let (model, reason) = self.first_run.gaps.iter().chain(&self.later_runs.gaps).next()?;
        Some(format!("writes a table, and {model} may read any, as {reason}"))
    }

    /// False for an installed package's `on-run-*` hook, unless a model may read that package's tables.
    pub fn must_render(&self, env: &Env, operation: &Node) -> bool {
        let manifest = &env.project.manifest;
        let is_stored_by_it = |node: &&Node| {
            node.package_name == operation.package_name && node.relation_name.is_some()
        };
        let nodes = manifest.nodes.values().chain(manifest.sources.values());
        let tables: Vec<Target> =
            nodes.filter(is_stored_by_it).map(|node| Target::of(&node.relation())).collect();
        let words = words(&operation.raw_code);
        let reads_them = |reads: &Tables| {
            !reads.gaps.is_empty()
                || reads.find(&tables).chain(reads.named(&words)).next().is_some()
        };
        operation.package_name == env.project.file.name
            || reads_them(&self.first_run)
            || reads_them(&self.later_runs)
    }
}

/// Whether it is the hook that `vendor staging` adds.
pub fn is_ours(operation: &Node) -> bool {
    operation.raw_code.split_whitespace().collect::<String>() == "{{stg_copy_parents()}}"
}

pub fn first_run(request: Request) -> Request {
    Request { this: None, table_exists: Some(false), full_refresh: true, ..request }
}

pub fn later_run(mut request: Request) -> Request {
    request.vars.shift_remove(FIRST_RUN_FLAG);
    Request { this: None, table_exists: Some(true), full_refresh: false, ..request }
}

fn all_of(table: &str) -> String {
    format!("select * from {table}")
}

fn unknown(reason: &str) -> Inputs {
    Inputs { gap: Some(Gap::Anything(reason.into())), ..Inputs::unknown() }
}
