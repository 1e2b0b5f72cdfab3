//! Finds what a model reads, and writes its SQL with each input as it stood at some moment.

use super::input_list::{RowSource, SimulatedInput};
use super::past::Past;
use crate::analysis::{ClockUse, calls_unknown_function};
use crate::backfill::check::keeps_history;
use crate::backfill::error::RunResult;
use crate::backfill::model::expand;
use crate::error::Error;
use crate::project::Node;
use crate::render::Request;
use crate::sql::scan::{self, NamePart};
use crate::sql::{Relation, subquery};
use crate::warehouse::Column;
use crate::words::is_listed;

/// Views that read each other would go on for ever.
const MOST_NESTED_QUERIES: usize = 64;

pub fn loaded_at_field(source: &Node) -> Option<String> {
    let json = source.json();
    let field = json["config"]["loaded_at_field"].as_str().or(json["loaded_at_field"].as_str());
    field.filter(|field| !field.trim().is_empty()).map(str::to_owned)
}

impl<'a> Past<'_, 'a> {
    /// `sql`, reading only the rows that have arrived, and the sandbox in the place of the live table.
    pub fn with_inputs(&mut self, sql: &str) -> RunResult<String> {
        Ok(self.replace_reads(sql)?.0)
    }

    /// All the rows of an input, fit to follow `from`. Those of the inputs beneath it still arrive.
    pub fn all_rows(&mut self, at: usize) -> RunResult<String> {
        let input = &self.inputs.all[at];
        let query = match (&input.copy, input.rows.clone()) {
            (Some(copy), _) => return Ok(self.session.name(copy)),
            (None, RowSource::Table(rows) | RowSource::File(rows)) => return Ok(rows),
            (None, RowSource::View(sql)) => sql,
            (None, RowSource::Model(node)) => self.render(node, &from_nothing())?.sql,
        };
        if self.inputs.depth == MOST_NESTED_QUERIES {
            return Err(Error::refused("its inputs' views are nested too deeply").into());
        }
        self.inputs.depth += 1;
        let replaced = self.replace_reads(&query);
        self.inputs.depth -= 1;
        let (query, reads) = replaced?;
        self.inputs.all[at].reads = reads;
        Ok(subquery(&query))
    }

    pub fn arrived_rows(&mut self, at: usize) -> RunResult<String> {
        let rows = self.all_rows(at)?;
        let (engine, input) = (self.session.engine, &self.inputs.all[at]);
        Ok(match input.arrival.as_ref().zip(self.arrived) {
            Some((arrival, arrived)) => {
                let (name, condition) =
                    (engine.quote(&input.relation.name), arrival.condition(engine, arrived));
                format!("(select * from {rows} as {name} where {condition})")
            }
            None => rows,
        })
    }

    /// Jinja that looks up a parent's columns must find them, though that parent is read through its SQL.
    pub fn show_columns_of_parents(&mut self, node: &Node) -> RunResult<()> {
        if !self.renderers.at(self.clock).may_look_up_columns(node) {
            return Ok(());
        }
        let (engine, nodes) = (self.session.engine, &self.env().project.manifest.nodes);
        for parent in node.depends_on.nodes.iter().filter_map(|id| nodes.get(id)) {
            if parent.materialized() == "ephemeral" {
                self.show_columns_of_parents(parent)?;
                continue;
            }
            let index =
                self.index_of(&scan::name_parts(&engine.relation_sql(&parent.relation())))?;
            let table = self.table.sibling(engine.stored_name(&parent.relation().name));
            let is_free =
                table != self.table && self.inputs.stand_ins.values().all(|it| *it != table);
            if let Some(at) = index
                .filter(|at| is_free && matches!(self.inputs.all[*at].rows, RowSource::Model(_)))
            {
                let rows = self.all_rows(at)?;
                self.create(&table, &format!("select * from {rows} as parent limit 0"))?;
                self.inputs.stand_ins.insert(parent.unique_id.clone(), table);
            }
        }
        Ok(())
    }

    fn replace_reads(&mut self, sql: &str) -> RunResult<(String, Vec<usize>)> {
        let sql = self.with_files_named(self.session.engine.respelled(sql.to_owned()))?;
        self.refuse_opaque_calls(&sql)?;
        let (found, live) = (scan::reads(&sql), self.node.relation());
        let (mut replacements, mut indexes) = (Vec::new(), Vec::new());
        for read in &found.tables {
            if is_name_of(&read.name, &live) {
                replacements.push((read, self.session.name(&self.table)));
            } else if let Some(at) = self.index_of(&read.name)? {
                let rows = self.arrived_rows(at)?;
                let input = &self.inputs.all[at];
                if !read.has_modifier {
                    replacements.push((read, rows));
                } else if input.arrival.is_some() {
                    let input = input.label();
                    let reason = format!("it reads a part or a past version of {input}");
                    return Err(Error::refused(reason).into());
                }
                indexes.push(at);
            }
        }
        let timed = self.inputs.all.iter().filter(|input| input.arrival.is_some());
        if let Some(hidden) =
            timed.map(|input| &input.relation).chain([&live]).find(|it| scan::may_hide(&sql, it))
        {
            let reason =
                format!("it may read {hidden} through a string, a computed name or a wildcard");
            return Err(Error::refused(reason).into());
        }
        Ok((scan::replace_reads(&sql, &replacements), indexes))
    }

    /// A sequence moves for good, and a user's function may write, or read today's clock or rows.
    fn refuse_opaque_calls(&mut self, sql: &str) -> RunResult<()> {
        let pieces = scan::pieces(sql);
        if pieces.iter().any(|piece| piece.is_name && is_listed("nextval setval", &piece.text)) {
            return Err(
                Error::refused("it moves a sequence, which lies outside the sandbox").into()
            );
        }
        if self.inputs.functions.is_none()
            && calls_unknown_function(sql, &self.env().project.target.adapter)
        {
            self.inputs.functions =
                Some(self.session.engine.user_functions(self.session)?.unwrap_or_default());
        }
        let functions = self.inputs.functions.as_deref().unwrap_or_default();
        match pieces.windows(2).find(|pair| pair[1].text == "(" && functions.contains(&pair[0].text)) {
            Some(call) => Err(Error::refused(format!(
                "it calls the function `{}`, which may write, or read today's clock or rows",
                call[0].text
            ))
            .hint("write its body into the model or a macro, or on Postgres declare it immutable if it is")
            .into()),
            None => Ok(()),
        }
    }

    /// A source with an `external_location` prints as a path or a call. It gets a table's name here.
    fn with_files_named(&mut self, mut sql: String) -> RunResult<String> {
        for source in self.env().project.manifest.sources.values() {
            let is_a_file = |file: &&str| file.contains(['\'', '(']) && sql.contains(file);
            let Some(file) = source.relation_name.as_deref().filter(is_a_file) else { continue };
            let (relation, name) = (source.relation(), self.session.name(&source.relation()));
            if !self.inputs.indexes.contains_key(&scan::name_parts(&name)) {
                let columns = self.session.describe(&format!("select * from {file}"))?;
                let at = self.add(relation, Some(source), RowSource::File(file.into()), columns);
                self.inputs.indexes.insert(scan::name_parts(&name), Some(at));
            }
            sql = sql.replace(file, &name);
        }
        Ok(sql)
    }

    fn index_of(&mut self, name: &[NamePart]) -> RunResult<Option<usize>> {
        if let Some(known) = self.inputs.indexes.get(name) {
            return Ok(*known);
        }
        let stood_for = self.inputs.stand_ins.iter().find(|(_, table)| is_name_of(name, table));
        if let Some((id, _)) = stood_for {
            let is_it =
                |input: &SimulatedInput| input.node.is_some_and(|node| node.unique_id == *id);
            return Ok(self.inputs.all.iter().position(is_it));
        }
        let schema = name.iter().rev().nth(1).map(|part| part.text.to_lowercase());
        let stays = [&self.table.schema.to_lowercase(), "information_schema", "pg_catalog"];
        let index = match schema.is_some_and(|schema| stays.contains(&schema.as_str())) {
            true => None,
            false => self.look_up(name)?,
        };
        self.inputs.indexes.insert(name.to_vec(), index);
        Ok(index)
    }

    fn look_up(&mut self, name: &[NamePart]) -> RunResult<Option<usize>> {
        let node = self.node_at(|relation| is_name_of(name, relation));
        let model = node.filter(|node| node.resource_type == "model" && !node.is_python());
        if let Some(model) = model.filter(|model| self.is_built_anew(model))
            && let Some(at) = self.add_model(model)?
        {
            return Ok(Some(at));
        }
        let part = |part: &NamePart| match part.is_quoted {
            true => self.session.engine.quote_part(&part.text),
            false => part.text.clone(),
        };
        let query =
            format!("select * from {}", name.iter().map(part).collect::<Vec<_>>().join("."));
        let expanded = expand(self.session, self.renderers, &self.node.relation(), &query)?;
        let (reads, named) = (expanded.inputs, expanded.sql);
        let stored = reads.tables.iter().find(|table| table.is_named && !table.columns.is_empty());
        let (relation, rows, columns) = match (reads.views.first(), stored) {
            (Some((view, _)), _) if stored.is_none_or(|stored| stored.relation != *view) => {
                (view.clone(), RowSource::View(named), self.session.describe(&query)?)
            }
            (_, Some(stored)) => {
                let adapter = &self.env().project.target.adapter;
                if reads.views.iter().any(|(_, sql)| !ClockUse::of(sql, None, adapter).is_empty()) {
                    let view = &stored.relation;
                    let reason =
                        format!("the view {view} reads the clock, and cannot be written out");
                    return Err(Error::refused(reason).into());
                }
                let name = self.session.name(&stored.relation);
                (stored.relation.clone(), RowSource::Table(name), stored.columns.clone())
            }
            (_, None) => return self.in_place_of_missing(node, model),
        };
        self.inputs.gaps.extend(reads.gap.map(|gap| gap.reason().to_owned()));
        let node =
            node.or_else(|| self.node_at(|own| own.sql().eq_ignore_ascii_case(&relation.sql())));
        Ok(Some(self.add(relation, node, rows, columns)))
    }

    /// A name that the project does not know is left for the engine to refuse.
    fn in_place_of_missing(
        &mut self,
        node: Option<&'a Node>,
        model: Option<&'a Node>,
    ) -> RunResult<Option<usize>> {
        let Some(node) = node else { return Ok(None) };
        let is_whole =
            |model: &&Node| !keeps_history(self.renderers, model) || is_plain_incremental(model);
        if let Some(model) = model.filter(|model| model.materialized() == "view" || is_whole(model))
            && let Some(at) = self.add_model(model)?
        {
            return Ok(Some(at));
        }
        let reason =
            format!("its input {} is not built, or this role may not read it", node.label());
        Err(Error::refused(reason).into())
    }

    /// A source comes last, as one may be declared over a model's table.
    fn node_at(&self, is_meant: impl Fn(&Relation) -> bool) -> Option<&'a Node> {
        let manifest = &self.env().project.manifest;
        let nodes = manifest.nodes.values().chain(manifest.sources.values());
        let mut stored = nodes.filter(|node| node.relation_name.is_some());
        stored.find(|node| node.resource_type != "test" && is_meant(&node.relation()))
    }

    /// A view, a staging table whose source tells when its rows arrive, or a table that is out of date.
    fn is_built_anew(&self, model: &Node) -> bool {
        let manifest = &self.env().project.manifest;
        let sources: Option<Vec<&Node>> =
            model.depends_on.nodes.iter().map(|id| manifest.sources.get(id)).collect();
        let is_staging =
            sources.is_some_and(|all| all.into_iter().any(|it| loaded_at_field(it).is_some()));
        let is_outdated = self.options.outdated.contains(&model.unique_id);
        match model.materialized() {
            "view" => true,
            "table" => (is_staging || is_outdated) && !keeps_history(self.renderers, model),
            _ => is_outdated && is_plain_incremental(model),
        }
    }

    /// None if only dbt can render it, which would cost a call for each run.
    fn add_model(&mut self, model: &'a Node) -> RunResult<Option<usize>> {
        self.show_columns_of_parents(model)?;
        let request = self.with_stand_ins(&from_nothing());
        let Ok(rendered) = self.with_renderer(|it| it.render(model, &request)) else {
            return Ok(None);
        };
        let query = self.with_inputs(&rendered.sql)?;
        let columns = self.session.describe(&query).map_err(|error| {
            let (name, error) = (model.label(), Error::from(error));
            Error::refused(format!("the SQL of its input {name} does not run: {error}"))
        })?;
        Ok(Some(self.add(model.relation(), Some(model), RowSource::Model(model), columns)))
    }

    fn add(
        &mut self,
        relation: Relation,
        node: Option<&'a Node>,
        rows: RowSource<'a>,
        columns: Vec<Column>,
    ) -> usize {
        let all = &mut self.inputs.all;
        all.iter().position(|input| input.relation == relation).unwrap_or_else(|| {
            all.push(SimulatedInput {
                relation,
                node,
                rows,
                columns,
                reads: Vec::new(),
                arrival: None,
                copy: None,
            });
            all.len() - 1
        })
    }
}

/// Its full refresh is one query.
fn is_plain_incremental(model: &Node) -> bool {
    model.materialized() == "incremental" && !model.is_microbatch()
}

/// The request for a model's full refresh, with no table there.
pub fn from_nothing() -> Request {
    Request { table_exists: Some(false), full_refresh: true, ..Request::default() }
}

fn is_name_of(name: &[NamePart], relation: &Relation) -> bool {
    let parts: Vec<&str> = relation.parts().collect();
    let mut pairs = name.iter().rev().zip(parts.iter().rev());
    name.len() > 1 && pairs.all(|(part, own)| part.text.to_lowercase() == own.to_lowercase())
}
