//! Rendering a model for a backfill: its whole query, or its own SQL for one window.

use std::sync::Arc;

use jiff::civil::Date;

use super::renderers::Renderers;
use super::stand_in::StandIn;
use crate::backfill::conditions;
use crate::backfill::env::Env;
use crate::backfill::error::RunResult;
use crate::error::{Error, ErrorKind, Result};
use crate::project::Node;
use crate::render::channel::{Channel, Chunk};
use crate::render::style::Style;
use crate::render::{Rendered, Renderer, Request};
use crate::sql::time::{TimeColumn, TimeType};
use crate::sql::{Relation, scan, subquery};
use crate::warehouse::Connection;
use crate::window::{Clock, Span, Unit, Window, Zone, add_days, parse_date};

#[derive(Debug, Clone)]
pub enum Substitute {
    Sql {
        sql: String,
        header: Option<String>,
    },
    /// The model's whole query for `window`, between two texts.
    Around {
        before: String,
        window: Option<Span>,
        after: String,
    },
}

/// What `insert_by_period` replaces with each period's filter.
const PERIOD_FILTER: &str = "__PERIOD_FILTER__";

/// What defines a model's right rows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Form {
    /// It takes no window: the query of `dbt run --full-refresh`.
    Plain,
    /// Its first-run query, with the whole range as the window.
    Windowed,
    /// dbt microbatch: its batches, in order.
    Batches(Unit),
    /// It reads `target_date`: its days, in order.
    Days,
}

#[derive(Clone)]
pub struct Setting<'s> {
    pub clock: Clock,
    /// `--timezone`.
    pub zone: Option<Zone>,
    pub own_vars: Option<[&'s str; 2]>,
    /// What `this` is in every chunk.
    pub shadow: Relation,
    pub stand_ins: &'s [StandIn],
    /// The days that may be built, for trying the model on the first and the last.
    pub days: Window,
}

#[derive(Clone)]
pub struct Model<'a> {
    pub env: &'a Env<'a>,
    pub node: &'a Node,
    pub renderer: Arc<Renderer<'a>>,
    pub form: Form,
    pub style: Style,
    pub zone: Zone,
    pub shadow: Relation,
    pub stand_ins: Vec<StandIn>,
    /// Queries that are read in the place of some inputs, which will have their columns.
    pub previews: Vec<(Relation, String)>,
    pub(super) substitute: Option<Substitute>,
    /// Its later runs read its own table.
    pub reads_itself: bool,
    /// They do so from Jinja, where no subquery can stand in for the table.
    pub queries_itself: bool,
    /// False if the window sits only under `is_incremental()`.
    pub first_run_takes_window: bool,
    pub first_run_reads_itself: bool,
    /// The SQL counts its day offsets from the session's `current_date`, whatever the run's zone.
    counts_from_current_date: bool,
}

pub fn require_table_model(model: &Node) -> Result<()> {
    let problem = match model.materialized() {
        kind @ ("view" | "ephemeral" | "materialized_view" | "dynamic_table" | "external") => {
            format!("is materialized as {kind}")
        }
        _ if model.is_python() => "is a Python model".into(),
        _ => return Ok(()),
    };
    let name = &model.name;
    Err(Error::failed(format!("{name} {problem}, and this needs a SQL model with a table"))
        .hint(format!("`{name}+` selects the tables that read it; or materialize it as append_diff, incremental or table")))
}

impl<'a> Model<'a> {
    /// One that is taken to have no window, and so is not rendered yet.
    pub fn plain(renderers: &Renderers<'a>, node: &'a Node, setting: Setting) -> Result<Self> {
        let env = renderers.env;
        Ok(Model {
            env,
            node,
            renderer: renderers.at(setting.clock),
            form: Form::Plain,
            style: Style(Vec::new()),
            zone: setting.zone.map_or_else(|| env.project.zone(node), Ok)?,
            shadow: setting.shadow,
            stand_ins: setting.stand_ins.to_vec(),
            previews: Vec::new(),
            substitute: None,
            reads_itself: false,
            queries_itself: false,
            first_run_takes_window: false,
            first_run_reads_itself: false,
            counts_from_current_date: false,
        })
    }

