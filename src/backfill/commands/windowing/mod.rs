//! For `convert`: whether daily runs over a window of days would keep a `table` model right. It sends no write.

mod answer;
mod evidence;
mod refusals;
mod upstream;

use std::collections::HashMap;

use jiff::civil::Date;

pub use self::answer::Windowing;
use self::answer::no_window;
use crate::analysis::{self, ClockUse, DailyCut, Obstacle, Question};
use crate::backfill::env::Env;
use crate::backfill::error::RunResult;
use crate::backfill::model::{Model, Query, Renderers, TimeHint, typed};
use crate::backfill::session::Session;
use crate::compare::{CompareSettings, Tracer};
use crate::error::{Error, Result};
use crate::project::Node;
use crate::render::{Mode, Request, ephemeral_name};
use crate::sql::scan;
use crate::sql::time::{TimeColumn, TimeType};
use crate::window::{Unit, add_days};

impl<'a> Windowing<'a> {
    /// Each run is to see the changes to the last `input_days` of the inputs.
    pub fn prove(env: &'a Env<'a>, node: &'a Node, input_days: u32) -> Result<Self> {
        refusals::require_plain_table(env.project, node)?;
        let mut session = Session::open(env)?;
        let renderers = Renderers::new(env, Mode::Auto);
        let (model, _) = super::unplanned::model(&renderers, node)?;
        refusals::require_plain_query(&model)?;

        let hint = TimeHint::of(node, None, &[]);
        let query = Query::of(&model, None, &hint, Some((&mut session, &renderers)))?;
        let proved = query.analysis.time.as_ref().map_err(|obstacle| blocked(node, obstacle))?;
        refusals::require_steady_days(&renderers, &model, &query)?;
        let time = query.time(&mut session, &model, |_, _| Ok(None))?;
        let mut time = time.ok_or_else(|| no_window(node, "no output column holds a time"))?;
        let grain = query.grain(&model, Some(&time))?;
        // A timestamp that names a day or a month belongs to that one in any zone.
        if time.kind == TimeType::Timestamp && grain != Unit::Hour && time.zone.name() != "UTC" {
            time.kind = TimeType::LocalTimestamp;
        }
        let daily = |grain| proved.daily(&time, grain).map_err(|obstacle| blocked(node, &obstacle));
        let own_grain = daily(grain)?.grain;
        let (deep, windowed) =
            upstream::through_tables(&mut session, &renderers, (&model, &query), &time)?;
        refusals::require_no_clock(
            node,
            &ClockUse::of(&deep.sql, None, &env.project.target.adapter),
        )?;

        let rows = evidence::RowProfile::count(&mut session, &model, &query, &time)?;
        let deep_grain =
            upstream::daily_cut(&deep, &time, deep.analysis.grain).map(|cut| cut.grain);
        let parents_grains = windowed.iter().filter_map(|parent| upstream::grain_of(parent));
        let grains = parents_grains.chain([rows.grain]).chain(deep_grain).chain([own_grain]);
        let mut cut = daily(grains.max_by_key(|grain| grain.hours()).unwrap_or(own_grain))?;
        let deep_reach = upstream::daily_cut(&deep, &time, cut.grain).map_or(0, |cut| cut.reach);
        // A parent may replace any day of its own window.
        let parents_days =
            windowed.into_iter().map(upstream::lookback_of).fold(input_days, u32::max);
        cut.reach = cut.reach.max(deep_reach) + (parents_days - input_days);

        let tracer = Tracer::new(env.project, env.warehouse, env.clock, []);
        let mut rules = tracer.rules(&mut session, node, &CompareSettings::default())?;
        rules.learn(&query.analysis);
        let evidence::RowProfile { days, count: rows, .. } = rows;
        let lookback = input_days + cut.reach;
        Ok(Windowing {
            time,
            cut,
            lookback,
            days,
            rows,
            session,
            renderers,
            model,
            query,
            deep,
            rules,
        })
    }

    /// The model's SQL, as dbt renders it.
    pub fn rendered_sql(&self) -> &str {
        &self.query.written
    }

    /// Whether only dbt can render the model.
    pub fn needs_dbt(&self) -> bool {
        self.query.look_ups.is_none()
    }

    /// The cut of `sql`, a rendering of the model, that limits its parents and does not look into
    /// them. The second value says whether another time zone would need other margins.
    pub fn cut_of(&mut self, sql: &str) -> Result<(DailyCut, bool)> {
        let (node, adapter) = (self.model.node, &self.model.env.project.target.adapter);
        let (sql, parents) = self.with_ephemerals_as_tables(sql)?;
        let mut tables = HashMap::new();
        for input in analysis::inputs(&sql, adapter) {
            let whole = format!("select * from {}", input.sql);
            let columns = self.session.describe(parents.get(&input.sql).unwrap_or(&whole))?;
            tables.insert(input, typed(&columns));
        }
        let analysis = analysis::analyze(&Question {
            sql: &sql,
            adapter,
            time_column: Some(&self.time.name),
            output: Some(&typed(&self.query.columns)),
            tables: Some(&tables),
            aggregates: self.renderers.aggregates(&mut self.session, &sql)?,
            ..Question::default()
        });
        let proved = analysis.time.map_err(|obstacle| blocked(node, &obstacle))?;
        let cut = proved.daily(&self.time, self.cut.grain).map_err(|it| blocked(node, &it))?;
        let mut depends_on_zone = false;
        for zone in ["UTC", "Asia/Tokyo", "America/New_York"] {
            let time = TimeColumn { zone: zone.parse()?, ..self.time.clone() };
            depends_on_zone |= proved.daily(&time, self.cut.grain).as_ref() != Ok(&cut);
        }
        Ok((cut, depends_on_zone))
    }

    /// `sql` with the same length, in which the CTE of each ephemeral parent has another name than
    /// the one that it is read by. Also the SQL of those parents, by that name.
    fn with_ephemerals_as_tables(&self, sql: &str) -> RunResult<(String, HashMap<String, String>)> {
        let Model { env, node, renderer, .. } = &self.model;
        let (manifest, mut sql, mut parents) =
            (&env.project.manifest, sql.to_owned(), HashMap::new());
        let ancestors = manifest.ancestors([node.unique_id.as_str()]);
        for parent in ancestors.into_iter().filter_map(|id| manifest.get(id)) {
            let name = ephemeral_name(&parent.alias);
            let definition = format!(" {name} as (");
            if parent.materialized() == "ephemeral" && sql.contains(&definition) {
                sql = sql.replacen(&definition, &definition.replacen('_', "x", 1), 1);
                let own =
                    env.dialect().respelled(renderer.render(parent, &Request::default())?.sql);
                parents.insert(name, scan::without_final_semicolon(&own).to_owned());
            }
        }
        Ok((sql, parents))
    }

    /// The first day that the run of `today` replaces.
    fn window_start(&self, today: Date) -> Date {
        self.cut.grain.floor(add_days(today, -i64::from(self.lookback))).max(self.days.from)
    }
}

fn blocked(node: &Node, obstacle: &Obstacle) -> Error {
    let error = no_window(node, &obstacle.reason);
    match obstacle.kind {
        "no time column" => error.hint("name its time column with `event_time` in its config"),
        _ => error,
    }
}
