//! From verdicts to the list of changes, and what each means for its relation.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;

use super::catalog::LiveCatalog;
use super::compare::NodeDifference;
use super::nodes::{self, RelationKey, buildable, relation_key};
use super::side::{Pair, ProjectVersion};
use super::stale::{self, KeptRows};
use super::trace::{OwnChange, Traces};
use super::{Action, ModelChange, Outstanding, Reason, Status};
use crate::analysis::Change as Impact;
use crate::project::{Node, Project};
use crate::review::stamp::{all_stamps, code_stamp};
use crate::sql::Relation;
use crate::sync::in_parallel;

pub struct PlanDraft<'a> {
    now: &'a ProjectVersion<'a>,
    catalog: &'a LiveCatalog,
    /// When the state was saved.
    since: Timestamp,
    in_use: HashMap<RelationKey, &'a Node>,
    changes: BTreeMap<String, ModelChange>,
    /// What each node's own code changes, by its id.
    own: HashMap<String, Outstanding>,
}

impl<'a> PlanDraft<'a> {
    pub fn new(now: &'a ProjectVersion<'a>, catalog: &'a LiveCatalog, since: Timestamp) -> Self {
        let in_use = nodes::relations_in_use(now.dialect(), &now.project.manifest);
        PlanDraft { now, catalog, since, in_use, changes: BTreeMap::new(), own: HashMap::new() }
    }

    fn add(&mut self, node: &Node, status: Status) -> &mut ModelChange {
        let relation = nodes::relation(node);
        let is_function = node.resource_type == "function";
        let exists = relation.as_ref().map(|relation| self.catalog.has(relation));
        let exists = exists.or(is_function.then_some(None));
        let action = match (status, exists) {
            (Status::Renamed | Status::Cosmetic | Status::Removed, _) | (_, None) => {
                Action::Nothing
            }
            (_, Some(Some(false))) | (Status::Added, Some(None)) => Action::Create,
            _ => Action::Replace,
        };
        let change = ModelChange {
            id: node.unique_id.clone(),
            name: node.label(),
            materialized: node.materialized().to_owned(),
            status,
            reasons: Vec::new(),
            action,
            relation,
            former: None,
            parents: node.depends_on.nodes.clone(),
            diff: None,
            backfill: None,
            outstanding: None,
            up_to_date: false,
            feeds_stale_history: false,
            needs_dbt: false,
            lacks_a_start: false,
            missing_columns: Vec::new(),
            only_later_runs_differ: false,
            holds_history: Some(nodes::holds_history(node)),
        };
        // A model that has lost its relation to another is in the plan twice.
        let key = format!("{}{}", node.unique_id, if status == Status::Removed { "-" } else { "" });
        self.changes.remove(&key);
        self.changes.entry(key).or_insert(change)
    }

    fn status(&self, id: &str) -> Option<Status> {
        self.changes.get(id).map(|change| change.status)
    }

    fn is_abandoned(&self, relation: &Relation) -> bool {
        !self.in_use.contains_key(&relation_key(self.now.dialect(), relation))
            && self.catalog.has(relation) != Some(false)
    }

    pub fn add_own_change(
        &mut self,
        old: Option<&Node>,
        new: &Node,
        verdict: Option<NodeDifference>,
    ) {
        let Some(old) = old else {
            let change = self.add(new, Status::Added);
            change.reasons.push(Reason::New);
            // A new model that is only a new home for old SQL leaves its children's rows alone.
            let impact =
                if change.action == Action::Replace { Impact::Rows } else { Impact::NOTHING };
            self.note_own(new, impact, true);
            return;
        };
        let is_renamed = old.unique_id != new.unique_id;
        let Some(verdict) = verdict.or(is_renamed.then(NodeDifference::default)) else { return };
        let status = match (verdict.is_real, is_renamed) {
            (true, _) => Status::Changed,
            (false, true) => Status::Renamed,
            (false, false) => Status::Cosmetic,
        };
        let former = nodes::relation(old).filter(|was| self.is_abandoned(was));
        let is_unknown = nodes::relation(new).is_some_and(|is| self.catalog.has(&is).is_none());
        if verdict.is_real {
            self.note_own(new, verdict.impact(), verdict.needs_build);
        }
        let change = self.add(new, status);
        if is_unknown && verdict.reasons.contains(&Reason::Moved) {
            change.action = Action::Create;
        }
        change.holds_history = Some(nodes::holds_history(old));
        change.only_later_runs_differ = verdict.only_later_runs_differ;
        change.former = former.filter(|_| old.resource_type != "snapshot");
        change.reasons.extend(is_renamed.then(|| Reason::RenamedFrom(old.label())));
        change.reasons.extend(verdict.reasons);
        change.diff = Some(verdict.diff).filter(|diff| !diff.is_empty());
    }

