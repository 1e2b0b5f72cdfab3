//! What hangs on a table or a view besides its rows, and the statements that pass it on.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value as Json;

use super::Databricks;
use super::catalog::{definition, records};
use super::properties::{Pairs, assignments, listed, pairs, properties_clause};
use crate::sql::Relation;
use crate::warehouse::api::{items, names, text};
use crate::warehouse::statements::{comment, execute_each};
use crate::warehouse::{Connection, Spelling, SqlResult, TableConfig};

const CHECK: &str = "delta.constraints.";
/// The starts of the properties that Delta keeps for itself, and that hold for one table alone.
const OWN_PROPERTIES: [&str; 8] = [
    CHECK,
    "delta.columnMapping.maxColumnId",
    "delta.rowTracking.",
    "delta.inCommitTimestampEnablement",
    "delta.minReaderVersion",
    "delta.minWriterVersion",
    "clusteringColumns",
    "clusterByAuto",
];

/// Columns' names are in lower case, and None stands for the relation itself.
#[derive(Default)]
pub struct TableMetadata {
    pub is_view: bool,
    /// Each name as it is stored, and its type, in order.
    pub columns: Vec<(String, Json)>,
    pub partitioning: Vec<String>,
    pub bytes: Option<u64>,
    pub properties: Pairs,
    clustering: Vec<String>,
    clusters_by_itself: bool,
    comments: BTreeMap<Option<String>, String>,
    tags: BTreeMap<Option<String>, Pairs>,
    not_null: BTreeSet<String>,
    /// By name.
    checks: Pairs,
}

impl TableMetadata {
    pub fn of(connection: &mut dyn Connection, relation: &Relation) -> SqlResult<Self> {
        let defined = definition(connection, relation)?;
        let mut found = TableMetadata { is_view: defined["type"] == "VIEW", ..Self::default() };
        found.comments.insert(None, text(&defined["comment"]).into());
        for column in items(&defined["columns"]) {
            let name = text(&column["name"]);
            found.columns.push((name.into(), column["type"].clone()));
            found.comments.insert(Some(name.to_lowercase()), text(&column["comment"]).into());
            found.not_null.extend((column["nullable"] == false).then(|| name.to_lowercase()));
        }
        found.comments.retain(|_, comment| !comment.is_empty());
        found.read_tags(connection, relation)?;
        if !found.is_view {
            found.read_detail(connection, relation)?;
        }
        Ok(found)
    }

    fn read_tags(&mut self, connection: &mut dyn Connection, relation: &Relation) -> SqlResult<()> {
        let [on_table, on_columns] = ["table_tags", "column_tags"]
            .map(|view| Databricks.listing(view, relation, Some(&relation.name)));
        let query = format!(
            "select '' as place, tag_name, tag_value from {on_table} \
             union all select lower(column_name), tag_name, tag_value from {on_columns}"
        );
        for tag in records(connection, &query)? {
            let [column, name, value] =
                ["place", "tag_name", "tag_value"].map(|key| text(&tag[key]).to_owned());
            self.tags
                .entry(Some(column).filter(|it| !it.is_empty()))
                .or_default()
                .insert(name, value);
        }
        Ok(())
    }

    pub fn read_detail(
        &mut self,
        connection: &mut dyn Connection,
        table: &Relation,
    ) -> SqlResult<()> {
        let describe = format!("describe detail {}", Databricks.relation_sql(table));
        let detail = records(connection, &describe)?.pop().unwrap_or_default();
        let value =
            |key: &str| serde_json::from_str::<Json>(text(&detail[key])).unwrap_or_default();
        let list = |key: &str| names(&value(key)).into_iter().map(str::to_lowercase).collect();
        (self.partitioning, self.clustering) =
            (list("partitionColumns"), list("clusteringColumns"));
        self.clusters_by_itself = value("clusterByAuto") == true;
        self.bytes = value("sizeInBytes").as_u64();
        for (key, value) in pairs(&value("properties")) {
            if let Some(name) = key.strip_prefix(CHECK) {
                self.checks.insert(name.into(), value);
            } else if !OWN_PROPERTIES.iter().any(|own| key.starts_with(own)) {
                self.properties.insert(key, value);
            }
        }
        Ok(())
    }

