//! Columns from dbt's `catalog.json`. Those that models look up are kept beside the snapshots, as
//! other machines have no catalog.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::hash;
use crate::project::{Node, Project};
use crate::review::plan::own_code;
use crate::review::snapshot::file;
use crate::sync::lock;
use crate::warehouse::dialect::of_adapter;

#[derive(Clone)]
pub(super) struct KnownColumn {
    pub name: String,
    /// As the catalog or a contract spells it.
    pub data_type: Option<String>,
}

const FILE_NAME: &str = "columns.json";

#[derive(Default, Deserialize)]
#[serde(default)]
struct Generated {
    metadata: Metadata,
    nodes: BTreeMap<String, CatalogTable>,
    sources: BTreeMap<String, CatalogTable>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    generated_at: String,
    schema: String,
    name: String,
}

#[derive(Deserialize)]
struct CatalogTable {
    metadata: Metadata,
    columns: BTreeMap<String, TableColumn>,
}

#[derive(Deserialize)]
struct TableColumn {
    index: i64,
    name: String,
    r#type: String,
}

#[derive(Deserialize)]
struct Stored {
    backstitch: u64,
    tables: Vec<(String, CachedColumns)>,
}

#[derive(Clone, Serialize, Deserialize)]
struct CachedColumns {
    /// When the catalog was made. A colleague's older one must not undo this.
    generated_at: String,
    /// A checksum of the node's code, which the columns hold for.
    code: String,
    columns: Vec<(String, String)>,
}

pub struct ColumnCatalog {
    generated: Generated,
    written: Option<SystemTime>,
    path: PathBuf,
    /// Both by unique id.
    kept: BTreeMap<String, CachedColumns>,
    used: Mutex<BTreeMap<String, CachedColumns>>,
}

impl ColumnCatalog {
    /// `folder` holds the target's snapshots.
    pub fn load(project: &Project, folder: &Path) -> Result<Self> {
        let source = project.work_dir().with_file_name("catalog.json");
        let generated = file::read(&source)?.and_then(|text| {
            let ignored =
                |cause: &_| project.log.warn(&format!("catalog.json is ignored: {cause}"));
            serde_json::from_str(&text).inspect_err(ignored).ok()
        });
        let path = folder.join(FILE_NAME);
        let mut kept = BTreeMap::new();
        if let Some(text) = file::read(&path)? {
            let stored: Stored = serde_json::from_str(&text).map_err(|cause| {
                Error::failed(format!("{} is not a list of columns", path.display()))
                    .note(cause.to_string())
                    .hint("move it away, then run `dbt docs generate` and `backstitch snapshot`")
            })?;
            file::check_format(FILE_NAME, stored.backstitch)?;
            kept.extend(stored.tables);
        }
        let (generated, written) = (generated.unwrap_or_default(), modified(&source));
        Ok(ColumnCatalog { generated, written, path, kept, used: Mutex::default() })
    }

    /// None if the columns are not listed, or their names are not those that are `expected`.
    pub(super) fn columns(
        &self,
        project: &Project,
        node: &Node,
        expected: Option<&[KnownColumn]>,
    ) -> Option<Vec<KnownColumn>> {
        let code = hash::of(own_code(node))[..12].to_owned();
        let kept = self.kept.get(&node.unique_id).filter(|kept| kept.code == code).cloned();
        let entry = match (kept, self.generated(project, node, code)) {
            (Some(kept), Some(new))
                if new.generated_at > kept.generated_at && new.columns != kept.columns =>
            {
                new
            }
            (kept, new) => kept.or(new)?,
        };
        let names = entry.columns.iter().map(|(name, _)| name);
        if expected.is_some_and(|expected| !names.eq(expected.iter().map(|column| &column.name))) {
            return None;
        }
        lock(&self.used).insert(node.unique_id.clone(), entry.clone());
        let column = |(name, data_type)| KnownColumn { name, data_type: Some(data_type) };
        Some(entry.columns.into_iter().map(column).collect())
    }

    /// Only if the catalog is of this very table, and the node has not been edited since.
    fn generated(&self, project: &Project, node: &Node, code: String) -> Option<CachedColumns> {
        let Generated { metadata, nodes, sources } = &self.generated;
        let table = nodes.get(&node.unique_id).or(sources.get(&node.unique_id))?;
        let is_it = table.metadata.schema.eq_ignore_ascii_case(&node.schema)
            && table.metadata.name.eq_ignore_ascii_case(&node.alias);
        let is_edited = node.resource_type != "source"
            && modified(&project.file.root.join(&node.original_file_path)) > self.written;
        // BigQuery's catalog lists the fields of a struct, and its look-up does not.
        let is_field = |column: &&TableColumn| {
            of_adapter(&project.target.adapter).catalog_lists_fields() && column.name.contains('.')
        };
        let mut columns: Vec<_> = table.columns.values().filter(|c| !is_field(c)).collect();
        columns.sort_by_key(|column| column.index);
        (is_it && !is_edited && !columns.is_empty()).then(|| CachedColumns {
            generated_at: metadata.generated_at.clone(),
            code,
            columns: columns.iter().map(|c| (c.name.clone(), c.r#type.clone())).collect(),
        })
    }

    /// `saw_all` says that every model was rendered, so that what was not used is not needed.
    pub fn save(&self, saw_all: bool) -> Result<()> {
        let mut tables = if saw_all { BTreeMap::new() } else { self.kept.clone() };
        tables.extend(lock(&self.used).clone());
        file::write_list(&self.path, "tables", tables.iter())
    }
}

fn modified(path: &Path) -> Option<SystemTime> {
    fs_err::metadata(path).ok()?.modified().ok()
}