    fn note_own(&mut self, node: &Node, impact: Impact, needs_build: bool) {
        let own = Outstanding { needs_build, ..Outstanding::new(impact, self.since) };
        self.own.insert(node.unique_id.clone(), own);
    }

    pub fn add_affected(&mut self) {
        let manifest = &self.now.project.manifest;
        // A parent that gains an `event_time` is filtered in each batch from then on.
        let timed = Reason::Config("event_time".into());
        for child in manifest.models().filter(|child| child.is_microbatch()) {
            let mut parents = child.depends_on.nodes.iter().filter_map(|id| self.changes.get(id));
            if parents.any(|parent| parent.reasons.contains(&timed)) {
                self.note_own(child, Impact::Rows, false);
            }
        }
        for node in nodes::with_descendants(manifest, self.own.keys()) {
            if self.status(&node.unique_id).is_none_or(|status| status > Status::Affected) {
                self.add(node, Status::Affected);
            }
        }
    }

    /// dbt's files do not say which vars a run had.
    pub fn is_changed_by_vars(&self, node: &Node) -> bool {
        let mut reasons = self.changes.get(&node.unique_id).into_iter().flat_map(|it| &it.reasons);
        reasons.any(|reason| matches!(reason, Reason::Var(_) | Reason::EnvVar(_)))
    }

    /// The changes from which the rest follows: those of this plan, and those that `apply` left.
    pub fn starts(
        &self,
        earlier: &[ModelChange],
        pairs: &[Pair],
        before: &Project,
    ) -> HashMap<String, OwnChange> {
        let mut starts = HashMap::<String, OwnChange>::new();
        for (id, own) in &self.own {
            let is_unbuilt = self.changes.get(id).is_some_and(ModelChange::is_new);
            starts.insert(
                id.clone(),
                OwnChange { own: Some(own.clone()), is_unbuilt, ..OwnChange::default() },
            );
        }
        let stale =
            earlier.iter().filter(|was| was.outstanding.is_none() && was.backfill.is_some());
        let feeds_stale = self.now.project.manifest.ancestors(stale.map(|was| &*was.id));
        for (was, node) in successors(earlier, pairs) {
            let start = starts.entry(node.unique_id.clone()).or_default();
            // A table that was there before the model proves nothing, but one that has appeared does.
            if was.is_new()
                && was.relation.as_ref().and_then(|it| self.catalog.has(it)) == Some(true)
            {
                continue;
            }
            // An earlier release kept only whether history was stale.
            let of_earlier_release = || {
                let changes_rows = was.backfill.is_some() || feeds_stale.contains(&*was.id);
                let impact =
                    if changes_rows && !was.is_new() { Impact::Rows } else { Impact::NOTHING };
                let old = before.manifest.nodes.get(&was.id);
                let stamps = old.into_iter().flat_map(|old| all_stamps(before, old)).collect();
                Outstanding { impact, needs_build: true, since: Timestamp::UNIX_EPOCH, stamps }
            };
            start.earlier = Some(was.outstanding.clone().unwrap_or_else(of_earlier_release));
            start.is_unbuilt = was.is_new();
        }
        starts
    }

