//! One live table: what stands beside it in its schema, its history, and names for tables of our own.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use super::event::{OldTable, RunKind};
use super::state::{History, Phase, Run};
use super::store;
use crate::backfill::error::RunResult;
use crate::backfill::session::Session;
use crate::error::{Error, Result};
use crate::project::Project;
use crate::sql::Relation;
use crate::warehouse::{Dialect, Exclusion, RelationKind};

/// Treasure Data's limit; the other engines say for themselves what they would cut.
const LONGEST_NAME: usize = 128;

/// The relations of one schema, by the keys of their names.
type Neighbours = Arc<HashMap<String, RelationKind>>;

/// A table's surroundings at one moment.
#[derive(Clone)]
pub struct Table {
    /// By its stored name.
    pub live: Relation,
    /// What reports call it.
    pub label: String,
    pub history: History,
    neighbours: Neighbours,
    dialect: &'static dyn Dialect,
}

/// An old table that is still there.
#[derive(Debug, Clone)]
pub struct KeptTable<'t> {
    pub run: &'t Run,
    /// Under the name that it has now.
    pub old: OldTable,
    pub age_seconds: i64,
}

/// Looks at many tables with two queries for each schema.
#[derive(Default)]
pub struct Schemas(BTreeMap<Relation, (Neighbours, BTreeMap<String, History>)>);

impl Schemas {
    fn read(
        &mut self,
        session: &mut Session,
        beside: &Relation,
    ) -> RunResult<&(Neighbours, BTreeMap<String, History>)> {
        let schema = beside.sibling("");
        if !self.0.contains_key(&schema) {
            let table = Table::unread(session, beside)?;
            let histories = if table.has_ledger() {
                store::read(session, beside, None)?
            } else {
                BTreeMap::new()
            };
            self.0.insert(schema.clone(), (table.neighbours, histories));
        }
        Ok(&self.0[&schema])
    }

    pub fn table(&mut self, session: &mut Session, relation: &Relation) -> RunResult<Table> {
        let dialect = session.env.dialect();
        let (neighbours, histories) = self.read(session, relation)?;
        let live = relation.sibling(dialect.stored_name(&relation.name));
        let history = histories.get(&dialect.name_key(&live.name)).cloned().unwrap_or_default();
        Ok(Table {
            label: session.env.label(&live),
            live,
            history,
            neighbours: neighbours.clone(),
            dialect,
        })
    }

    /// Every table that the ledger in the schema of `beside` has a run for.
    pub fn recorded(&mut self, session: &mut Session, beside: &Relation) -> RunResult<Vec<Table>> {
        let (_, histories) = self.read(session, beside)?;
        let recorded = histories.iter().filter(|(_, history)| !history.runs.is_empty());
        let names: Vec<String> = recorded.map(|(name, _)| name.clone()).collect();
        names.into_iter().map(|name| self.table(session, &beside.sibling(name))).collect()
    }
}

impl Table {
    pub fn look(session: &mut Session, relation: &Relation) -> RunResult<Self> {
        session.expect(|session| Table::rehearse_look(session, relation));
        let mut table = Table::unread(session, relation)?;
        if table.has_ledger() {
            table.read_history(session)?;
        }
        Ok(table)
    }

    fn rehearse_look(session: &mut Session, relation: &Relation) {
        let _ = Table::unread(session, relation).and_then(|mut table| table.read_history(session));
    }

    /// Reads again its history, and which relations the schema has. The ledger must be there.
    pub fn look_again(&mut self, session: &mut Session) -> RunResult<()> {
        let live = self.live.clone();
        session.batched(
            |session| Table::rehearse_look(session, &live),
            |session| self.read_history(session).and_then(|()| self.refresh(session)),
        )
    }

