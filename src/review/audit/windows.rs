//! Which subjects take a window, and what one window of the audit means for each.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use fancy_regex::Regex;
use jiff::civil::Date;

use super::AuditOptions;
use super::days::{self, Schedule, Stride};
use super::subjects::{AuditedModel, Subjects};
use super::windowed::{StartingState, Windowed};
use crate::analysis::{self, Question};
use crate::error::{Error, ErrorKind, Result};
use crate::project::Node;
use crate::render::channel::{Channel, Chunk};
use crate::render::style::Style;
use crate::render::{Renderer, Request};
use crate::review::plan::history_hook;
use crate::warehouse::{Connection, Dialect};
use crate::window::{Window, Zone, add_days, parse_date};

const USUAL_LOOKBACK: i64 = 7;

/// One call of dbt, and the comparisons after it.
#[derive(Debug, Clone, Copy)]
pub struct Round {
    pub window: Window,
    pub is_latest: bool,
    /// A model that takes one day builds every day of the window, and not just the last.
    pub has_every_day: bool,
}

impl Round {
    /// The days that a model that takes one day builds.
    pub fn single_days(self) -> Window {
        let last = Window::day(add_days(self.window.until, -1));
        if self.has_every_day { self.window } else { last }
    }

    pub fn built_by(self, windowed: &Windowed) -> Window {
        match () {
            () if windowed.is_fixed() => windowed.own,
            () if windowed.takes_one_day() => self.single_days(),
            () => self.window,
        }
    }
}

impl AuditedModel<'_> {
    /// Learns whether it takes a window. One that writes while it renders is refused.
    pub(super) fn find_window(
        &mut self,
        renderer: &Renderer,
        dialect: &dyn Dialect,
        session: &mut dyn Connection,
    ) -> Result<()> {
        let node = self.node;
        if node.resource_type != "model" || node.is_python() {
            return Ok(());
        }
        refuse_writes(renderer, node)?;
        let has_time = self.live.as_ref().is_none_or(|live| self.time_in(&live.columns).is_some());
        let Some(style) = style(renderer, node, &self.zone, has_time) else { return Ok(()) };

        let today = renderer.clock.today(&self.zone);
        let chunk = Chunk::sample(today, self.zone.clone(), None);
        let request = Request { table_exists: Some(true), ..style.request(node, &chunk) };
        let sql = renderer.render(node, &request).ok().map(|rendered| rendered.sql);
        if let Some(zone) = sql.as_deref().and_then(|sql| zone_in(renderer, sql)) {
            self.zone = zone;
        }
        let own = match style.0.is_empty() {
            true => range_of_hook(node, self.zone.day_of(renderer.clock.started)),
            false => Some(own_window(renderer, node, &self.zone)?),
        };
        let start =
            StartingState::find(renderer, dialect, session, self, &request, sql.as_deref())?;
        self.windowed = own.map(|own| Windowed { style, own, start });
        Ok(())
    }

    /// The first day of its history: its `begin`, or the live table's first if that is earlier.
    fn first_day(&self) -> Option<Date> {
        let first_live = self.live_days().and_then(|days| days.first().copied());
        self.node.begin().ok().flatten().into_iter().chain(first_live).min()
    }
}

impl Subjects<'_> {
    /// Vars reach every model of one dbt call, so all share each window.
    pub fn schedule(&self, options: &AuditOptions) -> Result<Schedule> {
        let windowed = || self.list.iter().filter_map(|s| Some((s, s.windowed.as_ref()?)));
        let from = windowed().map(|(_, windowed)| windowed.own.from).min();
        let until = windowed().map(|(_, windowed)| windowed.own.until).min();
        let Some((from, until)) = from.zip(until) else { return Ok(Schedule::default()) };
        let latest = Window { from, until };

        let daily = || windowed().filter(|(_, windowed)| windowed.takes_one_day());
        let stride = match () {
            () if daily().any(|(s, _)| s.node.materialized() == "table") => Stride::DayAWindow,
            () if daily().next().is_some() => Stride::DayARun,
            () => Stride::Any,
        };
        let with_history = || windowed().map(|(s, _)| s).filter(|s| s.live.is_some());
        if !options.fail_on_diff && !options.chooses_days() {
            let live: BTreeSet<Date> =
                with_history().filter_map(AuditedModel::live_days).flatten().copied().collect();
            let diffs = self.list.iter().filter_map(|subject| subject.change.diff.as_deref());
            let named: Vec<_> = diffs.flat_map(days::named_in).collect();
            return Ok(Schedule::sample(latest, &live, &named, stride));
        }
        let until = options.until.unwrap_or(latest.until);
        let usual_start = add_days(until, -latest.days());
        let first = with_history().filter_map(AuditedModel::first_day).fold(usual_start, Date::min);
        let range = Window::new(options.from.unwrap_or(first), until)?;
        Ok(Schedule::all(range, latest.days(), stride))
    }

    /// The days of the round that the subject at `at` has all its input for, and should have built.
    pub fn days_to_compare(
        &self,
        at: usize,
        round: Round,
        options: &AuditOptions,
    ) -> Option<Window> {
        let subject = &self.list[at];
        let mut window = round.built_by(subject.windowed.as_ref()?);
        for windowed in self.with_ancestors(at).filter_map(|at| self.list[at].windowed.as_ref()) {
            let built = round.built_by(windowed);
            if windowed.is_fixed() && !round.is_latest {
                return None;
            }
            window.from = window.from.max(built.from);
            window.until = window.until.min(built.until);
        }
        match subject.first_day().filter(|_| options.from.is_none()) {
            Some(first) if first < window.until => window.from = window.from.max(first),
            Some(_) if !round.is_latest => return None,
            _ => {}
        }
        let has_history = round.is_latest || subject.live.is_some();
        (has_history && window.from < window.until).then_some(window)
    }

    pub fn hides_history(&self, at: usize) -> bool {
        let subject = &self.list[at];
        let mut windowed = self.with_ancestors(at).filter_map(|at| self.list[at].windowed.as_ref());
        (subject.windowed.is_some() && subject.live.is_some())
            && (subject.live_days().is_none() || windowed.any(Windowed::is_fixed))
    }
}