    /// An outdated table counts again when a change reaches it, or reaches history that is built from it.
    pub fn recall_outdated(
        &self,
        outdated: &[ModelChange],
        pairs: &[Pair],
        starts: &mut HashMap<String, OwnChange>,
    ) {
        let manifest = &self.now.project.manifest;
        let is_a_cause = |start: &OwnChange| !start.is_unbuilt && start.is_a_change();
        let causes = starts.iter().filter(|(_, start)| is_a_cause(start)).map(|(id, _)| id);
        let reached = nodes::with_descendants(manifest, causes);
        let with_history = reached.iter().filter(|node| nodes::holds_history(node));
        let mut recalled = manifest.ancestors(with_history.map(|node| &*node.unique_id));
        recalled.extend(reached.iter().map(|node| &*node.unique_id));
        for (was, node) in successors(outdated, pairs) {
            if recalled.contains(&*node.unique_id)
                || self.changes.get(&node.unique_id).is_some_and(ModelChange::builds)
            {
                starts
                    .entry(node.unique_id.clone())
                    .or_default()
                    .earlier
                    .clone_from(&was.outstanding);
            }
        }
    }

    /// Those of `outdated` that this plan does not list, and that are not known to have been built.
    pub fn still_outdated(
        &self,
        outdated: &[ModelChange],
        pairs: &[Pair],
        traces: &Traces,
    ) -> Vec<ModelChange> {
        let is_open = |(_, node): &(&ModelChange, &Node)| {
            !self.changes.get(&node.unique_id).is_some_and(ModelChange::builds)
                && traces.get(&*node.unique_id).is_none_or(|it| it.settled.left.is_some())
        };
        let open = successors(outdated, pairs).into_iter().filter(is_open);
        open.map(|(was, node)| ModelChange { id: node.unique_id.clone(), ..was.clone() }).collect()
    }

    /// What `apply` left stays in the plan until it is known to have been built.
    pub fn add_pending(&mut self, earlier: &[ModelChange], traces: &Traces, pairs: &[Pair]) {
        for (was, node) in successors(earlier, pairs) {
            let exists = was.relation.as_ref().and_then(|relation| self.catalog.has(relation));
            let former = was.former.clone().filter(|former| self.is_abandoned(former));
            if traces.get(&*node.unique_id).is_none_or(|traced| traced.settled.left.is_none()) {
                if let Some(former) = former {
                    self.add_drop(was, former);
                }
                continue;
            }
            if self.status(&node.unique_id) != Some(Status::Changed) {
                let change = self.add(node, Status::Pending);
                change.diff.clone_from(&was.diff);
                if exists.is_none() && change.relation.is_some() {
                    change.action = was.action;
                }
            }
            let Some(change) = self.changes.get_mut(&node.unique_id) else { continue };
            if former.is_some() {
                change.holds_history = was.holds_history;
            }
            change.former = former.or(change.former.take());
            let more: Vec<_> =
                was.reasons.iter().filter(|r| !change.reasons.contains(r)).cloned().collect();
            change.reasons.extend(more);
        }
    }

    /// Says of each node what is outstanding, and lists the stale tables and the tables that they are built from.
    pub fn add_stale(&mut self, nodes: &[&Node], traces: &Traces) {
        let project = self.now.project;
        let traced = nodes.iter().filter_map(|node| Some((*node, traces.get(&*node.unique_id)?)));
        let traced: Vec<_> = traced.collect();
        let kept = in_parallel(&traced, |(node, traced)| match traced.settled.left {
            Some(_) => stale::kept_rows(self.now, node),
            None => KeptRows::None,
        });
        let mut commands = HashMap::new();
        for ((node, traced), kept) in traced.iter().zip(&kept) {
            let is_new = self.changes.get(&node.unique_id).is_some_and(ModelChange::is_new);
            if *kept != KeptRows::None && !is_new && !traced.impact().is_nothing() {
                let words = stale::own_words(node, &traced.impact(), *kept);
                commands.insert(&*node.unique_id, stale::command(&words));
            }
        }
        let inputs = project.manifest.ancestors(commands.keys().copied());
        for ((node, traced), kept) in traced.into_iter().zip(kept) {
            let (id, left) = (&*node.unique_id, traced.settled.left.clone());
            let feeds_stale_history = inputs.contains(id) && left.is_some();
            let must_be_built = commands.contains_key(id)
                || (feeds_stale_history && !nodes::follows_its_parents(node.materialized()));
            if must_be_built && !self.changes.get(id).is_some_and(ModelChange::builds) {
                self.add(node, Status::Pending);
            }
            let Some(change) = self.changes.get_mut(id).filter(|it| it.builds()) else { continue };
            change.up_to_date = left.is_none() && change.action != Action::Create;
            change.outstanding = left.map(|mut left| {
                left.stamps.insert(code_stamp(project, node));
                left
            });
            change.backfill = commands.remove(id);
            change.feeds_stale_history = feeds_stale_history;
            let is_own = change.status != Status::Affected
                || !nodes::follows_its_parents(node.materialized());
            change.needs_dbt = match nodes::is_sql_table(node) {
                true => self.catalog.is_a_view(&node.relation()),
                false => is_own && node.materialized() != "view",
            };
            change.lacks_a_start = kept == KeptRows::FromUnknownStart;
            change.missing_columns = traced.missing_columns.iter().cloned().collect();
        }
    }

