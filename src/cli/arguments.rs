//! The arguments that several commands take, and the parsers of their values.

use std::path::PathBuf;

use jiff::civil::Date;

use crate::backfill::Selected;
use crate::error::{Error, Result};
use crate::project::Project;
use crate::ui::LogFormat;
use crate::window::{Zone, parse_date};

#[derive(clap::Args)]
#[command(next_help_heading = "Global options")]
pub(super) struct Global {
    /// The folder with dbt_project.yml [default: here or above]
    #[arg(long, global = true, value_name = "DIR")]
    pub project_dir: Option<PathBuf>,
    /// The folder with profiles.yml [default: here, then ~/.dbt]
    #[arg(long, global = true, value_name = "DIR")]
    pub profiles_dir: Option<PathBuf>,
    /// The profile, in place of the project's own
    #[arg(long, global = true, value_name = "NAME")]
    pub profile: Option<String>,
    /// The target of the profile
    #[arg(short, long, global = true, value_name = "NAME")]
    pub target: Option<String>,
    /// dbt vars, as a YAML mapping
    #[arg(long, global = true, value_name = "YAML")]
    pub vars: Option<String>,
    /// The dbt program [default: dbt on PATH]
    #[arg(long, global = true, value_name = "PATH")]
    pub dbt: Option<PathBuf>,
    /// The Python environment with the dbt adapter [default: BACKSTITCH_PYTHON, else dbt's own]
    #[arg(long, global = true, value_name = "PATH")]
    pub python: Option<PathBuf>,
    /// Act as if today were this day
    #[arg(long, global = true, value_name = "DATE", value_parser = date)]
    pub today: Option<Date>,
    /// Print the result as one JSON document
    #[arg(long, global = true)]
    pub json: bool,
    /// Print only the result, warnings and errors
    #[arg(short, long, global = true, conflicts_with = "verbose")]
    pub quiet: bool,
    /// Also print each statement and each call of dbt
    #[arg(short, long, global = true)]
    pub verbose: bool,
    /// With `json`, each line on stderr is one JSON event
    #[arg(long, global = true, value_name = "FORMAT", default_value = "text")]
    pub log_format: LogFormat,
}

impl Global {
    /// The flags that chose the project and the target. `--vars` may hold secrets, so it is never printed.
    pub(super) fn words(&self) -> Vec<String> {
        let path = |path: &Option<PathBuf>| path.as_ref().map(|path| path.display().to_string());
        let flags = [
            ("--project-dir", path(&self.project_dir)),
            ("--profiles-dir", path(&self.profiles_dir)),
            ("--profile", self.profile.clone()),
            ("--target", self.target.clone()),
            ("--dbt", path(&self.dbt)),
            ("--python", path(&self.python)),
            ("--today", self.today.map(|day| day.to_string())),
        ];
        flags
            .into_iter()
            .filter_map(|(flag, value)| Some([flag.to_owned(), value?]))
            .flatten()
            .collect()
    }
}

/// The models that a command works on.
#[derive(clap::Args, Clone)]
pub(super) struct Selectors {
    /// Models, or dbt's selectors such as `orders+` or `tag:finance`
    #[arg(value_name = "SELECTOR")]
    select: Vec<String>,
    /// Leave out what this selects
    #[arg(long, value_name = "SELECTOR", num_args = 1..)]
    exclude: Vec<String>,
}

impl Selectors {
    pub(super) fn of<'p>(&self, project: &'p Project) -> Result<Selected<'p>> {
        Selected::new(&project.manifest, &self.select, &self.exclude)
    }
}

/// For the commands that must be told which models.
pub(super) fn required(select: clap::Arg) -> clap::Arg {
    select.required(true)
}

pub(super) fn date(text: &str) -> Result<Date, String> {
    parse_date(text).map_err(for_clap)
}

/// A length of time such as `90s`, `45m`, `2h`, `1h30m` or `7d`.
pub(super) fn duration(text: &str) -> Result<std::time::Duration, String> {
    let span = text.parse::<jiff::Span>().ok();
    let length =
        span.and_then(|span| span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok());
    length
        .and_then(|length| length.try_into().ok())
        .ok_or("give a length of time, such as 90s, 45m, 2h or 7d".into())
}

/// A number of whole days, such as `30`, `30d` or `2w`.
pub(super) fn days(text: &str) -> Result<u32, &'static str> {
    const DAY: u64 = 24 * 60 * 60;
    let seconds = text.parse::<u32>().map(|days| u64::from(days) * DAY).ok();
    let seconds = seconds.or_else(|| Some(duration(text).ok()?.as_secs()));
    let days = seconds.and_then(|seconds| u32::try_from(seconds.div_ceil(DAY)).ok());
    days.filter(|days| (1..=36_500).contains(days))
        .ok_or("give a number of days, such as 30d or 2w")
}

pub(super) fn parsed<T: std::str::FromStr<Err = Error>>(text: &str) -> Result<T, String> {
    text.parse().map_err(for_clap)
}

/// clap prints one line for a bad value, so the hint goes on it.
fn for_clap(error: Error) -> String {
    [Some(error.message), error.hint].into_iter().flatten().collect::<Vec<_>>().join("; ")
}

// How `backfill` and `check` find a model's time. A doc comment here would become their help text.
#[derive(clap::Args)]
pub(super) struct TimeFlags {
    /// The zone whose midnights cut the days [default: the model's, else UTC]
    #[arg(long, value_name = "ZONE", value_parser = parsed::<Zone>)]
    pub timezone: Option<Zone>,
    /// The time column [default: `event_time`, or the one that the SQL shows]
    #[arg(long, value_name = "COL")]
    pub time_column: Option<String>,
    /// The model's own var for a window's start
    #[arg(long, value_name = "NAME", requires = "until_var")]
    from_var: Option<String>,
    /// The model's own var for a window's end
    #[arg(long, value_name = "NAME", requires = "from_var")]
    until_var: Option<String>,
}

impl TimeFlags {
    pub fn own_vars(&self) -> Option<[String; 2]> {
        self.from_var.clone().zip(self.until_var.clone()).map(Into::into)
    }
}

pub(super) fn percent(text: &str) -> Result<u8, &'static str> {
    text.trim_end_matches('%')
        .parse()
        .ok()
        .filter(|percent| *percent <= 100)
        .ok_or("give a whole number from 0 to 100")
}
