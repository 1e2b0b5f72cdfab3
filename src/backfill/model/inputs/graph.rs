//! Follows the names in a query through its views, down to their tables.

use std::collections::HashMap;

use super::catalog::InputCatalog;
use super::gaps::{self, Gaps};
use super::input::parts_of;
use crate::analysis::{self, Question, TableName};
use crate::backfill::error::RunResult;
use crate::backfill::model::source::Model;
use crate::project::Project;
use crate::sql::Relation;
use crate::sql::scan::{self, NamePart, TableRead};
use crate::warehouse::{Location, RelationKind};

const MOST_NESTED_VIEWS: usize = 64;
const MOST_RELATIONS: usize = 2_000;
const SYSTEM_SCHEMAS: [&str; 2] = ["information_schema", "pg_catalog"];

pub struct InputGraph {
    /// dbt's name for the adapter.
    pub adapter: String,
    pub query: Text,
    /// In the order in which they were met.
    pub nodes: Vec<InputNode>,
    /// Each view with its SQL as the catalog has it.
    pub views: Vec<(Relation, String)>,
    pub gaps: Gaps,
}

/// A table or a view.
pub struct InputNode {
    pub relation: Relation,
    pub kind: InputKind,
}

pub enum InputKind {
    Table,
    /// The catalog does not list it.
    Missing,
    View(Text),
    /// A view whose SQL we do not have.
    ClosedView,
}

/// A query, or the SQL of a view.
pub struct Text {
    pub sql: String,
    pub parses: bool,
    /// Each place where it names a node.
    pub reads: Vec<(TableRead, usize)>,
    /// The nodes that it may read in other ways.
    pub unplaced: Vec<usize>,
    /// Some name in it stands for nothing that was found.
    pub has_loose_names: bool,
    /// Some name in it is taken for what it is likely to mean.
    pub has_guessed_names: bool,
}

impl Text {
    pub fn children(&self) -> impl Iterator<Item = usize> {
        self.reads.iter().map(|(_, node)| *node).chain(self.unplaced.iter().copied())
    }
}

impl InputGraph {
    pub fn of(
        catalog: &mut dyn InputCatalog,
        project: &Project,
        sql: &str,
        model: Option<&Model>,
    ) -> RunResult<InputGraph> {
        let mut walk = Walk {
            catalog,
            project,
            shadow: model.map(|model| &model.shadow),
            nodes: Vec::new(),
            views: Vec::new(),
            locations: HashMap::new(),
            gaps: Gaps::default(),
            depth: 0,
        };
        let query = walk.text(sql, None)?;
        let adapter = project.target.adapter.clone();
        Ok(InputGraph { adapter, query, nodes: walk.nodes, views: walk.views, gaps: walk.gaps })
    }
}

/// The tables that the parser finds in `sql`. None if it does not parse.
pub fn parsed_tables(sql: &str, adapter: &str) -> Option<Vec<TableName>> {
    let tables = analysis::inputs(sql, adapter);
    let parses =
        || analysis::analyze(&Question { sql, adapter, ..Question::default() }).unparsed.is_none();
    (!tables.is_empty() || parses()).then_some(tables)
}

struct Walk<'w> {
    catalog: &'w mut dyn InputCatalog,
    project: &'w Project,
    shadow: Option<&'w Relation>,
    nodes: Vec<InputNode>,
    views: Vec<(Relation, String)>,
    locations: HashMap<(Vec<NamePart>, Option<Relation>), Location>,
    gaps: Gaps,
    depth: usize,
}

