use std::sync::Arc;

use serde_json::json;

use super::context::Context;
use crate::backfill::Env;
use crate::backfill::doctor::{self, Check, Checklist, ScratchNames};
use crate::error::{Error, Result};
use crate::generate::doctor::ScratchProject;
use crate::project::Project;
use crate::ui;
use crate::ui::doctor::Background;
use crate::warehouse::{Access, Warehouse};

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  backstitch doctor\n  backstitch doctor -t prod --yes --json")]
pub struct Args {
    /// Do not ask for confirmation; needed when there is no terminal
    #[arg(short, long)]
    yes: bool,
}

pub fn run(context: &Context, args: Args) -> Result<()> {
    let names = ScratchNames::of_this_machine();
    let background = Arc::new(Background(context.ui.clone()));
    let show = |check: Check| ui::doctor::show(&context.ui, check);
    let mut checklist = Checklist::new(&show);

    let (mut scratch, mut project) = (None, None);
    checklist.run("profile", None, || {
        let written = ScratchProject::write(&context.options, &names.model, &names.source)?;
        Ok(scratch.insert(written).options.profile.clone().unwrap_or_default())
    })?;
    if let Some(scratch) = &scratch {
        checklist.run("dbt", None, || {
            let loaded = project.insert(Project::load(&scratch.options, background.clone())?);
            Ok(loaded.manifest.metadata.dbt_version.clone())
        })?;
    }
    if let Some(project) = &project
        && doctor::check_login(project, &mut checklist)?
    {
        let schema = &project.manifest.model(&names.model)?.schema;
        context.ui.confirm(&ui::doctor::plan(schema, &names.prefix), args.yes)?;
        context.catch_interrupts();
        let warehouse = Warehouse::new(project, Access::Write);
        let env = Env::new(project, &warehouse, context.clock, &context.interrupt, &*background);
        doctor::check_tables(&env, &names, &mut checklist)?;
    }

    let failed = checklist.failed();
    let document = json!({
        "backstitch": env!("CARGO_PKG_VERSION"),
        "adapter": project.as_ref().map(|project| &project.target.adapter),
        "checks": checklist.checks,
    });
    context.ui.report(&document, || ui::doctor::ending(&checklist.checks));
    match failed.is_empty() {
        true => Ok(()),
        false => Err(Error::refused(format!("these checks failed: {}", failed.join(", ")))),
    }
}