    /// What a model's config asks for, and `create table` does not take.
    pub fn configured(config: &TableConfig) -> Self {
        let on_columns = config.column_comments.iter();
        let on_columns = on_columns.map(|(name, text)| (Some(name.to_lowercase()), text.clone()));
        let constraints = config.contract.iter().flat_map(|contract| contract.all_constraints());
        let checks = constraints.filter_map(|it| it.strip_prefix("check (")?.strip_suffix(')'));
        let named =
            |check: &str| (format!("check_{}", &crate::hash::of(check)[..12]), check.into());
        TableMetadata {
            comments: on_columns.chain(config.table_comment.clone().map(|it| (None, it))).collect(),
            tags: [(None, pairs(config.setting("databricks_tags")))].into(),
            checks: checks.map(named).collect(),
            ..Self::default()
        }
    }

    /// Whether a table must be made again to become like `other`, and cannot just be given its rows.
    pub fn needs_replacing_by(&self, other: &TableMetadata) -> bool {
        self.columns != other.columns
            || (other.has_layout() && self.partitioning != other.partitioning)
    }

    fn has_layout(&self) -> bool {
        !self.partitioning.is_empty() || self.clustering_sql().is_some()
    }

    fn clustering_sql(&self) -> Option<String> {
        match self.clusters_by_itself {
            true => Some("cluster by auto".into()),
            false => (!self.clustering.is_empty())
                .then(|| format!("cluster by {}", listed(&self.clustering))),
        }
    }

    /// What follows `using delta` in a statement that makes a table like this one.
    pub fn clauses(&self) -> String {
        let layout = match self.partitioning.is_empty() {
            true => self.clustering_sql(),
            false => Some(format!("partitioned by {}", listed(&self.partitioning))),
        };
        let comment =
            self.comments.get(&None).map(|it| format!("comment {}", Databricks.literal(it)));
        let clauses: String = layout.iter().chain(&comment).map(|it| format!(" {it}")).collect();
        clauses + &properties_clause(&self.properties)
    }

    fn has(&self, column: &str) -> bool {
        self.columns.iter().any(|(name, _)| name.to_lowercase() == column)
    }

    /// Gives `heir`, which is to replace this table, all that its config does not set otherwise.
    /// Returns a remark for each thing that it cannot have.
    pub fn bequeath(
        mut self,
        connection: &mut dyn Connection,
        heir: &Relation,
        config: &TableConfig,
    ) -> SqlResult<Vec<String>> {
        let (has, mut remarks) = (TableMetadata::of(connection, heir)?, Vec::new());
        let configured = pairs(config.setting("tblproperties"));
        self.properties.retain(|key, value| {
            !configured.contains_key(key) && has.properties.get(key) != Some(value)
        });
        if !self.properties.is_empty() {
            let clause = properties_clause(&self.properties);
            connection
                .execute(&format!("alter table {} set{clause}", Databricks.relation_sql(heir)))?;
        }
        let can_cluster =
            self.clustering.iter().all(|key| has.has(key.split('.').next().unwrap_or(key)));
        if self.has_layout() && !has.has_layout() && !(self.partitioning.is_empty() && can_cluster)
        {
            remarks.push(format!(
                "{heir} is not partitioned or clustered as the live table is; set that in the model's config"
            ));
        }
        if has.has_layout() || !can_cluster {
            (self.clustering, self.clusters_by_itself) = Default::default();
        }
        let gone =
            self.columns.iter().map(|(name, _)| name.to_lowercase()).filter(|it| !has.has(it));
        let gone: Vec<_> = gone.collect();
        self.checks.retain(|name, check| {
            let check = Databricks.respelled(check.clone());
            let mut words = crate::sql::scan::code(&check).filter_map(|token| token.name());
            let lost = words.find(|word| gone.contains(&word.to_lowercase()));
            let remark =
                |column| format!("the constraint {name} is left out, as {heir} has no `{column}`");
            remarks.extend(lost.as_ref().map(remark));
            lost.is_none()
        });
        let TableMetadata { comments, tags, .. } = TableMetadata::configured(config);
        self.comments.extend(comments);
        tags.into_iter().for_each(|(place, tags)| self.tags.entry(place).or_default().extend(tags));
        execute_each(connection, self.statements_for(&has, heir))?;
        Ok(remarks)
    }