    /// Makes the ledger if it is not there, and refuses a role that could not write to it.
    pub fn provide_ledger(&self, session: &mut Session) -> RunResult<()> {
        match self.has_ledger() {
            false => store::create(session, &self.live, !self.neighbours.is_empty()),
            // The claim is the first write, and shows as much.
            true if session.engine.exclusion() == Exclusion::Lease => Ok(()),
            true => store::require_grant(session, &self.live),
        }
    }

    /// Its surroundings alone, with no history.
    pub fn unread(session: &mut Session, relation: &Relation) -> RunResult<Self> {
        let dialect = session.env.dialect();
        let live = relation.sibling(dialect.stored_name(&relation.name));
        let mut table = Table {
            label: session.env.label(&live),
            live,
            history: History::default(),
            neighbours: Arc::default(),
            dialect,
        };
        table.refresh(session)?;
        Ok(table)
    }

    /// What reports call the table `name` beside it.
    pub fn label_of(&self, name: &str) -> String {
        format!("{}{name}", self.label.strip_suffix(&self.live.name).unwrap_or_default())
    }

    pub fn read_history(&mut self, session: &mut Session) -> RunResult<()> {
        let key = self.dialect.name_key(&self.live.name);
        self.history =
            store::read(session, &self.live, Some(&key))?.remove(&key).unwrap_or_default();
        Ok(())
    }

    /// Reads again which relations the schema has.
    pub fn refresh(&mut self, session: &mut Session) -> RunResult<()> {
        let found = self.dialect.relations(session, &self.live)?.into_iter();
        self.neighbours =
            Arc::new(found.map(|(name, kind)| (self.dialect.name_key(&name), kind)).collect());
        Ok(())
    }

    /// Takes over what `other`, a table of the same schema, has just read.
    pub fn refresh_from(&mut self, other: &Table) {
        self.neighbours = other.neighbours.clone();
    }

    pub fn kind(&self, name: &str) -> Option<RelationKind> {
        self.neighbours.get(&self.dialect.name_key(name)).copied()
    }

    pub fn has(&self, name: &str) -> bool {
        self.kind(name).is_some()
    }

    pub fn has_ledger(&self) -> bool {
        self.has(&store::relation(self.dialect, &self.live).name)
    }

    pub fn exists(&self) -> bool {
        self.has(&self.live.name)
    }

    pub fn require_no_view(&self) -> Result<()> {
        match self.kind(&self.live.name) {
            None | Some(RelationKind::Table) => Ok(()),
            Some(_) => Err(Error::refused(format!("{} is a view, not a table", self.live))
                .hint("drop the view, then run this again")),
        }
    }