fn refuse_writes(renderer: &Renderer, node: &Node) -> Result<()> {
    for table_exists in [true, false] {
        let request = Request { table_exists: Some(table_exists), ..Request::default() };
        if let Err(error) = renderer.render(node, &request)
            && error.kind == ErrorKind::Refused
        {
            let message = format!("{} could write outside the sandbox", node.name);
            return Err(Error { hint: None, ..error.during(message) }
                .hint("move the statement into a hook, which an audit leaves out"));
        }
    }
    Ok(())
}

/// How a window reaches the model, if it takes one and its rows can be told apart by time.
pub(super) fn style(
    renderer: &Renderer,
    node: &Node,
    zone: &Zone,
    has_time: bool,
) -> Option<Style> {
    let sample = Chunk::sample(renderer.clock.today(zone), zone.clone(), Some(node.relation()));
    let detected = Style::detect(renderer, node, &sample, None).ok().flatten().filter(|_| has_time);
    let ours =
        || Channel::Bounds { from: "append_diff_from".into(), until: "append_diff_until".into() };
    detected
        .or((node.materialized() == "append_diff").then(|| Style(vec![ours()])))
        .or(history_hook(node).filter(|_| has_time).map(|_| Style(Vec::new())))
}

/// The zone that the model gives to `td_interval` or `td_time_range`.
fn zone_in(renderer: &Renderer, sql: &str) -> Option<Zone> {
    let adapter = &renderer.project.target.adapter;
    analysis::analyze(&Question { sql, adapter, ..Question::default() }).zone?.parse().ok()
}

/// The days that the pre-hook's range stands for: `-7d/0d`, `-10d/-20d` or `-7d/2024-06-11`.
fn range_of_hook(node: &Node, today: Date) -> Option<Window> {
    static RANGE: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r#"["']-([1-9][0-9]*)d(?:/(?:([-+]?[0-9]+)d|([0-9-]{10})))?\\?["']"#;
        Regex::new(pattern).expect("a valid pattern")
    });
    let Some(range) = RANGE.captures(history_hook(node)?).ok()? else {
        return Some(Window { from: add_days(today, -USUAL_LOOKBACK), until: today });
    };
    let number = |at| range.get(at).and_then(|found| found.as_str().parse::<i64>().ok());
    let until = match range.get(3) {
        Some(date) => date.as_str().parse().ok()?,
        None => add_days(today, number(2).unwrap_or(0)),
    };
    Some(Window { from: add_days(until, -number(1)?), until })
}

fn own_window(renderer: &Renderer, node: &Node, zone: &Zone) -> Result<Window> {
    let project = renderer.project;
    let day = |name| {
        let text = project.var_text(&node.package_name, name)?.filter(|text| !text.is_empty());
        text.map(|text| parse_date(&text)).transpose()
    };
    let one_day =
        day("target_date").ok().flatten().filter(|_| project.cli_vars.contains_key("target_date"));
    let until = day("append_diff_until")?
        .or(one_day.map(|day| add_days(day, 1)))
        .or(renderer.clock.pinned)
        .or(day("append_diff_today")?)
        .unwrap_or(renderer.clock.today(zone));
    let is_written = node.json()["unrendered_config"].get("lookback").is_some();
    let lookback =
        node.setting("lookback").as_i64().filter(|_| is_written).unwrap_or(USUAL_LOOKBACK);
    Window::new(day("append_diff_from")?.unwrap_or(add_days(until, -lookback.max(1))), until)
}
