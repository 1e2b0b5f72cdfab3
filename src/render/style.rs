//! How a window reaches a model: which vars it reads, and their values for one chunk.

use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use super::{Renderer, Request};
use crate::error::{Error, Result, nearest};
use crate::project::{Node, Vars, Yaml};
use crate::sql::Relation;
use crate::window::{Window, Zone, add_days, days_between};

const OURS: [&str; 2] = ["append_diff_from", "append_diff_until"];
const RANGE: &str = "append_diff_range";
const OFFSETS: [&str; 2] = ["append_diff_start", "append_diff_end"];
const ONE_DAY: &str = "target_date";

/// One way of taking a window. A model may use several at once.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Channel {
    /// Two ISO dates, the second not included: our vars, or the user's own.
    Bounds {
        from: String,
        until: String,
    },
    /// Treasure Data's `-10d/2024-06-11`.
    Range,
    /// Days from the engine's today, both included.
    Offsets,
    OneDay,
    /// dbt filters the inputs that have an `event_time`.
    Microbatch,
}

impl Channel {
    fn bounds([from, until]: [&str; 2]) -> Self {
        Channel::Bounds { from: from.into(), until: until.into() }
    }

    fn names(&self) -> Vec<&str> {
        match self {
            Channel::Bounds { from, until } => vec![from, until],
            Channel::Range => vec![RANGE],
            Channel::Offsets => OFFSETS.into(),
            Channel::OneDay => vec![ONE_DAY],
            Channel::Microbatch => vec![],
        }
    }

    fn values(&self, Window { from, until }: Window, today: Date) -> Vec<Yaml> {
        let text = |date: Date| Yaml::Text(date.to_string());
        match self {
            Channel::Bounds { .. } => vec![text(from), text(until)],
            // Dated, so that midnight cannot move it.
            Channel::Range => vec![Yaml::Text(format!("-{}d/{until}", days_between(from, until)))],
            Channel::Offsets => vec![
                Yaml::Int(days_between(today, from)),
                Yaml::Int(days_between(today, until) - 1),
            ],
            Channel::OneDay => vec![text(from)],
            Channel::Microbatch => vec![],
        }
    }
}

/// One window of one model, and the table that it is rendered against.
#[derive(Debug, Clone)]
pub struct Chunk {
    pub window: Window,
    /// The day that offsets count from.
    pub today: Date,
    pub zone: Zone,
    /// The table that stands in for the live one. None renders as `dbt run --vars` would.
    pub shadow: Option<Relation>,
    /// No rows come before this chunk.
    pub is_first: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Style(pub Vec<Channel>);

impl Style {
    /// Learns the style by rendering `sample` with every known var set, and seeing which are read.
    /// `own` holds `--from-var` and `--until-var`. None means that the model takes no window.
    pub fn detect(
        renderer: &Renderer,
        model: &Node,
        sample: &Chunk,
        own: Option<[&str; 2]>,
    ) -> Result<Option<Style>> {
        let mut all =
            vec![Channel::bounds(OURS), Channel::Range, Channel::Offsets, Channel::OneDay];
        all.extend(own.filter(|own| *own != OURS).map(Channel::bounds));
        let is_microbatch = model.is_microbatch();
        all.extend(is_microbatch.then_some(Channel::Microbatch));
        let all = Style(all);
        let mut read = renderer
            .render(model, &all.request(model, &Chunk { is_first: false, ..sample.clone() }))?
            .vars_read;
        if sample.is_first {
            read.extend(renderer.render(model, &all.request(model, sample))?.vars_read);
        }

        let mut channels = Vec::new();
        for channel in all.0 {
            let (found, missing): (Vec<&str>, Vec<&str>) =
                channel.names().into_iter().partition(|name| read.contains(*name));
            let was_named = own.is_some_and(|own| channel == Channel::bounds(own));
            match missing.first() {
                None => channels.push(channel),
                Some(missing) if was_named || !found.is_empty() => {
                    let error =
                        Error::refused(format!("{} does not read the var `{missing}`", model.name));
                    let others =
                        read.iter().map(String::as_str).filter(|name| !found.contains(name));
                    return Err(error.hint(match nearest(missing, others) {
                        Some(near) => format!("it reads `{near}`: is that misspelled?"),
                        None => {
                            "a chunk needs both of its bounds: filter the model's input on each"
                                .into()
                        }
                    }));
                }
                Some(_) => {}
            }
        }
        Ok((!channels.is_empty()).then_some(Style(channels)))
    }

    /// As `detect`, but a model that takes no window is refused.
    pub fn require(
        renderer: &Renderer,
        model: &Node,
        sample: &Chunk,
        own: Option<[&str; 2]>,
    ) -> Result<Style> {
        if let Some(style) = Style::detect(renderer, model, sample, own)? {
            return Ok(style);
        }
        let read = renderer.render(model, &Style(Vec::new()).request(model, sample))?.vars_read;
        let known = || OURS.into_iter().chain(OFFSETS).chain([RANGE, ONE_DAY]);
        let mut error = Error::refused(format!(
            "{} reads no window var, so every chunk would hold the same rows",
            model.name
        ));
        for name in &read {
            if let Some(near) = known().find(|known| strsim::damerau_levenshtein(name, known) <= 2)
            {
                error = error.note(format!("it reads `{name}`: did you mean `{near}`?"));
            }
        }
        Err(error.hint("filter its input with {{ append_diff_window('column') }}, or name its own vars with --from-var and --until-var"))
    }

    pub fn has(&self, channel: &Channel) -> bool {
        self.0.contains(channel)
    }

    /// The vars that carry `window`.
    pub fn vars(&self, window: Window, today: Date) -> Vars {
        let pairs = self
            .0
            .iter()
            .flat_map(|channel| channel.names().into_iter().zip(channel.values(window, today)));
        pairs.map(|(name, value)| (name.to_owned(), value)).collect()
    }

    pub fn request(&self, model: &Node, chunk: &Chunk) -> Request {
        let mut vars = self.vars(chunk.window, chunk.today);
        vars.insert("append_diff_timezone".into(), chunk.zone.name().into());
        let batch = [chunk.window.from, chunk.window.until].map(|day| chunk.zone.midnight(day));
        let batch = self.has(&Channel::Microbatch).then_some(batch.into());
        let Some(shadow) = &chunk.shadow else {
            return Request { vars, batch, ..Request::default() };
        };
        let suffix = shadow.name.get(model.alias.len()..).unwrap_or_default();
        vars.insert("append_diff_first_run_flag".into(), Yaml::Bool(chunk.is_first));
        vars.insert("append_diff_existing_table_prefix".into(), "".into());
        vars.insert("append_diff_existing_table_suffix".into(), suffix.into());
        Request { vars, batch, this: Some(shadow.clone()), table_exists: Some(true) }
    }
}

impl Chunk {
    /// The ten days before `today`, for when any window will do.
    pub fn sample(today: Date, zone: Zone, shadow: Option<Relation>) -> Self {
        Chunk {
            window: Window { from: add_days(today, -10), until: today },
            today,
            zone,
            shadow,
            is_first: false,
        }
    }
}