    /// `<table><suffix>`, then `<table><suffix>_2` and so on, leaving out those that the project builds.
    pub fn names<'a>(
        &'a self,
        project: &'a Project,
        suffix: &'a str,
    ) -> impl Iterator<Item = String> {
        let dialect = self.dialect;
        let is_the_projects = move |name: &String| {
            let mut nodes =
                project.manifest.nodes.values().chain(project.manifest.sources.values());
            nodes.any(|node| {
                node.alias.eq_ignore_ascii_case(name)
                    && node.schema.eq_ignore_ascii_case(&self.live.schema)
            })
        };
        let fits = move |name: &str| {
            name.len() <= LONGEST_NAME && dialect.stored_name(name).len() == name.len()
        };
        let suffixes = (1..)
            .map(move |nth| if nth == 1 { suffix.to_owned() } else { format!("{suffix}_{nth}") });
        suffixes
            .map(move |suffix| with_suffix(&self.live.name, &dialect.stored_name(&suffix), fits))
            .filter(move |name| !is_the_projects(name))
    }

    pub fn free_name(&self, project: &Project, suffix: &str) -> String {
        self.names(project, suffix).find(|name| !self.has(name)).unwrap_or_default()
    }

    /// Whether a plan that was made for `earlier` still fits this table.
    pub fn unchanged_since(&self, earlier: &Table) -> bool {
        let ledger = self.dialect.name_key(&store::relation(self.dialect, &self.live).name);
        let is_within = |table: &Table, other: &Table| {
            let mut names = table.neighbours.keys();
            names.all(|name| *name == ledger || other.neighbours.contains_key(name))
        };
        self.history.runs == earlier.history.runs
            && is_within(self, earlier)
            && is_within(earlier, self)
    }

    /// As it will be once these tables are dropped.
    pub fn without(&self, names: &[String]) -> Self {
        let mut table = self.clone();
        for name in names {
            Arc::make_mut(&mut table.neighbours).remove(&self.dialect.name_key(name));
        }
        table
    }

    /// The tables that `run` made to work in, and that are still there.
    pub fn made_by(&self, run: &Run) -> Vec<String> {
        let names = match run.spec.kind {
            _ if run.phase == Phase::Swapped => vec![],
            RunKind::Rebuild | RunKind::InPlace | RunKind::Edit => {
                vec![&run.spec.shadow, &run.spec.stage]
            }
            RunKind::Rollback | RunKind::SetAside => vec![],
        };
        let names: BTreeSet<&String> = names.into_iter().filter(|name| self.has(name)).collect();
        names.into_iter().cloned().collect()
    }

    /// Whether `run` has touched the live table, so that the only way on is to finish or undo that.
    pub fn has_begun_swap(&self, run: &Run) -> bool {
        let old_is_there = run.old.as_ref().is_some_and(|old| self.has(&old.name));
        let has_moved = old_is_there || !self.has(&run.spec.shadow);
        run.phase == Phase::Swapped
            || (run.phase == Phase::Swapping && (has_moved || run.is_committed))
    }

    /// The old tables that published runs have kept, newest first.
    pub fn kept_tables(&self) -> Vec<KeptTable<'_>> {
        let mut kept: Vec<KeptTable> = Vec::new();
        let unfinished = self.history.unfinished().filter(|run| !run.is_published());
        let in_use = unfinished.and_then(|run| run.old.as_ref()).map(|old| &old.name);
        for run in self.history.runs.iter().rev().filter(|run| run.is_published()) {
            let Some(old) = &run.old else { continue };
            // A name belongs to the last run that gave it.
            let is_its_own = |name: &&String| {
                self.has(name)
                    && in_use != Some(*name)
                    && kept.iter().all(|newer| newer.old.name != **name)
            };
            if let Some(name) = [&old.name].into_iter().chain(&run.old_moved_from).find(is_its_own)
            {
                let age_seconds = self.history.ages.get(&run.number).copied().unwrap_or(0);
                kept.push(KeptTable {
                    run,
                    old: OldTable { name: name.clone(), ..old.clone() },
                    age_seconds,
                });
            }
        }
        kept
    }
}

/// A name too long for the engine loses its end to a hash, since a name cut blindly may be the live table's own.
fn with_suffix(name: &str, suffix: &str, fits: impl Fn(&str) -> bool) -> String {
    let hash = crate::hash::of(name);
    let shortened =
        name.char_indices().rev().map(|(at, _)| format!("{}_{}{suffix}", &name[..at], &hash[..8]));
    let mut candidates = [format!("{name}{suffix}")].into_iter().chain(shortened);
    candidates
        .find(|candidate| fits(candidate))
        .unwrap_or_else(|| format!("t{}{suffix}", &hash[..8]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_names_fit_and_stay_apart() {
        let name = |table: String| with_suffix(&table, "_refresh", |name| name.len() <= 63);
        assert_eq!(name("orders".into()), "orders_refresh");
        let names = ["a".repeat(63), "a".repeat(62) + "b", "日".repeat(21), "日".repeat(20) + "本"]
            .map(name);
        assert!(
            names.iter().all(|name| name.len() <= 63 && name.ends_with("_refresh")),
            "{names:?}"
        );
        assert_eq!(names.iter().collect::<std::collections::BTreeSet<_>>().len(), 4);
    }
}