impl Walk<'_> {
    fn text(&mut self, sql: &str, view: Option<&Relation>) -> RunResult<Text> {
        let sql = self.catalog.dialect().respelled(sql.to_owned());
        let (parsed, found) =
            (parsed_tables(&sql, &self.project.target.adapter), scan::reads(&sql));
        let subject = gaps::subject(view);
        let outside = gaps::outside_data(&sql, &found);
        let mut text = Text {
            parses: parsed.is_some(),
            sql,
            reads: Vec::new(),
            unplaced: Vec::new(),
            has_loose_names: false,
            has_guessed_names: false,
        };
        let parsed_names: Vec<_> = parsed.iter().flatten().map(parts_of).collect();
        let mut unmet: Vec<_> = parsed_names.iter().collect();
        for read in found.tables {
            unmet.retain(|name| **name != read.name);
            // The tokens alone cannot tell a table from a later CTE, or from the array in `from o, o.items`.
            let is_sure =
                if text.parses { parsed_names.contains(&read.name) } else { !read.may_be_cte };
            if let Some(node) = self.follow(&read.name, view, is_sure, &mut text)? {
                text.has_loose_names |= read.may_be_cte && !is_sure;
                if read.has_modifier {
                    let table = &self.nodes[node].relation;
                    self.gaps.anything(format!(
                        "{subject} reads only a part or a past version of {table}"
                    ));
                }
                text.reads.push((read, node));
            }
        }
        for name in unmet {
            self.gaps.anything(format!(
                "{subject} reads {} in a way that is not understood",
                dotted(name)
            ));
            text.has_loose_names = true;
            let node = self.follow(name, view, true, &mut text)?;
            text.unplaced.extend(node);
        }
        if !text.parses {
            self.gaps.tables(format!("{subject} has SQL that does not parse"));
        }
        if !text.parses || outside.is_some() {
            self.follow_project_names(view, &mut text)?;
        }
        if let Some(what) = outside {
            self.gaps.anything(format!("{subject} reads {what}"));
        }
        Ok(text)
    }

    /// Adds each relation of the project that the text names anywhere, in a string too.
    fn follow_project_names(&mut self, view: Option<&Relation>, text: &mut Text) -> RunResult<()> {
        let code: String = scan::code(&text.sql).map(|token| format!(" {}", token.text)).collect();
        let code = code.to_lowercase().replace(['"', '`'], "").replace(" . ", ".");
        let in_name = |c: char| c.is_alphanumeric() || c == '_';
        let manifest = &self.project.manifest;
        let stored = manifest.nodes.values().chain(manifest.sources.values());
        for relation in
            stored.filter(|node| node.relation_name.is_some()).map(|node| node.relation())
        {
            let name = relation.to_string().to_lowercase();
            let is_named = code.match_indices(&name).any(|(at, _)| {
                !code[..at].ends_with(in_name) && !code[at + name.len()..].starts_with(in_name)
            });
            if is_named {
                let name = scan::name_parts(&self.catalog.dialect().relation_sql(&relation));
                let node = self.follow(&name, view, false, text)?;
                let is_new = |node: &usize| text.children().all(|known| known != *node);
                text.unplaced.extend(node.filter(is_new));
            }
        }
        Ok(())
    }

    /// The node that `name` stands for. Unless it `is_sure` to be a table's name, it may well stand for none.
    fn follow(
        &mut self,
        name: &[NamePart],
        view: Option<&Relation>,
        is_sure: bool,
        text: &mut Text,
    ) -> RunResult<Option<usize>> {
        if self.shadow.is_some_and(|shadow| is_name_of(name, shadow)) {
            return Ok(None);
        }
        let (subject, written) = (gaps::subject(view), dotted(name));
        let (relation, kind) = match self.locate(name, view)? {
            Location::Found(relation, kind) => (relation, Some(kind)),
            Location::Likely(relation, kind) => {
                text.has_guessed_names = true;
                (relation, Some(kind))
            }
            Location::Missing(_) | Location::Unknown if !is_sure => return Ok(None),
            Location::Missing(relation) => (relation, None),
            Location::Temporary(RelationKind::Table) => {
                self.gaps.tables(format!("{subject} reads the temporary table {written}"));
                text.has_loose_names = true;
                return Ok(None);
            }
            Location::Temporary(_) | Location::Unknown => {
                self.gaps.anything(format!(
                    "{subject} reads {written}, which is no stored table or view"
                ));
                text.has_loose_names = true;
                return Ok(None);
            }
        };
        if SYSTEM_SCHEMAS.contains(&relation.schema.to_lowercase().as_str()) {
            self.gaps.anything(format!("{subject} reads {relation}, of the engine's catalog"));
        }
        self.node(relation, kind).map(Some)
    }

    fn locate(&mut self, name: &[NamePart], view: Option<&Relation>) -> RunResult<Location> {
        if !(1..=3).contains(&name.len()) || self.nodes.len() >= MOST_RELATIONS {
            return Ok(Location::Unknown);
        }
        let key = (name.to_vec(), view.filter(|_| name.len() < 3).cloned());
        if let Some(known) = self.locations.get(&key) {
            return Ok(known.clone());
        }
        let location = self.catalog.locate(name, view)?;
        self.locations.insert(key, location.clone());
        Ok(location)
    }

    fn node(&mut self, relation: Relation, kind: Option<RelationKind>) -> RunResult<usize> {
        if let Some(known) = self.nodes.iter().position(|node| node.relation == relation) {
            return Ok(known);
        }
        let index = self.nodes.len();
        let kind = match kind {
            Some(RelationKind::View) => InputKind::ClosedView,
            Some(RelationKind::Table | RelationKind::MaterializedView) => InputKind::Table,
            None => InputKind::Missing,
        };
        let opens = matches!(kind, InputKind::ClosedView) && self.depth < MOST_NESTED_VIEWS;
        self.nodes.push(InputNode { relation: relation.clone(), kind });
        if opens && let Some(definition) = self.catalog.view_sql(&relation)? {
            self.views.push((relation.clone(), definition.printed));
            self.depth += 1;
            self.nodes[index].kind =
                InputKind::View(self.text(&definition.plain, Some(&relation))?);
            self.depth -= 1;
        }
        Ok(index)
    }
}

fn dotted(name: &[NamePart]) -> String {
    name.iter().map(|part| part.text.as_str()).collect::<Vec<_>>().join(".")
}

fn is_name_of(name: &[NamePart], relation: &Relation) -> bool {
    let is = |part: &NamePart, own: &str| part.text.to_lowercase() == own.to_lowercase();
    matches!(name, [.., schema, table] if is(schema, &relation.schema) && is(table, &relation.name))
}
