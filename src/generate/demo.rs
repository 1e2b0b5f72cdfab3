//! The demo's project, and a dbt to run it with.

use std::path::{Path, PathBuf};
use std::process::Command;

use jiff::civil::Date;

use crate::error::{Error, Result};
use crate::log::Log;
use crate::project::dbt::Dbt;
use crate::project::{ProjectOptions, read_text};
use crate::window::{Clock, add_days};

macro_rules! embedded {
    ($($path:literal),*) => { [$(($path, include_str!(concat!("../../templates/demo/", $path)))),*] };
}

const FILES: [(&str, &str); 15] = embedded![
    "dbt_project.yml",
    "profiles.yml",
    "make_purchases.sql",
    "make_drift.sql",
    "models/sources.yml",
    "models/daily_sales.sql",
    "models/first_purchase.sql",
    "models/fct_purchases.sql",
    "models/customer_totals.sql",
    "models/monthly_revenue.sql",
    "checks/fct_purchases.sql",
    "checks/customer_totals.sql",
    "checks/monthly_revenue.sql",
    "checks/daily_sales.sql",
    "checks/first_purchase.sql"
];
pub const MODELS: [&str; 5] =
    ["daily_sales", "first_purchase", "fct_purchases", "customer_totals", "monthly_revenue"];
/// One for each backfill.
pub const SELECTORS: [&str; 3] = ["daily_sales", "first_purchase", "fct_purchases+"];
/// dbt-core 1.12 downloads a binary while it installs, which fails on a closed network.
const REQUIREMENTS: [&str; 2] = ["dbt-core<1.12", "dbt-duckdb"];

pub struct Demo {
    pub root: PathBuf,
    pub today: Date,
    pub purchases_sql: String,
}

impl Demo {
    /// Writes the project into a folder that is new, empty, or an earlier demo's.
    pub fn write(dir: &Path, clock: Clock) -> Result<Self> {
        fs_err::create_dir_all(dir)?;
        let root = fs_err::canonicalize(dir)?;
        let is_a_demo = read_text(&root.join("dbt_project.yml"))
            .is_ok_and(|text| text.starts_with("name: backstitch_demo"));
        if !is_a_demo && fs_err::read_dir(&root)?.next().is_some() {
            return Err(Error::failed(format!("{} is not empty", dir.display()))
                .hint("name a new folder: backstitch demo DIR"));
        }
        let today = clock.today(&"Asia/Tokyo".parse()?);
        // dbt would take braces in the path for Jinja, and a relative path works from inside the folder.
        let database = Some(root.join("demo.duckdb").to_string_lossy().into_owned())
            .filter(|path| !path.contains('{'));
        let database =
            serde_json::Value::from(database.unwrap_or("demo.duckdb".into())).to_string();
        for (path, template) in FILES {
            let text = template
                .replace("<<begin>>", &add_days(today, -365).to_string())
                .replace("<<database>>", &database);
            super::write(&root.join(path), &text)?;
        }
        super::vendor::install(
            &ProjectOptions { project_dir: Some(root.clone()), ..ProjectOptions::default() }
                .project_file()?,
        )?;
        Ok(Demo { purchases_sql: read_text(&root.join("make_purchases.sql"))?, root, today })
    }

    /// Changes to old purchases, for `check` to find.
    pub fn drift_sql(&self) -> Result<String> {
        read_text(&self.root.join("make_drift.sql"))
    }

    pub fn one_shot(&self, model: &str) -> Result<String> {
        read_text(&self.root.join(format!("checks/{model}.sql")))
    }

    /// Installs a dbt in the demo's folder and returns it, unless the user's own can run DuckDB.
    pub fn provide_dbt(&self, options: &ProjectOptions, log: &dyn Log) -> Result<Option<PathBuf>> {
        let found = options.find_dbt();
        let has_duckdb = |dbt: &Dbt| dbt.has_adapter(&options.env, "duckdb");
        if found.as_ref().is_ok_and(has_duckdb) || options.dbt.is_some() {
            return found.map(|_| None);
        }
        let venv = self.root.join(".venv");
        let scripts = venv.join(if cfg!(windows) { "Scripts" } else { "bin" });
        let program = scripts.join("dbt").with_extension(std::env::consts::EXE_EXTENSION);
        if !program.is_file() || !has_duckdb(&Dbt { program: program.clone() }) {
            log.warn(&format!("no dbt with the DuckDB adapter is at hand, so one is being installed in {}; this takes a minute", venv.display()));
            let python = which::which("python3").or(which::which("python"));
            let python = python.map_err(|_| {
                Error::failed("the demo needs Python, and there is none on PATH")
                    .hint("install Python 3.10 or later")
            })?;
            set_up(Command::new(python).args(["-m", "venv"]).arg(&venv))?;
            set_up(
                Command::new(scripts.join("python"))
                    .args(["-m", "pip", "install", "--quiet"])
                    .args(REQUIREMENTS),
            )?;
        }
        Ok(Some(program))
    }
}

fn set_up(command: &mut Command) -> Result<()> {
    let output = command.output()?;
    if output.status.success() {
        return Ok(());
    }
    Err(Error::failed("could not install dbt for the demo")
        .note(String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).trim())
        .hint("run `pip install dbt-duckdb` yourself, then the demo again"))
}