    pub fn new(renderers: &Renderers<'a>, node: &'a Node, setting: Setting) -> Result<Self> {
        let is_zone_given = setting.zone.is_some();
        let mut model = Model::plain(renderers, node, setting.clone())?;
        let (first_day, today) = (Window::day(setting.days.from), model.pinned_today());
        (model.form, model.style) = model.detect_form(first_day, setting.own_vars)?;
        if model.form == Form::Plain {
            return Ok(model);
        }
        let later = model.later_run(first_day.into(), today, false)?;
        if !is_zone_given && let Some(zone) = zone_in(&later.sql) {
            model.zone = zone.parse()?;
        }
        // A model may spare its first day the read.
        let last_day = Window::day(add_days(setting.days.until, -1));
        let last = model.later_run(last_day.into(), today, false)?;
        model.reads_itself = model.is_read_by(&later) || model.is_read_by(&last);
        model.queries_itself = later.queried_own_table || last.queried_own_table;
        model.counts_from_current_date = scan::code(&later.sql)
            .any(|token| token.is_word("current_date"))
            && !later.sql.contains(model.zone.name());
        model.require_both_bounds(first_day)?;
        if model.form == Form::Windowed {
            let first = model.whole(Some(first_day.into()), today)?;
            let other = model.whole(Some(widened(first_day, 40, 40).into()), today)?;
            model.first_run_takes_window = !has_same_code(&first.sql, &other.sql);
            model.first_run_reads_itself = model.is_read_by(&first);
            model.reads_itself |= model.first_run_reads_itself;
        }
        Ok(model)
    }

    /// The same model, rendered as at another time.
    pub fn at<'m>(&'m self, renderers: &'m Renderers, clock: Clock) -> Model<'m> {
        Model { renderer: renderers.at(clock), ..self.clone() }
    }

    /// The same model, reading just these in the place of its inputs.
    pub fn reading(&self, stand_ins: &[StandIn]) -> Self {
        Model { stand_ins: stand_ins.to_vec(), previews: Vec::new(), ..self.clone() }
    }

    /// As `new`, once dbt has confirmed the SQL that we render for it.
    pub fn verified(renderers: &Renderers<'a>, node: &'a Node, setting: Setting) -> Result<Self> {
        let model = Model::new(renderers, node, setting.clone())?;
        model.renderer.verify_all(&model.to_verify(setting.days))?;
        if model.renderer.calls_dbt_each_time(node) {
            Model::new(renderers, node, setting)
        } else {
            Ok(model)
        }
    }

    /// One request for each branch of the model that a backfill of `days` may run.
    pub fn to_verify(&self, days: Window) -> Vec<(&'a Node, Request)> {
        let (day, today) = (Span::from(Window::day(days.from)), self.pinned_today());
        let later = (self.form != Form::Plain).then(|| self.request_of_dbt_run(day, today));
        let whole = Request {
            table_exists: Some(false),
            full_refresh: true,
            ..later.clone().unwrap_or_default()
        };
        [whole].into_iter().chain(later).map(|request| (self.node, request)).collect()
    }

    fn detect_form(&self, day: Window, own_vars: Option<[&str; 2]>) -> Result<(Form, Style)> {
        let sample = self.chunk(day.into(), self.pinned_today(), true);
        let style = match Style::detect(&self.renderer, self.node, &sample, own_vars) {
            // The incremental branch of a plain model may need a table that is not there yet.
            Err(error)
                if error.kind == ErrorKind::Failed
                    && own_vars.is_none()
                    && !self.node.is_microbatch() =>
            {
                let whole = self.whole(None, sample.today).map_err(|_| error.clone())?;
                let is_ours =
                    |name: &String| name.starts_with("append_diff_") || name == "target_date";
                let names_a_window = ["append_diff", "target_date"]
                    .iter()
                    .any(|word| self.node.raw_code.contains(word));
                if names_a_window || whole.vars_read.iter().any(is_ours) {
                    return Err(error);
                }
                None
            }
            style => style?,
        };
        let form = match &style {
            Some(style) if style.has(&Channel::Microbatch) => {
                Form::Batches(self.node.batch_size().unwrap_or(Unit::Day))
            }
            Some(style) if style.has(&Channel::OneDay) => Form::Days,
            Some(_) => Form::Windowed,
            None if self.node.raw_code.contains(PERIOD_FILTER) => Form::Windowed,
            None if self.node.materialized() == "insert_by_period" => Form::Windowed,
            None => Form::Plain,
        };
        Ok((form, style.unwrap_or(Style(Vec::new()))))
    }

