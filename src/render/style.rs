//! The window vars that a model reads, and the request that renders one chunk with them.

use jiff::civil::Date;
use serde::{Deserialize, Serialize};

pub use super::bounds::Bound;
use super::channel::{Channel, Chunk};
use super::{FIRST_RUN_FLAG, Request};
use crate::project::{Node, Vars, Yaml};
use crate::window::Window;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Style(pub Vec<Channel>);

impl Style {
    pub fn has(&self, channel: &Channel) -> bool {
        self.0.contains(channel)
    }

    /// Whether the model's own end var names the last day or instant, not the one after.
    pub fn has_inclusive_end(&self) -> bool {
        self.own_end().is_some_and(|end| end.is_day_before)
    }

    /// Whether the SQL stops at `23:59:59` or the like. A row later in that second then falls
    /// between two chunks, though one query over both would have it.
    pub fn skips_last_second(&self) -> bool {
        self.own_end().is_some_and(|end| end.skips_last_second)
    }

    fn own_end(&self) -> Option<&Bound> {
        self.0.iter().find_map(|channel| match channel {
            Channel::Adjusted { bounds: [_, end], .. } => Some(end),
            _ => None,
        })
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
        let batch = self.has(&Channel::Microbatch).then_some(chunk.batch.unwrap_or(batch.into()));
        let Some(shadow) = &chunk.shadow else {
            return Request { vars, batch, ..Request::default() };
        };
        let suffix = shadow.name.get(model.alias.len()..).unwrap_or_default();
        vars.insert(FIRST_RUN_FLAG.into(), Yaml::Bool(chunk.is_first));
        vars.insert("append_diff_existing_table_prefix".into(), "".into());
        vars.insert("append_diff_existing_table_suffix".into(), suffix.into());
        Request {
            vars,
            batch,
            this: Some(shadow.clone()),
            table_exists: Some(true),
            ..Request::default()
        }
    }
}
