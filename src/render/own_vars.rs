//! `--from-var` and `--until-var`: learning from the model how their values must be written.

use super::Renderer;
use super::bounds::{Bound, BoundsModel, sample_window};
use super::channel::{Channel, Chunk};
use super::introspect::{CacheFor, Question};
use super::reach::ReachableCode;
use super::style::Style;
use crate::error::{Error, Result};
use crate::project::{Node, Yaml};
use crate::warehouse::Column;

pub struct OwnVars<'a> {
    pub renderer: &'a Renderer<'a>,
    pub model: &'a Node,
    pub names: [&'a str; 2],
    pub sample: &'a Chunk,
}

impl OwnVars<'_> {
    /// The channels to try for a first render: the window's edges, with or without a time of day.
    pub fn plain_channels(&self) -> [Channel; 2] {
        self.with_subject(&Style(Vec::new()), |subject| subject.plain_bounds())
            .map(|bound| self.channel([bound.clone(), bound]))
    }

    /// The channel whose values cover a window exactly. The model renders with `usual` and `others`.
    pub fn exact_channel(&self, usual: &Channel, others: &Style) -> Result<Channel> {
        let usual = match usual {
            Channel::Adjusted { bounds, .. } => bounds[0].clone(),
            _ => Bound::default(),
        };
        let stated = &self.model.setting("meta")["append_diff"]["until_var"];
        let bounds = match stated.as_str() {
            _ if stated.is_null() => self.with_subject(others, |subject| subject.bounds(&usual))?,
            Some("exclusive") => [usual.clone(), usual],
            Some("inclusive") => {
                let time = usual.time.replace("00:00:00", "23:59:59.999999");
                [usual, Bound { is_day_before: true, time, ..Bound::default() }]
            }
            _ => {
                let name = &self.model.name;
                return Err(Error::failed(format!("the `until_var` of {name} is {stated}"))
                    .hint("set `meta.append_diff.until_var` to `exclusive` or `inclusive`"));
            }
        };
        Ok(self.channel(bounds))
    }

    fn channel(&self, bounds: [Bound; 2]) -> Channel {
        let [from, until] = self.names.map(str::to_owned);
        match bounds.iter().all(|bound| *bound == Bound::default()) {
            true => Channel::Bounds { from, until },
            false => Channel::Adjusted { from, until, bounds },
        }
    }

    fn with_subject<T>(&self, others: &Style, body: impl FnOnce(&BoundsModel) -> T) -> T {
        let window = sample_window(self.sample.today);
        let render = |values: [String; 2]| {
            let branch = |is_first| {
                let chunk = Chunk { window, is_first, ..self.sample.clone() };
                let mut request = others.request(self.model, &chunk);
                let names = self.names.map(str::to_owned);
                request.vars.extend(names.into_iter().zip(values.clone().map(Yaml::Text)));
                Ok(self.renderer.render(self.model, &request)?.sql)
            };
            [false, true].into_iter().filter(|it| !it || self.sample.is_first).map(branch).collect()
        };
        body(&BoundsModel {
            model: &self.model.name,
            adapter: &self.renderer.project.target.adapter,
            vars: self.names,
            time_separator: self.time_separator(),
            window,
            render: &render,
            columns_of: &|table| self.columns_of(table),
        })
    }

    /// What stands between the date and the time in the vars' defaults, if they have a time.
    fn time_separator(&self) -> Option<char> {
        let project = self.renderer.project;
        let separator = |text: &str| {
            let mark = text.get(10..14).filter(|time| time.ends_with(':'))?.chars().next();
            mark.filter(|mark| [' ', 'T'].contains(mark))
        };
        let reach = ReachableCode::of(project, self.model);
        self.names.into_iter().find_map(|name| {
            let set = project.var(&self.model.package_name, name).and_then(Yaml::text);
            set.into_iter().chain(reach.defaults_of(name)).find_map(|text| separator(&text))
        })
    }

    fn columns_of(&self, table: &str) -> Option<Vec<Column>> {
        // The model's own table may not exist yet, and it is the inputs that a window limits.
        if self
            .sample
            .shadow
            .iter()
            .any(|shadow| shadow.sql().eq_ignore_ascii_case(&table.replace('`', "\"")))
        {
            return Some(Vec::new());
        }
        let question = Question::Query(format!("select * from {table} where 1 = 0"));
        Some(self.renderer.memory.answer(&question, CacheFor::Always).ok()??.ok()?.columns)
    }
}