    /// The relation that a moved table left behind, once nothing waits for it.
    fn add_drop(&mut self, was: &ModelChange, former: Relation) {
        let change = ModelChange {
            status: Status::Removed,
            reasons: vec![Reason::Moved],
            action: Action::Drop,
            relation: Some(former),
            former: None,
            diff: None,
            backfill: None,
            outstanding: None,
            ..was.clone()
        };
        self.changes.insert(format!("{}--", was.id), change);
    }

    pub fn add_missing(&mut self) {
        for node in buildable(&self.now.project.manifest) {
            let is_missing =
                nodes::relation(node).and_then(|r| self.catalog.has(&r)) == Some(false);
            let is_listed = self.status(&node.unique_id).is_some_and(|is| is < Status::Missing);
            if is_missing && !is_listed {
                self.add(node, Status::Missing);
            }
        }
    }

    pub fn add_removed(&mut self, before: &Project, earlier: &[ModelChange]) {
        let manifest = &self.now.project.manifest;
        for node in buildable(&before.manifest) {
            let relation = nodes::relation(node);
            let user = relation
                .as_ref()
                .and_then(|r| self.in_use.get(&relation_key(self.now.dialect(), r)));
            let user = user.copied();
            let change = self.changes.get(&node.unique_id);
            let is_left_behind = relation.as_ref().is_some_and(|relation| {
                self.is_abandoned(relation)
                    && change.is_some_and(|change| change.former.as_ref() != Some(relation))
            });
            let lives_on = manifest.node_or_function(&node.unique_id).is_some() && !is_left_behind;
            if lives_on || user.is_some_and(|user| user.source_name.is_none()) {
                continue;
            }
            let is_abandoned = relation.is_some_and(|relation| self.is_abandoned(&relation));
            let change = self.add(node, Status::Removed);
            if let Some((source, table)) =
                user.and_then(|u| Some((u.source_name.as_ref()?, &u.name)))
            {
                change.reasons.push(Reason::KeptFor(format!("{source}.{table}")));
            } else if node.resource_type == "snapshot" {
                change.reasons.push(Reason::KeptHistory);
            } else if is_abandoned {
                change.action = Action::Drop;
            }
            let was = earlier.iter().find(|was| was.id == node.unique_id);
            if let Some((was, former)) = was.and_then(|was| Some((was, was.former.clone()?)))
                && self.is_abandoned(&former)
            {
                self.add_drop(was, former);
            }
        }
    }

    pub fn finish(self) -> Vec<ModelChange> {
        let mut changes: Vec<ModelChange> = self.changes.values().cloned().collect();
        for change in &mut changes {
            change.parents.sort();
            change.parents.dedup();
            change.parents.retain(|id| self.changes.contains_key(id));
            let is_config = |reason: &Reason| matches!(reason, Reason::Config(_));
            if change.status == Status::Cosmetic && change.reasons.iter().any(is_config) {
                change.status = Status::Changed;
            }
        }
        changes.sort_by(|a, b| (a.status, &a.name).cmp(&(b.status, &b.name)));
        changes
    }
}

/// Each of the changes that `apply` left, with the node that it is of today.
fn successors<'c, 'n>(
    earlier: &'c [ModelChange],
    pairs: &[Pair<'n>],
) -> Vec<(&'c ModelChange, &'n Node)> {
    let nodes: HashMap<_, _> =
        pairs.iter().filter_map(|(old, new)| Some((&(*old)?.unique_id, *new))).collect();
    earlier.iter().filter_map(|was| Some((was, *nodes.get(&was.id)?))).collect()
}