    /// Gives `relation` these comments, tags, constraints and clustering, and takes none away.
    pub fn put_on(&self, connection: &mut dyn Connection, relation: &Relation) -> SqlResult<()> {
        let is_bare = self.comments.is_empty()
            && self.tags.values().all(Pairs::is_empty)
            && self.not_null.is_empty()
            && self.checks.is_empty()
            && self.clustering_sql().is_none();
        if is_bare {
            return Ok(());
        }
        let has = TableMetadata::of(connection, relation)?;
        execute_each(connection, self.statements_for(&has, relation))
    }

    fn statements_for(&self, has: &TableMetadata, relation: &Relation) -> Vec<String> {
        let name = Databricks.relation_sql(relation);
        let kind = if has.is_view { "view" } else { "table" };
        let is_there = |place: &Option<String>| place.as_ref().is_none_or(|column| has.has(column));
        let alter_column =
            |column: &str| format!("alter table {name} alter column {}", Databricks.quote(column));
        let mut statements = Vec::new();
        for (place, text) in self.comments.iter().filter(|(place, _)| is_there(place)) {
            if has.comments.get(place) != Some(text) {
                statements.push(comment(&Databricks, kind, relation, place.as_deref(), text));
            }
        }
        for (place, tags) in self.tags.iter().filter(|(place, _)| is_there(place)) {
            let mut lacking = tags.clone();
            lacking
                .retain(|tag, value| has.tags.get(place).and_then(|it| it.get(tag)) != Some(value));
            let alter = place.as_deref().map_or(format!("alter {kind} {name}"), alter_column);
            statements.extend(
                (!lacking.is_empty())
                    .then(|| format!("{alter} set tags {}", assignments(&lacking))),
            );
        }
        if has.is_view {
            return statements;
        }
        let nullable = self.not_null.difference(&has.not_null).filter(|column| has.has(column));
        statements.extend(nullable.map(|column| format!("{} set not null", alter_column(column))));
        for (constraint, check) in &self.checks {
            if !has.checks.contains_key(constraint)
                && !has.checks.values().any(|own| is_same(own, check))
            {
                let constraint = Databricks.quote(constraint);
                statements.push(format!(
                    "alter table {name} add constraint {constraint} check ({check})"
                ));
            }
        }
        let clustering =
            self.clustering_sql().filter(|it| has.clustering_sql().as_ref() != Some(it));
        statements.extend(clustering.map(|clause| format!("alter table {name} {clause}")));
        statements
    }
}

/// Gives `live` the grants that `incoming` has from its config, and takes none away.
pub fn pass_grants_on(
    connection: &mut dyn Connection,
    incoming: &Relation,
    live: &Relation,
) -> SqlResult<()> {
    let wanted = grants_on(connection, incoming)?;
    if wanted.is_empty() {
        return Ok(());
    }
    let had = grants_on(connection, live)?;
    let lacking =
        wanted.difference(&had).map(|[privilege, grantee]| grant(privilege, live, grantee));
    execute_each(connection, lacking)
}

/// Each privilege and its grantee, but for those of the schema and the catalog.
fn grants_on(
    connection: &mut dyn Connection,
    table: &Relation,
) -> SqlResult<BTreeSet<[String; 2]>> {
    let shown =
        connection.query(&format!("show grants on table {}", Databricks.relation_sql(table)))?;
    let own = shown.texts().filter_map(|row| match &row[..] {
        [grantee, privilege, kind, ..] if kind == "TABLE" => {
            Some([privilege.clone(), grantee.clone()])
        }
        _ => None,
    });
    Ok(own.collect())
}

pub fn grant(privilege: &str, table: &Relation, grantee: &str) -> String {
    let grantee = Databricks.quote(grantee.trim_matches('`'));
    format!("grant {privilege} on table {} to {grantee}", Databricks.relation_sql(table))
}

/// Delta stores a check with spaces of its own.
fn is_same(check: &str, other: &str) -> bool {
    check.split_whitespace().collect::<String>() == other.split_whitespace().collect::<String>()
}
