use std::path::PathBuf;
use std::time::Instant;

use super::context::Context;
use crate::backfill::{Backfill, Options, Outside, Selected};
use crate::compare::unmatched_rows;
use crate::error::{Error, Result};
use crate::generate::demo::{self, Demo};
use crate::log::Log;
use crate::project::{self, Project, Vars};
use crate::ui::{self, BOLD};
use crate::warehouse::{Access, Warehouse};
use crate::window::Unit;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  backstitch demo my-demo")]
pub struct Args {
    /// Where to write the project
    #[arg(default_value = "backstitch-demo")]
    dir: PathBuf,
}

pub fn run(context: &Context, Args { dir }: Args) -> Result<()> {
    let ui = &context.ui;
    let heading = |text: &str| ui.info(&format!("\n{BOLD}{text}{BOLD:#}"));
    heading(&format!("Writing a dbt project with a year of purchases to {}", dir.display()));
    let demo = Demo::write(&context.options.cwd.join(&dir), context.clock)?;
    let mut options = project::ProjectOptions {
        project_dir: Some(demo.root.clone()),
        profiles_dir: Some(demo.root.clone()),
        dbt: context
            .options
            .dbt
            .as_ref()
            .map(|_| context.options.find_dbt())
            .transpose()?
            .map(|dbt| dbt.program),
        profile: Some("backstitch_demo".into()),
        target: Some("dev".into()),
        vars: None,
        resident: project::Resident::default(),
        cwd: demo.root.clone(),
        env: context.options.env.clone(),
    };
    let own_dbt = demo.provide_dbt(&options, ui.as_ref())?;
    options.dbt = own_dbt.clone().or(options.dbt);
    let project = Project::load(&options, ui.clone())?;

    let mut summaries = Vec::new();
    context.with_env(&project, Access::Write, |env| {
        env.warehouse.connect()?.execute(&demo.purchases_sql)?;
        context.catch_interrupts();
        for name in demo::SELECTORS {
            heading(&format!("$ backstitch backfill {name} --period 1M"));
            let period = Some(crate::backfill::Sizing::Fixed(Unit::Month.times(1)));
            let options = Options {
                period,
                outside: Some(Outside::Drop),
                restart: true,
                ..Options::default()
            };
            let selected = Selected::new(&project.manifest, &[name.to_owned()], &[])?;
            let (job, started) = (Backfill::plan(env, &selected, options)?, Instant::now());
            ui.info(&ui::backfill::plan(&job.outline()));
            let report = job.run()?;
            ui.info(&ui::backfill::summary(env, &selected.words, &report, started.elapsed()));
            summaries.extend(report.models);
        }
        Ok(())
    })?;

    heading("$ dbt run    # the daily job, which redoes the last 7 days");
    let today =
        Vars::from_iter([("append_diff_today".into(), demo.today.to_string().as_str().into())]);
    let outcome =
        project.run_dbt(&["run"], &today, &demo.root.join("target"))?.or_fail("dbt run failed")?;
    outcome.output.lines().filter(|line| line.contains(" OK ")).for_each(|line| ui.info(line));

    let checks = compare(&project, &demo)?;
    Warehouse::new(&project, Access::Write).connect()?.execute(&demo.drift_sql()?)?;
    let document = serde_json::json!({ "dir": demo.root, "backfills": summaries, "rows_equal_one_shot": true });
    ui.report(&document, || ui::demo::ending(&dir, &checks, own_dbt.is_some()));
    Ok(())
}

/// Each model's number of rows, once they are known to be those of one query over the whole year.
fn compare(project: &Project, demo: &Demo) -> Result<Vec<(&'static str, u64)>> {
    let warehouse = Warehouse::new(project, Access::Read);
    let (dialect, mut connection) = (warehouse.dialect(), warehouse.connect()?);
    let check = |name: &'static str| {
        let table = project.manifest.model(name)?.relation();
        let columns = dialect.columns(connection.as_mut(), &table)?;
        let unmatched = unmatched_rows(dialect, &table.sql(), "one_shot", &columns, 0.0);
        let counts =
            format!("select (select count(*) from one_shot), (select count(*) from ({unmatched}))");
        let counts =
            connection.query(&format!("with one_shot as ({}) {counts}", demo.one_shot(name)?))?;
        match counts
            .texts()
            .flatten()
            .map(|count| count.parse().unwrap_or(u64::MAX))
            .collect::<Vec<_>>()[..]
        {
            [rows, 0] => Ok((name, rows)),
            _ => Err(Error::refused(format!("{table} differs from checks/{name}.sql"))
                .hint("this is a fault in Backstitch: please report it")),
        }
    };
    demo::MODELS.into_iter().map(check).collect()
}
