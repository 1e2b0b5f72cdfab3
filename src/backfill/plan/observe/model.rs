//! The first look at the model, and at the live table by its time column.

use crate::backfill::error::RunResult;
use crate::backfill::ledger::{Run, Spec};
use crate::backfill::live::LiveTable;
use crate::backfill::model::{
    Form, Hooks, MethodConstraints, Model, Query, Setting, Strategy, TimeHint, choose, time_type_in,
};
use crate::backfill::moment::Moments;
use crate::backfill::session::Session;
use crate::error::Result;
use crate::sql::time::TimeColumn;
use crate::warehouse::find;
use crate::window::{Moment, Span, Unit, Window, add_days};

use super::Observer;
use crate::backfill::plan::columns::Treatment;
use crate::backfill::plan::work::Work;

impl<'a> Observer<'_, 'a> {
    /// Renders the model for a likely range, to learn its time column, and then looks at the live table by that.
    pub(super) fn look_at_model(
        &self,
        session: &mut Session<'a>,
        spec: &Spec,
    ) -> RunResult<Work<'a>> {
        let Observer { node, context, .. } = *self;
        match &context.treatment {
            Treatment::Columns(refill) => return self.look_at_refill(session, spec, refill),
            Treatment::Edit(edit) => return self.look_at_edit(session, spec, edit),
            _ => {}
        }
        let setting = self.setting(session, spec)?;
        let days = setting.days;
        let mut model = Model::verified(context.renderers, node, setting)?;
        // A window counts from the start of its run. With none, each moment has its own clock.
        if model.form == Form::Plain {
            model.renderer = context.renderers.at(context.clock);
        }
        let window = (model.form != Form::Plain).then_some(days.into());
        self.look_at_query(session, spec, model, (window, &self.time_hint()))
    }

    pub(super) fn look_at_query(
        &self,
        session: &mut Session<'a>,
        spec: &Spec,
        model: Model<'a>,
        (window, hint): (Option<Span>, &TimeHint),
    ) -> RunResult<Work<'a>> {
        let (env, table) = (session.env, self.table);
        let mut query = Query::of(&model, window, hint, Some((session, self.context.renderers)))?;
        let stored = spec.job.as_ref().and_then(|job| job.time_type);
        let time = query.time(session, &model, |session, column| {
            if stored.is_some() || !table.exists() {
                return Ok(stored);
            }
            // The live table gives a value at no cost, where the model's query may take hours.
            let own = LiveTable::describe(session, &table.live, None)?.columns;
            let own = find(&own, &column.name).filter(|own| own.data_type == column.data_type);
            let kind = crate::sql::time::TimeType::of(&column.data_type);
            let Some((own, kind)) = own.zip(kind) else { return Ok(None) };
            time_type_in(
                session,
                &session.name(&table.live),
                &TimeColumn { name: own.name.clone(), kind, zone: model.zone.clone() },
            )
        })?;
        if time.is_none() {
            query.forget_time();
        }
        let strategy = Strategy::of(&model, &query.columns, time.as_ref())?;
        let choice = choose(&model, &query, &MethodConstraints::default())?;
        let work = Work {
            grain: query.grain(&model, time.as_ref())?,
            today: (env.today)(&model.zone),
            follows_the_clock: false,
            small_input_bytes: None,
            is_shared_by_threads: false,
            moments: Moments::One,
            one_query: None,
            joining: None,
            asks_for_undated_rows: false,
            live: LiveTable::default(),
            hooks: Hooks::default(),
            reach: None,
            fingerprint: String::new(),
            rewrite: None,
            model,
            query,
            time,
            choice,
            strategy,
        };
        Ok(Work { live: self.look_at_live(session, &work)?, ..work })
    }

    pub(super) fn setting(&self, session: &Session, spec: &Spec) -> Result<Setting<'_>> {
        let options = self.context.options;
        Ok(Setting {
            clock: spec.clock(),
            zone: options.zone.clone(),
            own_vars: options.own_vars(),
            shadow: self.table.live.sibling(&spec.shadow),
            stand_ins: &self.context.stand_ins,
            days: self.likely_days(session)?,
        })
    }

    pub(super) fn likely_days(&self, session: &Session) -> Result<Window> {
        let (env, options) = (session.env, self.context.options);
        let today =
            (env.today)(&options.zone.clone().map_or_else(|| env.project.zone(self.node), Ok)?);
        let until = options.until.map_or(today, |until| Unit::Day.ceil(until).date());
        let from = self
            .resumed
            .and_then(Run::range)
            .map(|range| range.from)
            .or(options.from)
            .or(self.node.begin_moment()?);
        Ok(Window { from: from.map_or(until, Moment::date).min(add_days(until, -1)), until })
    }

    pub(super) fn time_hint(&self) -> TimeHint {
        let options = self.context.options;
        let mut hint = TimeHint::of(self.node, options.time_column.as_deref(), &options.key);
        // What the analysis would choose may change with the columns of the inputs.
        let stored = self
            .resumed
            .and_then(|run| run.spec.days.as_ref())
            .map(|days| days.time_column.clone());
        hint.column = hint.column.or(stored);
        hint
    }
}
