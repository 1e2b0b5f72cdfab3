//! A model's SQL for a first run, a later run and a backfill's chunk, and its hooks.

use crate::error::{Error, ErrorKind, Result};
use crate::project::{Manifest, Node, Yaml};
use crate::render::channel::{Channel, Chunk};
use crate::render::style::Style;
use crate::render::{Hook, Rendered, Renderer, Request, Unrendered};
use crate::window::{Window, add_days};

const RUNS: [(&str, bool); 2] = [("first run", false), ("later run", true)];
const CHUNK: &str = "backfill chunk";

/// Why some of a model's SQL is in no snapshot.
#[derive(Clone, serde::Serialize)]
pub struct Gap {
    pub modes: Vec<&'static str>,
    pub reason: String,
    /// `--record` would cover it.
    pub needs_recording: bool,
}

#[derive(Default)]
pub struct Modes {
    pub sql: Vec<(String, String)>,
    pub gap: Option<Gap>,
}

/// `append_diff_existing()` looks up its own table's columns for one literal's type, and can do
/// without them. Any other look-up of those columns still needs a recording.
pub fn spare_own_columns(manifest: &mut Manifest) {
    for found in manifest.macros.values_mut().filter(|found| found.name == "append_diff_existing") {
        found.macro_sql = found.macro_sql.replace("adapter.get_columns_in_relation(this)", "[]");
    }
}

impl Modes {
    /// An error means that the model is broken, not just out of reach.
    pub fn of(renderer: &Renderer, model: &Node) -> Result<Self> {
        let mut modes = Modes::of_its_query(renderer, model)?;
        if !modes.sql.is_empty() && model.materialized() != "ephemeral" {
            modes.sql.extend(hooks(renderer, model));
        }
        Ok(modes)
    }

    fn of_its_query(renderer: &Renderer, model: &Node) -> Result<Self> {
        let zone = renderer.project.zone(model)?;
        let (today, table) = (renderer.clock.today(&zone), model.relation());
        let shadow = table.sibling(format!("{}_refresh", table.name));
        let mut chunk = Chunk::sample(today, zone, Some(shadow));
        let yesterday = Window::day(add_days(today, -1));
        let is_microbatch = model.is_microbatch();

        let runs = |window: &Request| {
            RUNS.map(|(_, exists)| renderer.try_render(model, &run(window, exists)))
        };
        let mut rendered = runs(&Request::default());
        // Learning the style costs a render, which most models can be spared.
        let may_take_window =
            is_microbatch || rendered.iter().any(|run| run.as_ref().map_or(true, reads_window_var));
        let style = match may_take_window {
            true => Style::detect(renderer, model, &chunk, None),
            false => Ok(None),
        };
        // Some models never run without a window, which dbt or a scheduler gives them.
        let has_failed = rendered.iter().any(|run| matches!(run, Err(Unrendered::Failed(_))));
        if let Some(style) = style.iter().flatten().find(|_| is_microbatch || has_failed) {
            let day = Chunk { window: yesterday, shadow: None, ..chunk.clone() };
            rendered = runs(&style.request(model, &day));
        }

        let mut modes = Modes::default();
        for ((mode, _), rendered) in RUNS.into_iter().zip(rendered) {
            modes.add(mode, rendered)?;
        }
        // A model that cannot be backfilled may be sound all the same.
        let rendered = match style {
            Ok(None) => return Ok(modes),
            Ok(Some(style)) => {
                if style.has(&Channel::OneDay) {
                    chunk.window = yesterday;
                }
                renderer.try_render(model, &style.request(model, &chunk))
            }
            Err(error) => Err(Unrendered::Failed(error)),
        };
        if let Err(error) = modes.add(CHUNK, rendered) {
            modes.miss(CHUNK, &error, false);
        }
        Ok(modes)
    }

    fn add(&mut self, mode: &'static str, rendered: Result<Rendered, Unrendered>) -> Result<()> {
        match rendered {
            Ok(Rendered { sql, sql_header: Some(header), .. }) => {
                self.sql.push((mode.into(), format!("{}\n{sql}", header.trim())));
            }
            Ok(Rendered { sql, .. }) => self.sql.push((mode.into(), sql)),
            Err(Unrendered::NeedsWarehouse(error)) => self.miss(mode, &error, true),
            Err(Unrendered::NeedsDbt(error)) => self.miss(mode, &error, false),
            // It writes while it renders, which dbt allows.
            Err(Unrendered::Failed(error)) if error.kind == ErrorKind::Refused => {
                self.miss(mode, &error, false);
            }
            Err(Unrendered::Failed(error)) => return Err(error),
        }
        Ok(())
    }

    fn miss(&mut self, mode: &'static str, error: &Error, needs_recording: bool) {
        let first = || Gap { modes: Vec::new(), reason: error.message.clone(), needs_recording };
        self.gap.get_or_insert_with(first).modes.push(mode);
    }
}

/// Each hook's title and SQL. One that cannot be rendered here stands as it is written.
fn hooks(renderer: &Renderer, model: &Node) -> Vec<(String, String)> {
    let render = |exists| renderer.render_hooks(model, &run(&Request::default(), exists));
    let [first, later] = RUNS.map(|(_, exists)| render(exists).unwrap_or_default());
    let mut sections = Vec::new();
    for kind in ["pre-hook", "post-hook"] {
        let sources: Vec<_> = model.hooks().filter(|(own, _)| *own == kind).collect();
        for (at, (_, source)) in sources.iter().enumerate() {
            let title = if sources.len() > 1 { format!("{kind} {}", at + 1) } else { kind.into() };
            let is_it =
                |hook: &&Hook| hook.source == *source && hook.is_post == (kind == "post-hook");
            let sql = |hooks: &[Hook]| hooks.iter().find(is_it)?.sql.clone().ok();
            match sql(&first).zip(sql(&later)) {
                Some((first, later)) if first == later => sections.push((title, first)),
                Some((first, later)) => sections.extend([
                    (format!("{title} of a first run"), first),
                    (format!("{title} of a later run"), later),
                ]),
                None => sections.push((format!("{title} as written"), source.to_string())),
            }
        }
    }
    sections.retain(|(_, sql)| !sql.trim().is_empty());
    sections
}

fn run(window: &Request, table_exists: bool) -> Request {
    let mut request = Request { table_exists: Some(table_exists), ..window.clone() };
    if !table_exists {
        request.vars.insert("append_diff_first_run_flag".into(), Yaml::Bool(true));
    }
    request
}

fn reads_window_var(rendered: &Rendered) -> bool {
    rendered.vars_read.iter().any(|name| name.starts_with("append_diff_") || name == "target_date")
}
