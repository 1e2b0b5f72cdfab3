//! Runs `dbt parse`, but only when something that it reads has changed.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::inputs::ParseInputs;
use super::manifest::{Manifest, vendor_hint};
use super::resident::CallKind;
use super::{Project, Vars};
use crate::error::Result;

/// A config that reads the clock is parsed anew this often. Every zone's hours start at a multiple.
const SECONDS_OF_A_CLOCK_READING: i64 = 15 * 60;

/// What the stored manifest was made from.
#[derive(Default, PartialEq, Serialize, Deserialize)]
struct Stamp {
    models: String,
    surroundings: String,
    /// The variables that the parse read, if dbt said.
    env_names: Option<BTreeSet<String>>,
    env: String,
    /// The quarter of an hour in which it was parsed, if that matters.
    time: Option<i64>,
}

/// Gives the project its manifest and its fingerprint.
pub(super) fn load_manifest(project: &mut Project) -> Result<()> {
    let inputs = ParseInputs::of(project)?;
    let dir = project.work_dir();
    fs_err::create_dir_all(&dir)?;
    // Two commands at once must not read each other's manifest.
    let lock = fs_err::File::create(dir.join("parse.lock"))?;
    lock.file().lock()?;

    let time = jiff::Timestamp::now().as_second() / SECONDS_OF_A_CLOCK_READING;
    let stamp = |env_names: Option<BTreeSet<String>>, reads_clock: bool| Stamp {
        models: inputs.models.finish(),
        surroundings: inputs.surroundings.finish(),
        env: inputs.env(project, env_names.as_ref()),
        env_names,
        time: reads_clock.then_some(time),
    };
    let (path, stamp_path) = (dir.join("manifest.json"), dir.join("parse.stamp"));
    let text = fs_err::read_to_string(&stamp_path).unwrap_or_default();
    let stored: Stamp = serde_json::from_str(&text).unwrap_or_default();
    let wanted = stamp(stored.env_names.clone(), stored.time.is_some());
    if stored == wanted
        && let Ok(manifest) = Manifest::load(&path)
    {
        (project.manifest, project.fingerprint) = (manifest.into(), crate::hash::of(text));
        return Ok(());
    }
    fs_err::write(&stamp_path, "")?;
    project.log.info("Parsing the project with dbt");
    // dbt's partial parse is sound when models alone changed, but misses some changes to macros.
    let models_alone_changed = Stamp { models: wanted.models.clone(), ..stored } == wanted;
    let partial = if models_alone_changed { "--partial-parse" } else { "--no-partial-parse" };
    let arguments = ["parse", partial, "--write-json"];
    let parsed = project.call_dbt(&arguments, &Vars::new(), &dir, CallKind::Parse)?;
    let parsed = parsed.or_fail("dbt could not parse the project").map_err(|error| {
        let hint = vendor_hint(&error.to_string());
        error.hint(hint.unwrap_or("fix what dbt reports; `dbt parse` shows it again"))
    })?;
    let manifest = Manifest::load(&path)?;
    let stamp = stamp(parsed.env_names, inputs.reach_the_clock(project, &manifest));
    let text = serde_json::to_string(&stamp).map_err(std::io::Error::from)?;
    fs_err::write(&stamp_path, &text)?;
    (project.manifest, project.fingerprint) = (manifest.into(), crate::hash::of(text));
    project.resident.has_parsed(&project.caller());
    Ok(())
}
