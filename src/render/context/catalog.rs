//! Looking at the warehouse. The model's own table is answered for as the request says.

use std::sync::Arc;

use super::adapter_kind::AdapterKind;
use super::inferred::columns_question;
use super::relation::{PARTS, Relation};
use super::{NodeScope, Task};
use crate::error::Error;
use crate::project::Node;
use crate::render::fault::{Fault, FaultCause};
use crate::render::introspect::{CacheFor, Question};
use crate::render::python::{
    Args, Res, Value, as_str, collect, invalid, list, none, object, ops, to_str, unsupported,
};
use crate::render::request::may_read;
use crate::render::writes::only_reads;
use crate::sql;
use crate::sync::lock;
use crate::warehouse::{Dialect, Rows, dialect};

const LISTING: &str = "list_relations_without_caching";

impl NodeScope {
    fn ask(&self, question: Question, keep: CacheFor) -> Res<Rows> {
        if let Some(write) = lock(&self.run.seen).writes.first() {
            // The answer may depend on a write that was not sent.
            return Err(Fault::new(FaultCause::Writes, write));
        }
        (self.run.ask)(question, keep)?.map_err(|message| match message.contains("read-only") {
            true => Fault::new(FaultCause::Writes, message),
            false => Fault::new(FaultCause::Warehouse(Box::new(Error::failed(&message))), message),
        })
    }

    /// A hook's write is noted and not sent, unless the rest of the hook may depend on its rows.
    fn note_write(&self, sql: &str) -> Res<Rows> {
        let is_in_a_hook = matches!(self.run.task, Task::Hook { .. } | Task::Operation { .. });
        let gives_rows = sql::scan::code(sql).enumerate().any(|(at, token)| {
            token.is_word("returning")
                || (at == 0 && ["call", "select", "with"].iter().any(|word| token.is_word(word)))
        });
        if !is_in_a_hook || gives_rows {
            return Err(Fault::new(FaultCause::Writes, sql));
        }
        lock(&self.run.seen).writes.push(sql.trim().into());
        Ok(Rows::default())
    }

    pub(super) fn query(&self, sql: &str) -> Res<Rows> {
        let dialect = self.dialect();
        if !only_reads(&dialect.respelled(sql.into())) {
            return self.note_write(sql);
        }
        let (request, model) = (&self.run.request, self.run.model());
        let ask = |sql: &str, keep| self.ask(Question::Query(sql.trim().into()), keep);
        let lookup = lock(&self.state).lookup;
        if let Some(keep) = lookup {
            return ask(sql, keep);
        }
        lock(&self.run.seen).queries.push(sql.trim().into());
        let is_own = request.names_own_table(model, sql);
        if is_own {
            lock(&self.run.seen).own_queries.push(sql.trim().into());
        }
        let own_shadow = request.this.iter().map(|shadow| (model, shadow));
        let shadows: Vec<_> = (own_shadow.chain(self.parent_shadows()))
            .filter(|(_, shadow)| may_read(sql, &shadow.name))
            .collect();
        let is_being_filled = !shadows.is_empty() || (is_own && request.is_for_a_run());
        let mut sql = sql.to_owned();
        for (node, shadow) in shadows {
            // Until a shadow is made, a plan can only be shown with the live table's answer.
            if self.kind_of(shadow.clone(), CacheFor::OnceFound)?.is_none() {
                let live = dialect.relation_sql(&node.relation());
                sql = sql::scan::replace_relation(&dialect.respelled(sql), shadow, &live);
            }
        }
        ask(&sql, if is_being_filled { CacheFor::Never } else { CacheFor::Always })
    }

    fn parent_shadows(&self) -> impl Iterator<Item = (&Node, &sql::Relation)> {
        let parents = self.run.request.parents.iter();
        parents.filter_map(|(id, shadow)| Some((self.setup().manifest.get(id)?, shadow)))
    }

    /// The table that stands in for the parent at `path`.
    fn parent_shadow(&self, path: &[Option<String>; 3]) -> Option<&sql::Relation> {
        self.parent_shadows().find(|(node, _)| self.is_at(node, path)).map(|(_, shadow)| shadow)
    }

    fn is_own_table(&self, path: &[Option<String>; 3]) -> bool {
        self.is_at(self.run.model(), path)
    }

    fn is_at(&self, node: &Node, path: &[Option<String>; 3]) -> bool {
        let own = [node.database.as_deref(), Some(&node.schema), Some(&node.alias)];
        let is_own = |at: usize| match (&path[at], own[at]) {
            (Some(asked), Some(own)) => {
                asked == own || (self.folds(at) && asked.eq_ignore_ascii_case(own))
            }
            (asked, _) => at == 0 && asked.is_none(),
        };
        (0..3).all(is_own)
    }

