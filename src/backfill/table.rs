//! One live table: what stands beside it in its schema, its history, and names for tables of our own.

use super::history::History;
use super::ledger;
use super::session::Session;
use super::site::Outcome;
use crate::error::Error;
use crate::project::Project;
use crate::sql::Relation;
use crate::warehouse::{Dialect, RelationKind};

/// Treasure Data's limit; the other engines say for themselves what they would cut.
const LONGEST_NAME: usize = 128;

/// A table's surroundings at one moment.
#[derive(Clone)]
pub(super) struct Table {
    /// By its stored name.
    pub live: Relation,
    pub history: History,
    neighbours: Vec<(String, RelationKind)>,
    dialect: &'static dyn Dialect,
}

impl Table {
    pub fn look(session: &mut Session, relation: &Relation) -> Outcome<Self> {
        let dialect = session.site.dialect();
        let live = relation.sibling(dialect.stored_name(&relation.name));
        let mut table = Table {
            live,
            history: History::default(),
            neighbours: dialect.relations(session, relation)?,
            dialect,
        };
        if table.has(ledger::NAME) {
            table.read_history(session)?;
        }
        Ok(table)
    }

    /// Every table that the ledger in the schema of `beside` has a run for.
    pub fn all_recorded(session: &mut Session, beside: &Relation) -> Outcome<Vec<Self>> {
        let dialect = session.site.dialect();
        let schema = Table {
            live: beside.clone(),
            history: History::default(),
            neighbours: dialect.relations(session, beside)?,
            dialect,
        };
        let histories = if schema.has(ledger::NAME) {
            ledger::read(session, beside, None)?
        } else {
            Default::default()
        };
        let recorded = histories.into_iter().filter(|(_, history)| !history.runs.is_empty());
        Ok(recorded
            .map(|(name, history)| Table { live: beside.sibling(name), history, ..schema.clone() })
            .collect())
    }

    pub fn read_history(&mut self, session: &mut Session) -> Outcome<()> {
        self.history = ledger::read(session, &self.live, Some(&self.key()))?
            .remove(&self.key())
            .unwrap_or_default();
        Ok(())
    }

    /// The table's name in the ledger.
    pub fn key(&self) -> String {
        self.dialect.name_key(&self.live.name)
    }

    pub fn look_around(&mut self, session: &mut Session) -> Outcome<()> {
        self.neighbours = session.site.dialect().relations(session, &self.live)?;
        Ok(())
    }

    fn kind(&self, name: &str) -> Option<RelationKind> {
        let key = self.dialect.name_key(name);
        self.neighbours
            .iter()
            .find(|(found, _)| self.dialect.name_key(found) == key)
            .map(|(_, kind)| *kind)
    }

    pub fn has(&self, name: &str) -> bool {
        self.kind(name).is_some()
    }

    pub fn exists(&self) -> bool {
        self.has(&self.live.name)
    }

    pub fn require_no_view(&self) -> Outcome<()> {
        match self.kind(&self.live.name) {
            None | Some(RelationKind::Table) => Ok(()),
            Some(_) => Err(Error::refused(format!("{} is a view, not a table", self.live))
                .hint("drop the view, then run this again")
                .into()),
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
        let fits =
            move |name: &str| name.len() <= LONGEST_NAME && dialect.stored_name(name) == name;
        let suffixes = (1..)
            .map(move |nth| if nth == 1 { suffix.to_owned() } else { format!("{suffix}_{nth}") });
        suffixes
            .map(move |suffix| with_suffix(&self.live.name, &suffix, fits))
            .filter(move |name| !is_the_projects(name))
    }

    pub fn free_name(&self, project: &Project, suffix: &str) -> String {
        self.names(project, suffix).find(|name| !self.has(name)).unwrap_or_default()
    }

    /// Whether a plan that was made for this table still fits `now`.
    pub fn is_as(&self, now: &Table) -> bool {
        let ours = |table: &Table| {
            let names = table.neighbours.iter().map(|(name, _)| name.to_lowercase());
            names.filter(|name| name != ledger::NAME).collect::<std::collections::BTreeSet<_>>()
        };
        self.history.runs == now.history.runs && ours(self) == ours(now)
    }

    /// As it will be once these tables are dropped.
    pub fn without(&self, names: &[&str]) -> Self {
        let neighbours = self.neighbours.iter().filter(|(name, _)| !names.contains(&name.as_str()));
        Table { neighbours: neighbours.cloned().collect(), ..self.clone() }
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
    fn b10_long_names_fit_and_stay_apart() {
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
