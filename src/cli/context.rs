//! What every command starts from.

use std::sync::Arc;

use super::arguments::Global;
use crate::backfill::Env;
use crate::error::{ErrorKind, Result};
use crate::project::dbt::PYTHON_VARIABLE;
use crate::project::{self, Project, ProjectOptions};
use crate::ui::Ui;
use crate::ui::progress::Meter;
use crate::warehouse::{Access, Interrupt, Warehouse};
use crate::window::Clock;

/// What every command starts from.
#[derive(Clone)]
pub(super) struct Context {
    pub options: ProjectOptions,
    pub clock: Clock,
    pub global_flags: Vec<String>,
    pub ui: Arc<Ui>,
    pub interrupt: Arc<Interrupt>,
}

impl Context {
    pub(super) fn new(global: Global, ui: Arc<Ui>) -> Result<Self> {
        let global_flags = global.words();
        let Global { project_dir, profiles_dir, profile, target, vars, dbt, python, today, .. } =
            global;
        let text = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
        let mut env: project::Env =
            std::env::vars_os().map(|(name, value)| (text(name), text(value))).collect();
        env.extend(python.map(|python| (PYTHON_VARIABLE.to_owned(), text(python.into()))));
        let options = ProjectOptions {
            project_dir,
            profiles_dir,
            profile,
            target,
            vars,
            dbt,
            cwd: std::env::current_dir()?,
            env,
            ..ProjectOptions::default()
        };
        Ok(Context {
            options,
            global_flags,
            clock: Clock { started: jiff::Timestamp::now(), pinned: today },
            ui,
            interrupt: Arc::default(),
        })
    }

    pub(super) fn project(&self) -> Result<Project> {
        Project::load(&self.options, self.ui.clone())
    }

    pub(super) fn with_env<T>(
        &self,
        project: &Project,
        access: Access,
        work: impl for<'a> FnOnce(&'a Env<'a>) -> Result<T>,
    ) -> Result<T> {
        let (warehouse, meter) = (Warehouse::new(project, access), Meter::new(&self.ui));
        let env = Env::new(project, &warehouse, self.clock, &self.interrupt, &meter);
        let env = Env { global_flags: self.global_flags.clone(), ..env };
        work(&env).map_err(|error| crate::backfill::doctor::suggest(&env, error))
    }

    /// Once `limit` has passed, the command stops as it would for Ctrl-C.
    pub(super) fn stop_after(&self, limit: std::time::Duration) {
        let (interrupt, ui) = (self.interrupt.clone(), self.ui.clone());
        std::thread::spawn(move || {
            std::thread::sleep(limit);
            crate::log::Log::info(ui.as_ref(), "Stopping, as --max-runtime has passed");
            interrupt.raise();
        });
    }

    /// From here on, Ctrl-C cancels the running statements; a second one ends the process at once.
    pub(super) fn catch_interrupts(&self) {
        let interrupt = self.interrupt.clone();
        // This fails only when the handler is set already.
        let _ = ctrlc::set_handler(move || {
            if interrupt.is_raised() {
                std::process::exit(ErrorKind::Interrupted.exit_code().into());
            }
            let interrupt = interrupt.clone();
            std::thread::spawn(move || interrupt.raise());
        });
    }
}
