use jiff::civil::Date;

use super::arguments::date;
use super::context::Context;
use crate::error::Result;
use crate::render::channel::Chunk;
use crate::render::style::Style;
use crate::render::{Mode, Renderer, Request};
use crate::warehouse::{Access, Warehouse};
use crate::window::{Window, Zone};

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  backstitch render daily_orders --from 2024-06-01 --until 2024-06-11"
)]
pub struct Args {
    /// The model's name, or the path of its file
    model: String,
    /// The first day of a window to render it for
    #[arg(long, value_name = "DATE", value_parser = date)]
    from: Option<Date>,
    /// The day after the window's last [default: today]
    #[arg(long, value_name = "DATE", value_parser = date, requires = "from")]
    until: Option<Date>,
    /// The zone whose midnights cut the days [default: the model's own]
    #[arg(long, value_name = "ZONE", requires = "from")]
    timezone: Option<String>,
    /// The model's own var for the first day
    #[arg(long, value_name = "NAME", requires_all = ["until_var", "from"])]
    from_var: Option<String>,
    /// The model's own var for the day after the last
    #[arg(long, value_name = "NAME", requires = "from_var")]
    until_var: Option<String>,
    /// Render as if the model had no table yet
    #[arg(long)]
    first_run: bool,
    /// What renders the Jinja
    #[arg(long, value_enum, default_value_t)]
    renderer: Mode,
}

pub fn run(context: &Context, args: Args) -> Result<()> {
    let project = context.project()?;
    let model = project.manifest.model(&args.model)?;
    let warehouse = Warehouse::new(&project, Access::Read);
    let renderer = Renderer::new(&project, &warehouse, context.clock, args.renderer);

    let mut request = Request::default();
    if let Some(from) = args.from {
        let zone =
            args.timezone.as_deref().map_or_else(|| project.zone(model), str::parse::<Zone>)?;
        let today = context.clock.today(&zone);
        let window = Window::new(from, args.until.unwrap_or(today))?;
        let chunk =
            Chunk { window, today, zone, shadow: None, is_first: args.first_run, batch: None };
        let own = args.from_var.as_deref().zip(args.until_var.as_deref()).map(Into::into);
        // A window's filter often sits under `is_incremental()`, so the style is learnt as if a table stood.
        let standing = Chunk { shadow: Some(model.relation()), ..chunk.clone() };
        request = Style::require(&renderer, model, &standing, own)?.request(model, &chunk);
    }
    if args.first_run {
        request.table_exists = Some(false);
        request.vars.insert("append_diff_first_run_flag".into(), crate::project::Yaml::Bool(true));
    }

    let rendered = renderer.render(model, &request)?;
    if context.ui.wants_json {
        let renderer = if rendered.by_dbt { "dbt" } else { "native" };
        let document = serde_json::json!({ "model": model.unique_id, "renderer": renderer, "sql": rendered.sql });
        context.ui.report(&document, String::new);
    } else {
        context.ui.verbatim(&rendered.sql);
    }
    Ok(())
}