    fn folds(&self, part: usize) -> bool {
        match self.setup().adapter {
            AdapterKind::Athena | AdapterKind::Databricks | AdapterKind::Trino => true,
            _ => !self.setup().quoting[part],
        }
    }

    fn dialect(&self) -> &'static dyn Dialect {
        dialect::of_adapter(&self.setup().target.adapter)
    }

    /// `name` as the adapter looks for it in its list of relations.
    fn as_listed(&self, part: usize, name: &str) -> Res<String> {
        match (self.setup().adapter, self.folds(part)) {
            (AdapterKind::Snowflake, true) => Ok(name.to_uppercase()),
            (_, true) => Ok(name.to_lowercase()),
            // Our own look-ups would take it for the same name in upper case.
            (AdapterKind::Snowflake, false) if self.dialect().stored_name(name) != name => {
                Err(unsupported("looking up a quoted name in lower case"))
            }
            (_, false) => Ok(name.to_owned()),
        }
    }

    pub(super) fn get_relation(self: &Arc<Self>, args: Args) -> Res {
        let name = |value: Value| {
            (!value.is_none()).then(|| as_str(&value).map(str::to_owned)).transpose()
        };
        let [database, schema, identifier] = args.exactly(PARTS)?.map(name);
        let mut path = [database?, schema?, identifier?];
        let (request, is_own) = (&self.run.request, self.is_own_table(&path));
        let parent_shadow = self.parent_shadow(&path).filter(|_| !is_own);
        let stand_in = request.this.as_ref().filter(|_| is_own).or(parent_shadow).cloned();
        for (at, part) in path.iter_mut().enumerate() {
            *part = part.as_deref().map(|name| self.as_listed(at, name)).transpose()?;
        }
        let [database @ Some(_), Some(schema), Some(name)] = path.clone() else {
            return Err(unsupported("looking up a relation without all three of its names"));
        };
        let live = sql::Relation { database, schema, name };
        let asked = stand_in.clone().unwrap_or(live.clone());
        let is_shadow = request.this.as_ref() == Some(&asked);
        let is_view = stand_in.is_none() && self.run.model().materialized() == "view";
        let kind = match request.table_exists.filter(|_| is_own || is_shadow) {
            Some(exists) => exists.then(|| if is_view { "view" } else { "table" }.to_owned()),
            None if is_shadow => self.kind_of(asked, CacheFor::OnceFound)?.map(str::to_owned),
            None if parent_shadow.is_some() => match self.kind_of(asked, CacheFor::OnceFound)? {
                Some(kind) => Some(kind.to_owned()),
                None => self.kind_as_listed(live)?,
            },
            None => self.kind_as_listed(live)?,
        };
        let found = |kind: String| Relation {
            kind: Some(kind),
            quoted: [true; 3],
            stand_in,
            ..Relation::new(self.setup(), path)
        };
        Ok(kind.map(found).map_or_else(none, object))
    }

    fn kind_of(&self, relation: sql::Relation, keep: CacheFor) -> Res<Option<&'static str>> {
        if self.setup().adapter == AdapterKind::Other {
            return Err(unsupported("looking up a relation on this adapter"));
        }
        let found: Vec<Vec<String>> =
            self.ask(Question::Relation(relation.clone()), keep)?.texts().collect();
        match &found[..] {
            [] => Ok(None),
            [row] if row.first() == Some(&relation.name) => {
                Ok(Some(match row.get(1).map(String::as_str) {
                    Some("VIEW") => "view",
                    Some("MATERIALIZED VIEW") => "materialized_view",
                    Some("EXTERNAL" | "SNAPSHOT") => "external",
                    _ => "table",
                }))
            }
            _ => Err(invalid(format!("the warehouse spells {relation} with other capitals"))),
        }
    }

    /// As `kind_of`, for a table that dbt knows of: it finds those by a macro that may be overridden.
    fn kind_as_listed(self: &Arc<Self>, relation: sql::Relation) -> Res<Option<String>> {
        if !self.overrides(LISTING) {
            return Ok(self.kind_of(relation, CacheFor::Always)?.map(str::to_owned));
        }
        let path = [relation.database.clone(), Some(relation.schema.clone()), None];
        let schema =
            Relation { included: [true, true, false], ..Relation::new(self.setup(), path) };
        lock(&self.state).lookup = Some(CacheFor::Always);
        let listed = self.list_relations(Args::of([object(schema)]));
        lock(&self.state).lookup = None;
        // dbt passes over a schema that is missing, and how it tells depends on the adapter.
        let listed = listed.map_err(|fault| match fault.cause {
            FaultCause::Warehouse(_) => unsupported(format!("a `{LISTING}` that fails")),
            _ => fault,
        })?;
        for found in collect(&listed)? {
            let Relation { path: [_, _, Some(name)], kind, .. } = Relation::of(&found)? else {
                continue;
            };
            if *name == relation.name {
                return Ok(kind.clone());
            }
            if name.eq_ignore_ascii_case(&relation.name) {
                return Err(invalid(format!(
                    "the warehouse spells {relation} with other capitals"
                )));
            }
        }
        Ok(None)
    }

    pub(super) fn columns_of(self: &Arc<Self>, value: &Value) -> Res {
        let (relation, request) = (Relation::of(value)?, &self.run.request);
        let is_own = self.is_own_table(&relation.path);
        let is_built_by_now = matches!(self.run.task, Task::Hook { is_post: true, .. });
        if is_own && request.table_exists == Some(false) && !is_built_by_now {
            return Ok(list::<Value>([]));
        }
        let live = Relation { stand_in: None, ..relation.clone() };
        let names = |shadow: &sql::Relation| relation.path[2].as_ref() == Some(&shadow.name);
        let own_shadow = request.this.as_ref().filter(|shadow| is_own || names(shadow));
        match own_shadow.or(self.parent_shadow(&relation.path)) {
            Some(shadow) => {
                let shadow = Relation { stand_in: Some(shadow.clone()), ..live.clone() }.actual();
                let columns = self.stored_columns(shadow, CacheFor::OnceFound)?;
                // Until the shadow is made, the live table is the best guide to it.
                if columns.is_true() || (!is_own && own_shadow.is_some()) {
                    Ok(columns)
                } else {
                    self.stored_columns(live, CacheFor::Always)
                }
            }
            _ => {
                let is_filled = is_own && request.is_for_a_run();
                let keep = if is_filled { CacheFor::OnceFound } else { CacheFor::Always };
                self.stored_columns(live, keep)
                    .or_else(|fault| self.inferred_columns(relation, fault))
            }
        }
    }

    fn stored_columns(self: &Arc<Self>, relation: Relation, keep: CacheFor) -> Res {
        match self.setup().adapter {
            AdapterKind::Other => Err(unsupported("looking up columns on this adapter")),
            adapter if adapter.lists_columns_by_macro() => self.columns_by_macro(relation, keep),
            _ => {
                let found = self.ask(columns_question(&relation)?, keep)?;
                self.partly_known_columns(found, &unsupported("this much of a column's type"))
            }
        }
    }

    /// The adapter's own macro knows how its version spells types.
    fn columns_by_macro(self: &Arc<Self>, relation: Relation, keep: CacheFor) -> Res {
        lock(&self.state).lookup = Some(keep);
        let columns = self.call_macro("get_columns_in_relation", Args::of([object(relation)]));
        lock(&self.state).lookup = None;
        match columns {
            Err(Fault { cause: FaultCause::Warehouse(_), message, .. })
                if self.setup().adapter != AdapterKind::Postgres
                    && message.to_lowercase().contains("does not exist") =>
            {
                Ok(list::<Value>([]))
            }
            columns => columns,
        }
    }

    pub(super) fn missing_columns(self: &Arc<Self>, args: Args) -> Res {
        let [from, to] = args.exactly(["from_relation", "to_relation"])?;
        let name = |column: &Value| to_str(&ops::attr(column, "name")?);
        let present = collect(&self.columns_of(&to)?)?.iter().map(name).collect::<Res<Vec<_>>>()?;
        let columns = collect(&self.columns_of(&from)?)?;
        Ok(list(
            columns
                .into_iter()
                .filter(|column| name(column).is_ok_and(|name| !present.contains(&name))),
        ))
    }

    pub(super) fn list_relations(self: &Arc<Self>, args: Args) -> Res {
        let schema = Args::of(args.exactly(["schema_relation"])?);
        let relation = |row: &Value| {
            let names = collect(row)?
                .iter()
                .map(|name| Ok(Some(as_str(name)?.to_owned())))
                .collect::<Res<Vec<_>>>()?;
            let [database, name, schema, kind] =
                names.try_into().map_err(|_| unsupported("this listing of relations"))?;
            Ok(object(Relation {
                kind,
                quoted: [true; 3],
                ..Relation::new(self.setup(), [database, schema, name])
            }))
        };
        let rows = collect(&self.call_macro(LISTING, schema)?)?;
        Ok(list(rows.iter().map(relation).collect::<Res<Vec<_>>>()?))
    }

    pub(super) fn has_schema(self: &Arc<Self>, args: Args) -> Res {
        let [database, schema] = args.exactly(["database", "schema"])?;
        let relation = object(Relation::new(
            self.setup(),
            [Some(as_str(&database)?.into()), Some(as_str(&schema)?.into()), None],
        ));
        let information_schema =
            ops::call_method(&relation, "information_schema", Args::default())?;
        let table =
            self.call_macro("check_schema_exists", Args::of([information_schema, schema]))?;
        ops::compare(">", &ops::item(&ops::item(&table, &0.into())?, &0.into())?, &0.into())
            .map(Value::from)
    }
}
