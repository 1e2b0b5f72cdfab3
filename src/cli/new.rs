use std::path::PathBuf;

use jiff::civil::Date;

use super::arguments::date;
use super::context::Context;
use crate::error::{Error, Result};
use crate::generate::scaffold::{Scaffold, ScaffoldInput, ScaffoldKind, Style};
use crate::log::Log;
use crate::sql::time::TimeType;
use crate::ui;
use crate::window::{Zone, add_days};

/// How far back `begin` goes when the input's first day is not known.
const DAYS_BACK: i64 = 30;

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  backstitch new daily_orders --input raw.orders --time-column ordered_at"
)]
pub struct Args {
    /// The new model's name
    model: Option<String>,
    /// What it reads: a model's name, or source_name.table
    #[arg(long, value_name = "REF")]
    input: Option<String>,
    /// The input's column that says when a row happened
    #[arg(long, value_name = "COL")]
    time_column: Option<String>,
    /// What that column holds [default: by its type and values, else timestamp]
    #[arg(long, value_name = "TYPE")]
    #[arg(value_parser = TimeType::ALL.map(TimeType::name))]
    time_type: Option<String>,
    /// The first day of its history [default: the input's first]
    #[arg(long, value_name = "DATE", value_parser = date)]
    begin: Option<Date>,
    /// The shape of the model
    #[arg(long, default_value = "window")]
    kind: ScaffoldKind,
    /// The columns that identify a row, or that a window model groups by
    #[arg(long, value_name = "COL,...", value_delimiter = ',')]
    key: Vec<String>,
    /// How the model takes its window
    #[arg(long, default_value = "append-diff")]
    style: Style,
    /// The folder for the model [default: the first of model-paths]
    #[arg(long, value_name = "DIR")]
    dir: Option<PathBuf>,
}

pub fn run(context: &Context, args: Args) -> Result<()> {
    let Args { model, input, time_column, time_type, begin: asked, kind, mut key, style, dir } =
        args;
    let project = context.options.project_file()?;
    let name = or_ask(context, model, "MODEL", "Name of the new model:")?;
    let input = or_ask(context, input, "--input", "Model or source_name.table that it reads:")?;
    let time_column = or_ask(context, time_column, "--time-column", "Time column of that input:")?;
    if key.is_empty() && kind.needs_key() {
        let answer = or_ask(context, None, "--key", "Key columns, with commas between:")?;
        key = answer.split(',').map(str::to_owned).collect();
    }
    if !key.is_empty() && kind == ScaffoldKind::DateSpine {
        context.ui.warn("a date spine has one row a day, so --key is not used");
    }
    let keys = key.iter().map(|key| key.trim().to_owned()).collect();
    let input = ScaffoldInput::unchecked(&input)?;
    let begin = asked.unwrap_or(add_days(context.clock.today(&Zone::utc()), -DAYS_BACK));
    let mut scaffold =
        Scaffold { name, kind, style, input, time_column, time_type, keys, dir, begin };
    // Refuse a bad name before waiting for dbt and the warehouse.
    scaffold.paths(&project)?;

    let mut known_begin = asked;
    match context.project() {
        Ok(project) => {
            scaffold.input = ScaffoldInput::find(&project, &scaffold.input.name, context.clock)?;
            scaffold.refine_time_type(&project)?;
            known_begin = if asked.is_some() { asked } else { scaffold.first_day(&project)? };
        }
        Err(error) => context.ui.warn(&format!("the input was not checked: {}", error.message)),
    }
    scaffold.begin = known_begin.unwrap_or(begin);
    let written = scaffold.write(&project)?;
    if known_begin.is_none() {
        context.ui.warn(&format!("the input's first day is not known, so `begin` is {begin}"));
    }
    ui::new::report(&context.ui, &scaffold, &written);
    Ok(())
}

fn or_ask(context: &Context, given: Option<String>, flag: &str, question: &str) -> Result<String> {
    let answer = match given {
        None if context.ui.can_ask() => {
            Some(context.ui.ask(question)?).filter(|text| !text.is_empty())
        }
        given => given,
    };
    answer.ok_or_else(|| {
        Error::failed(format!("{flag} is missing"))
            .hint("backstitch new MODEL --input REF --time-column COL [--kind KIND --key COL,...]")
    })
}
