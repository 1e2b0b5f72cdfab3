//! The state folder: dbt's `manifest.json`, and beside it what a manifest cannot hold.

use std::io::Write;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::commit::Commit;
use super::inputs::RenderInputs;
use super::plan::{ModelChange, Remembered};
use crate::error::{Error, Result};
use crate::hash::{self, Hasher};
use crate::project::{Manifest, Project, ProjectFile, Yaml, read_text};

const VERSION: u32 = 1;
const MANIFEST: &str = "manifest.json";
const NOTES: &str = "backstitch.json";
/// The notes, from just before the manifest is replaced until just after.
const NEXT_NOTES: &str = "backstitch.next.json";

#[derive(Debug, Serialize, Deserialize)]
pub struct Notes {
    version: u32,
    /// The checksum of the manifest that these belong to. Plain dbt may have replaced it since.
    manifest: String,
    pub inputs: RenderInputs,
    /// Changes that are in the manifest but not yet in the warehouse.
    pub pending: Vec<ModelChange>,
    #[serde(flatten)]
    pub remembered: Remembered,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    commit: Option<Commit>,
    #[serde(default)]
    saved: Option<Timestamp>,
}

pub struct State {
    pub dir: PathBuf,
    pub checksum: String,
    pub has_manifest: bool,
    pub notes: Option<Notes>,
}

impl State {
    pub fn open(dir: &Path) -> Result<Self> {
        if !dir.is_dir() {
            return Err(Error::failed(format!("the state {} is not a folder", dir.display()))
                .hint("name the folder that holds manifest.json, or make an empty one to start"));
        }
        let path = dir.join(MANIFEST);
        let manifest = path.exists().then(|| fs_err::read(path)).transpose()?.map(hash::of);
        let mut checksum = Hasher::default();
        checksum.add(manifest.as_deref().unwrap_or_default());
        let mut found = None;
        for path in [NEXT_NOTES, NOTES].map(|name| dir.join(name)).iter().filter(|p| p.exists()) {
            let text = read_text(path)?;
            let notes: Notes = parse_versioned(path, &text, VERSION, "a Backstitch state")?;
            if found.is_none() && Some(&notes.manifest) == manifest.as_ref() {
                checksum.add(text);
                found = Some(notes);
            }
        }
        let has_manifest = manifest.is_some();
        Ok(State { dir: dir.into(), checksum: checksum.finish(), has_manifest, notes: found })
    }

    /// The project as it was. Without notes, its vars are taken to be today's.
    pub fn project(&self, now: &Project) -> Result<Project> {
        let saved = self.notes.as_ref().map(|notes| &notes.inputs);
        let as_it_was = |file: &ProjectFile| -> Result<ProjectFile> {
            let mut file = file.clone();
            let vars = saved.and_then(|inputs| inputs.project_vars.get(&file.name));
            if let (Some(vars), Yaml::Map(keys)) = (vars, &mut file.yaml) {
                keys.insert("vars".into(), Yaml::parse(NOTES, vars)?);
            }
            Ok(file)
        };
        let cli_vars = saved.map(|inputs| Yaml::parse(NOTES, &inputs.cli_vars)).transpose()?;
        Ok(Project {
            file: as_it_was(&now.file)?,
            packages: now.packages.iter().map(as_it_was).collect::<Result<_>>()?,
            cli_vars: cli_vars.as_ref().and_then(Yaml::as_map).unwrap_or(&now.cli_vars).clone(),
            manifest: self.manifest(now)?.into(),
            fingerprint: self.checksum.clone(),
            target: now.target.clone(),
            dbt: now.dbt.clone(),
            resident: now.resident.clone(),
            cwd: now.cwd.clone(),
            env: now.env.clone(),
            log: now.log.clone(),
        })
    }

