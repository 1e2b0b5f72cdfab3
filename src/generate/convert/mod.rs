//! `convert`: a `table` model's file, rewritten as an `append_diff` model.
//!
//! [`Windowing`] proves the window and compares the rows. [`template`] finds the place in the
//! author's Jinja of each place in the SQL, [`filters`] and [`config`] edit the text there, and
//! [`trial`] has dbt parse the result in a copy of the project.

mod config;
mod filters;
mod template;
mod text_edit;
mod trial;

use std::path::PathBuf;
use std::sync::Arc;

use jiff::civil::Date;
use serde::Serialize;
use serde_json::json;

use self::template::{ModelSource, SourceMap};
use self::text_edit::apply;
use self::trial::Trial;
use super::vendor::{Set, VendorPlan};
use super::{read, slashed, write};
use crate::backfill::{Env, Windowing};
use crate::error::{Error, Result};
use crate::project::{Node, Project, ProjectOptions};
use crate::render::{Mode, Renderer, Request};
use crate::window::Unit;

/// A conversion that has passed its checks, and is yet to be written.
#[derive(Serialize)]
pub struct Conversion {
    pub model: String,
    /// From the project's root. The model's own is the first.
    pub files: Vec<String>,
    pub event_time: String,
    pub begin: Date,
    pub lookback: u32,
    /// How many of those days are there because a new row changes earlier ones.
    pub reach: u32,
    pub grain: Unit,
    /// The tables that each run reads whole.
    pub whole_inputs: Vec<String>,
    pub compared_rows: u64,
    pub ignored_columns: Vec<String>,
    #[serde(skip)]
    pub before: String,
    #[serde(skip)]
    pub after: String,
    #[serde(skip)]
    path: PathBuf,
    #[serde(skip)]
    macros: Option<VendorPlan>,
}

impl Conversion {
    /// Changes neither the project nor the warehouse.
    pub fn plan<'a>(
        env: &'a Env<'a>,
        options: &ProjectOptions,
        node: &'a Node,
        input_days: u32,
    ) -> Result<Self> {
        let project = env.project;
        let mut windowing = Windowing::prove(env, node, input_days)?;
        let path = project.file.root.join(&node.original_file_path);
        let before = read(&path)?.unwrap_or_default();
        let template = ModelSource::new(node, &before);

        let trial = Trial::copy(project, options, node)?;
        let marked = match windowing.needs_dbt() {
            true => trial.load(&template.marked())?,
            false => with_code(project, node, template.marked()),
        };
        let mode = if windowing.needs_dbt() { Mode::Dbt } else { Mode::Native };
        let map = SourceMap::new(
            &template,
            &full_refresh_sql(env, &marked, node, mode)?,
            windowing.rendered_sql(),
        )?;
        let (cut, depends_on_zone) = windowing.cut_of(&map.sql)?;
        let mut edits = config::edits(&template, settings(node, &windowing, depends_on_zone))?;
        edits.extend(filters::edits(
            &template,
            &map,
            &cut,
            &windowing.time,
            &project.target.adapter,
        )?);
        let after = apply(&before, edits);

        windowing.require_no_late_rows()?;
        windowing.require_current_table()?;
        trial.vendor()?;
        let ignored_columns = windowing.require_same_rows(&trial.load(&after)?)?;

        let macros = VendorPlan::if_safe(&project.file, Set::AppendDiff);
        let mut files = vec![slashed(node.original_file_path.as_ref())];
        files.extend(macros.iter().flat_map(VendorPlan::paths));
        Ok(Conversion {
            model: node.label(),
            files,
            event_time: windowing.time.name.clone(),
            begin: windowing.days.from,
            lookback: windowing.lookback,
            reach: windowing.cut.reach,
            grain: windowing.cut.grain,
            whole_inputs: windowing.whole_inputs(),
            compared_rows: windowing.rows,
            ignored_columns,
            before,
            after,
            path,
            macros,
        })
    }

    /// The macros go first, so that the project parses wherever this stops.
    pub fn write(&self) -> Result<()> {
        if read(&self.path)?.as_ref() != Some(&self.before) {
            let message =
                format!("{} has changed meanwhile, so nothing was written", self.files[0]);
            return Err(Error::refused(message).hint("run this again").retryable());
        }
        self.macros.iter().try_for_each(|plan| plan.apply(false))?;
        write(&self.path, &self.after)
    }
}

/// What the model's `config()` is to say.
fn settings(node: &Node, windowing: &Windowing, depends_on_zone: bool) -> config::ConfigSettings {
    let Windowing { time, cut, lookback, days, .. } = windowing;
    let old = node.setting("meta")["append_diff"].as_object().cloned().unwrap_or_default();
    let mut meta = old.clone();
    let wanted = [
        ("grain", json!(cut.grain), cut.grain != Unit::Day),
        // With a longer grain, the newest row does not show the day of the last run.
        ("reach", json!(cut.reach), cut.reach > 0 && cut.grain == Unit::Day),
        ("time_type", json!(time.kind), time.kind != time.kind.unrefined()),
        ("timezone", json!(time.zone.name()), depends_on_zone),
    ];
    for (key, value, _) in wanted.into_iter().filter(|(.., is_needed)| *is_needed) {
        meta.insert(key.into(), value);
    }
    let mut settings = vec![("materialized", json!("append_diff"))];
    settings.extend(node.setting("event_time").is_null().then(|| ("event_time", json!(time.name))));
    settings.extend([("begin", json!(days.from)), ("lookback", json!(lookback))]);
    settings.extend((meta != old).then(|| ("meta", json!({ "append_diff": meta }))));
    settings
}

/// `project`, in which the model has other code and is otherwise as dbt parsed it.
fn with_code(project: &Project, node: &Node, code: String) -> Project {
    let mut manifest = project.manifest.with_macros(project.manifest.macros.clone());
    manifest.nodes.entry(node.unique_id.clone()).and_modify(|node| node.raw_code = code);
    Project { manifest: Arc::new(manifest), ..project.clone() }
}

fn full_refresh_sql(env: &Env, project: &Project, node: &Node, mode: Mode) -> Result<String> {
    let request = Request { table_exists: Some(false), full_refresh: true, ..Request::default() };
    let node = project.manifest.get(&node.unique_id).unwrap_or(node);
    let rendered = Renderer::new(project, env.warehouse, env.clock, mode).render(node, &request)?;
    Ok(env.warehouse.dialect().respelled(rendered.sql))
}