    /// A model may read a var and still not use it, or use it in a comment alone.
    fn require_both_bounds(&self, day: Window) -> Result<()> {
        let sql = |window: Window| {
            Ok::<_, Error>(self.later_run(window.into(), self.pinned_today(), false)?.sql)
        };
        let bounds = [("start", widened(day, 40, 0)), ("end", widened(day, 0, 40))];
        let of_one_day = sql(day)?;
        for (bound, moved) in &bounds[..if self.form == Form::Days { 1 } else { 2 }] {
            if has_same_code(&sql(*moved)?, &of_one_day) {
                let hint = match self.form {
                    Form::Batches(_) => {
                        "give one of its inputs an `event_time`, so that dbt's filter has something to cut"
                    }
                    _ => {
                        "filter its input on both bounds, as {{ append_diff_window('column') }} does"
                    }
                };
                let name = &self.node.name;
                return Err(Error::refused(format!(
                    "the SQL of {name} does not change with the {bound} of the window"
                ))
                .hint(hint));
            }
        }
        Ok(())
    }

    fn is_read_by(&self, rendered: &Rendered) -> bool {
        rendered.queried_own_table || !scan::mentions(&rendered.sql, &self.shadow).is_empty()
    }

    /// The run's order was chosen from two sample windows, which this one must not contradict.
    pub fn require_as_planned(&self, rendered: &Rendered, span: Span) -> Result<()> {
        let is_surprise = (self.is_read_by(rendered) && !self.reads_itself)
            || (rendered.queried_own_table && !self.queries_itself);
        if !is_surprise {
            return Ok(());
        }
        let name = &self.node.name;
        Err(Error::refused(format!(
            "{name} reads itself in {span}, but not on the first or the last day of the range"
        ))
        .hint("guard the read with append_diff_first_run() or is_incremental(), not with dates"))
    }

    pub fn counts_days_from_today(&self) -> bool {
        self.style.has(&Channel::Offsets)
    }

    pub fn pinned_today(&self) -> Date {
        self.renderer.clock.today(&self.zone)
    }

    /// The day that offsets count from: the engine's own, which `--today` cannot pin.
    pub fn today(&self, connection: &mut dyn Connection) -> RunResult<Date> {
        if !self.counts_days_from_today() {
            return Ok(self.pinned_today());
        }
        let today = match self.env.warehouse.engine() {
            Ok(engine) if !self.counts_from_current_date => {
                engine.local_date(engine.epoch_now(), TimeType::Epoch, self.zone.name())
            }
            _ => "current_date".into(),
        };
        let answer = connection.query(&format!("select {today} as backstitch_today"))?;
        Ok(parse_date(answer.scalar().unwrap_or_default())?)
    }

    fn chunk(&self, span: Span, today: Date, is_first: bool) -> Chunk {
        let batch = Some((self.zone.instant(span.from.0), self.zone.instant(span.until.0)));
        let (zone, shadow) = (self.zone.clone(), Some(self.shadow.clone()));
        Chunk { window: span.days(), today, zone, shadow, is_first, batch }
    }

    /// What dbt would be asked for the model's first run. A plain model has no `window`.
    pub fn whole_request(&self, window: Option<Span>, today: Date) -> Request {
        let request = window.map(|span| self.later_request(span, today, true)).unwrap_or_default();
        Request {
            table_exists: Some(false),
            full_refresh: true,
            parents: self.parents(),
            ..request
        }
    }

    pub fn later_request(&self, span: Span, today: Date, is_first: bool) -> Request {
        Request {
            parents: self.parents(),
            ..self.style.request(self.node, &self.chunk(span, today, is_first))
        }
    }

    /// What `dbt run --vars` renders, with no shadow.
    pub fn request_of_dbt_run(&self, span: Span, today: Date) -> Request {
        self.style.request(self.node, &Chunk { shadow: None, ..self.chunk(span, today, false) })
    }

    fn parents(&self) -> std::collections::BTreeMap<String, Relation> {
        self.stand_ins.iter().map(|parent| (parent.id.clone(), parent.shadow.clone())).collect()
    }

    /// The query that would build the table from nothing.
    pub fn whole(&self, window: Option<Span>, today: Date) -> Result<Rendered> {
        let own = |window| self.render(&self.whole_request(window, today), window);
        match self.substitute.clone() {
            None => own(window),
            Some(Substitute::Sql { sql, header }) => {
                Ok(Rendered { sql, sql_header: header, ..Rendered::default() })
            }
            Some(Substitute::Around { before, window, after }) => {
                let rendered = own(window)?;
                Ok(Rendered { sql: before + &subquery(&rendered.sql) + &after, ..rendered })
            }
        }
    }