    fn manifest(&self, now: &Project) -> Result<Manifest> {
        if !self.has_manifest {
            return Ok(Manifest::default());
        }
        let path = self.dir.join(MANIFEST);
        let manifest = Manifest::load(&path)?;
        let (was, is) = (&manifest.metadata, &now.manifest.metadata);
        let is_ours = |node: &crate::project::Node| node.package_name == now.file.name;
        let problem = match (&was.project_name, &was.adapter_type) {
            _ if manifest.version().is_none() => "is not a dbt manifest".into(),
            (Some(name), _) if *name != now.file.name && !manifest.models().any(is_ours) => {
                format!("belongs to the project `{name}`")
            }
            (_, Some(adapter)) if was.adapter_type != is.adapter_type => {
                format!("was made for {adapter}, not {}", now.target.adapter)
            }
            _ => return Ok(manifest),
        };
        Err(Error::failed(format!("{} {problem}", path.display()))
            .hint("pass --state with this project's folder, and --target with its target"))
    }

    /// When the state's code was last known to be the deployed one. `before` is its project.
    pub fn time(&self, before: &Project) -> Timestamp {
        let saved = self.notes.as_ref().and_then(|notes| notes.saved);
        saved
            .or(before.manifest.metadata.generated_at.parse().ok())
            .unwrap_or(Timestamp::UNIX_EPOCH)
    }

    fn commit(&self) -> Option<&Commit> {
        self.notes.as_ref()?.commit.as_ref()
    }

    /// Against a newer state, the models that were added since would look removed.
    pub fn refuse_older_code(&self, project: &Project) -> Result<()> {
        match self.commit().filter(|commit| commit.is_ahead_of(&project.file.root)) {
            None => Ok(()),
            Some(commit) => Err(Error::refused(format!(
                "the state is from the commit {}, which is newer than this code",
                commit.short()
            ))
            .hint("bring this checkout up to date; to undo a change, revert it in a new commit")),
        }
    }

    /// Replaces the state. Whenever it dies, the folder holds the old state or the new.
    pub fn save(
        &self,
        project: &Project,
        manifest: &[u8],
        pending: Vec<ModelChange>,
        remembered: Remembered,
    ) -> Result<()> {
        let notes = Notes {
            version: VERSION,
            manifest: hash::of(manifest),
            inputs: RenderInputs::of(project),
            pending,
            remembered,
            saved: Some(Timestamp::now()),
            commit: Commit::head(&project.file.root, self.commit()).or(self.commit().cloned()),
        };
        let notes = serde_json::to_string_pretty(&notes).map_err(std::io::Error::from)?;
        replace(&self.dir.join(NEXT_NOTES), notes.as_bytes())?;
        replace(&self.dir.join(MANIFEST), manifest)?;
        Ok(fs_err::rename(self.dir.join(NEXT_NOTES), self.dir.join(NOTES))?)
    }
}

fn replace(path: &Path, content: &[u8]) -> Result<()> {
    let draft = path.with_extension("tmp");
    let mut file = fs_err::File::create(&draft)?;
    file.write_all(content)?;
    file.sync_all()?;
    Ok(fs_err::rename(draft, path)?)
}

/// Reads one of our JSON files, looking at its version before its shape.
pub fn parse_versioned<T: serde::de::DeserializeOwned>(
    path: &Path,
    text: &str,
    supported: u32,
    what: &str,
) -> Result<T> {
    #[derive(Deserialize)]
    struct Head {
        version: u32,
    }
    let broken = |cause: serde_json::Error| {
        Error::failed(format!("{} is not {what}", path.display()))
            .note(cause.to_string())
            .hint("put back the file as Backstitch wrote it, or remove it and plan again")
    };
    let Head { version } = serde_json::from_str(text).map_err(broken)?;
    if version != supported {
        return Err(Error::failed(format!(
            "{} has version {version}, and this Backstitch reads version {supported}",
            path.display()
        ))
        .hint("use the release of Backstitch that wrote it"));
    }
    serde_json::from_str(text).map_err(broken)
}