    /// The model's own SQL for one window, with its table there.
    pub fn later_run(&self, span: Span, today: Date, is_first: bool) -> Result<Rendered> {
        self.render(&self.later_request(span, today, is_first), Some(span))
    }

    /// A plain model's incremental query, which reads `this` or else the live table.
    pub fn daily_run(&self, this: Option<Relation>) -> Result<Rendered> {
        let (table_exists, parents) = (Some(true), self.parents());
        self.render(&Request { this, table_exists, parents, ..Request::default() }, None)
    }

    /// Whether a full refresh reads the table that it replaces, as one that keeps its own history does.
    pub fn full_refresh_reads_itself(&self) -> bool {
        let texts = self.renderer.full_refresh_texts(self.node).into_iter();
        let mut texts = texts.map(|sql| self.env.dialect().respelled(sql));
        texts.any(|sql| !scan::mentions(&sql, &self.node.relation()).is_empty())
    }

    fn render(&self, request: &Request, window: Option<Span>) -> Result<Rendered> {
        let mut rendered = self.renderer.render(self.node, request)?;
        rendered.sql = self.env.dialect().respelled(rendered.sql);
        StandIn::require_replaceable(&self.stand_ins, self.node, &rendered.sql)?;
        rendered.sql = StandIn::apply(self.env, &self.stand_ins, rendered.sql);
        for (input, preview) in &self.previews {
            let alias = self.env.dialect().quote_part(&input.name);
            rendered.sql = scan::replace_table(&rendered.sql, input, &subquery(preview), &alias);
        }
        rendered.sql_header = rendered.sql_header.map(|header| {
            StandIn::apply(self.env, &self.stand_ins, self.env.dialect().respelled(header))
        });
        if let Some(window) = window {
            self.refuse_the_live_table(&rendered.sql)?;
            if rendered.sql.contains(PERIOD_FILTER) {
                rendered.sql = rendered.sql.replace(PERIOD_FILTER, &self.period_filter(window)?);
            }
        }
        Ok(rendered)
    }

    fn period_filter(&self, window: Span) -> Result<String> {
        let field = self.node.setting("timestamp_field").as_str().ok_or_else(|| {
            Error::failed(format!(
                "{} has {PERIOD_FILTER}, but no `timestamp_field`",
                self.node.name
            ))
            .hint("name the column that the filter is on, in the model's config")
        })?;
        // The config holds SQL, not a name.
        const FIELD: &str = "backstitch_field";
        let time =
            TimeColumn { name: FIELD.into(), kind: TimeType::Timestamp, zone: self.zone.clone() };
        let dialect = self.env.dialect();
        Ok(format!(
            "({})",
            conditions::within(dialect, &time, window.into()).replace(&dialect.quote(FIELD), field)
        ))
    }

    fn refuse_the_live_table(&self, sql: &str) -> Result<()> {
        let live = self.node.relation();
        // Postgres cuts a long name with its suffix back to the live table's own.
        let suffix = self.shadow.name.get(live.name.len()..).unwrap_or_default();
        let suffixed = live.sibling(format!("{}{suffix}", live.name));
        let key = |table: &Relation| self.env.dialect().name_key(&table.name);
        let spellings = [live, suffixed].into_iter().filter(|name| key(name) != key(&self.shadow));
        match spellings.flat_map(|name| scan::mentions(sql, &name)).next() {
            Some(mention) => Err(Error::refused(format!(
                "{} names the live table, so a chunk would read the old rows",
                self.node.name
            ))
            .note(format!("its SQL has {}", &sql[mention]))
            .hint("read the table through {{ this }} or {{ append_diff_existing() }}")),
            None => Ok(()),
        }
    }

    /// `sql`, reading `table` where it read its own shadow.
    pub fn with_own_table(&self, sql: &str, table: &str) -> String {
        scan::replace_table(sql, &self.shadow, table, &self.env.dialect().quote(&self.shadow.name))
    }
}

fn widened(window: Window, before: i64, after: i64) -> Window {
    Window { from: add_days(window.from, -before), until: add_days(window.until, after) }
}

fn has_same_code(sql: &str, other: &str) -> bool {
    scan::code(sql).map(|token| token.text).eq(scan::code(other).map(|token| token.text))
}

/// The zone of a Treasure Data model's `td_interval`.
fn zone_in(sql: &str) -> Option<String> {
    let has_call = sql.to_lowercase().contains("td_");
    let question = crate::analysis::Question { sql, adapter: "trino", ..Default::default() };
    has_call.then(|| crate::analysis::analyze(&question).zone).flatten()
}
