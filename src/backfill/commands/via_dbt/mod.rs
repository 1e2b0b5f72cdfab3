//! `--via-dbt`: one `dbt run --vars` for each window, in order, with progress kept in a local file.

mod guards;
mod progress_file;

use jiff::civil::Date;

use self::progress_file::{FORMAT, ProgressFile, Record};
use super::unplanned;
use crate::backfill::env::Env;
use crate::backfill::error::RunResult;
use crate::backfill::fill::Fill;
use crate::backfill::ledger::{Days, Part, Run, RunKind, Spec};
use crate::backfill::model::{
    Form, Model, Query, Renderers, Setting, TimeHint, fingerprint, stored_fingerprint,
};
use crate::backfill::plan::resume::{self, Identity};
use crate::backfill::plan::{Chunking, Options, Queue, Sizing, Step, no_first_day};
use crate::backfill::report::{Outcome, Outline, Preview, Report, Summary};
use crate::backfill::selected::Selected;
use crate::backfill::session::Session;
use crate::error::{Error, Result};
use crate::project::Yaml;
use crate::window::{Span, Unit};

pub struct ViaDbt<'a> {
    model: Model<'a>,
    file: ProgressFile,
    record: Record,
    range: Span,
    chunking: Chunking,
    has_table: bool,
    is_widened: bool,
}

impl<'a> ViaDbt<'a> {
    /// Sends no write.
    pub fn plan(env: &'a Env<'a>, selected: &Selected<'a>, options: &Options) -> Result<Self> {
        let ([node], [_]) = (&selected.tables()?[..], &selected.nodes[..]) else {
            return Err(Error::failed("--via-dbt takes one model at a time")
                .hint("run it for each model, parents first"));
        };
        let (node, live) = (*node, node.relation());
        let has_table = env.dialect().kind((env.connect)()?.as_mut(), &live)?.is_some();
        if node.materialized() == "incremental" && !has_table && !node.is_microbatch() {
            let command = env.dbt_command(&["run", "--empty", "--select", &node.label()]);
            return Err(Error::refused(format!("{live} does not exist, and the first run of an incremental model ignores the window"))
                .hint(format!("make the table first, with `{command}`")));
        }
        let file = ProgressFile::of(env.project, live.clone());
        let unfinished = if options.restart { None } else { file.read()? };
        let so_far = unfinished.as_ref().and_then(|record| record.spec.days.as_ref());
        let from = options.from.or(so_far.map(|days| days.range.from)).or(node.begin_moment()?);
        let zone = options.zone.clone().map_or_else(|| env.project.zone(node), Ok)?;
        let asked = Span::new(
            from.ok_or_else(|| no_first_day(&node.name))?,
            options.until.unwrap_or((env.today)(&zone).into()),
        )?;

        let clock = unfinished.as_ref().map_or(env.clock, |record| record.spec.clock());
        let (own_vars, days) = (options.own_vars(), asked.days());
        let setting = Setting {
            clock,
            zone: options.zone.clone(),
            own_vars,
            shadow: live,
            stand_ins: &[],
            days,
        };
        let renderers = Renderers::new(env, options.renderer);
        let model = Model::new(&renderers, node, setting)?;
        let hint = TimeHint::of(node, options.time_column.as_deref(), &[]);
        let query =
            Query::of(&model, (model.form != Form::Plain).then_some(days.into()), &hint, None)?;
        guards::require_windows_to_add_up(&model, &query, options.no_probe)?;

        let (sizing, grain) = match model.form {
            Form::Days => (Sizing::Fixed(Unit::Day.times(1)), Unit::Day),
            Form::Batches(size) => (options.period.unwrap_or(Sizing::Auto), size),
            _ => (options.period.unwrap_or(Sizing::Auto), query.grain(&model, None)?),
        };
        // Window vars hold dates.
        let grain = if grain == Unit::Hour { Unit::Day } else { grain };
        let (range, chunking) = (asked.widened_to(grain), Chunking::by_time(sizing, grain, false));
        sizing.check(range)?;
        let days = Days {
            range,
            asked_until: options.until,
            unit: chunking.unit(),
            zone: model.zone.name().into(),
            time_column: String::new(),
        };
        let spec = Spec { days: Some(days), ..Spec::new(env, RunKind::InPlace) };
        let record = match unfinished {
            Some(record) => require_same_run(&model, record, spec)?,
            None => Record {
                version: FORMAT,
                fingerprint: fingerprint(&model, &spec, None)?,
                spec,
                done: Vec::new(),
            },
        };
        if has_table {
            let asked = options.time_column.as_deref();
            // Only an engine of ours has a session.
            let mut session = Session::open(env).ok();
            let time = unplanned::time_choice(
                session.as_mut(),
                &renderers,
                node,
                (asked, model.zone.clone()),
            )?;
            let mut connection = (env.connect)()?;
            if asked.is_some() {
                let live = node.relation();
                time.among(&env.dialect().columns(connection.as_mut(), &live)?, &live.to_string())?;
            }
            guards::require_strategy_to_fit(
                connection.as_mut(),
                &model,
                &time,
                range,
                &range.minus(record.done.clone()),
            )?;
        }
        Ok(ViaDbt { model, file, record, range, chunking, has_table, is_widened: range != asked })
    }

    fn left(&self) -> Vec<Span> {
        self.range.minus(self.record.done.iter().copied())
    }

    fn parts_left(&self) -> Vec<Part> {
        self.left().into_iter().map(Part::Time).collect()
    }

    fn own_outline(&self) -> Outline {
        let mut remarks = vec![
            "dbt writes each window straight into the live table, by the model's own strategy"
                .to_owned(),
            "There is no shadow, no check of the rows and no rollback".into(),
        ];
        remarks.extend(self.is_widened.then(|| {
            format!(
                "The range is widened to {}, so that no row is built from a part of its input",
                self.range
            )
        }));
        let period = match self.chunking {
            Chunking::Every { period, .. } => period.to_string(),
            _ => "auto".into(),
        };
        Outline {
            range: Some(self.range),
            timezone: self.model.zone.name().into(),
            period,
            resumed: !self.record.done.is_empty(),
            steps: vec![Step::Fill {
                windows: self.left(),
                buckets: Vec::new(),
                chunking: self.chunking,
                threads: 1,
                compares: false,
            }],
            remarks,
            ..Outline::new(self.model.env, self.model.node, "dbt", RunKind::InPlace)
        }
    }

    pub fn outline(&self) -> Report<Outline> {
        Report::of_one(self.own_outline())
    }

    pub fn previews(&self) -> Result<impl Iterator<Item = Result<Preview>>> {
        let (model, today) = (&self.model, self.today()?);
        Ok(Queue::new(&self.parts_left(), self.chunking).forecast().filter_map(Part::span).map(
            move |span| {
                let sql =
                    model.renderer.render(model.node, &model.request_of_dbt_run(span, today))?.sql;
                Ok(Preview {
                    part: Part::Time(span),
                    vars: Yaml::Map(model.style.vars(span.days(), today)).to_json(),
                    sql,
                })
            },
        ))
    }

    fn today(&self) -> RunResult<Date> {
        match self.model.counts_days_from_today() {
            true => self.model.today((self.model.env.connect)()?.as_mut()),
            false => Ok(self.model.pinned_today()),
        }
    }

    pub fn run(self) -> Result<Report<Summary>> {
        let (_lock, mut record, mut chunks) = (self.file.lock()?, self.record.clone(), 0);
        let done: Vec<Part> = record.done.iter().copied().map(Part::Time).collect();
        let fill = Fill {
            env: self.model.env,
            model: self.model.node.label(),
            is_in_group: false,
            done: &done,
            left: &self.parts_left(),
            is_unbounded: false,
            chunking: self.chunking,
            in_order: true,
        };
        let filled = fill.run(vec![(&mut record, &mut chunks)], |(record, chunks), part| {
            let span = part.span().unwrap_or(self.range);
            self.run_window(span)?;
            record.done = Span::join(record.done.iter().copied().chain([span]));
            **chunks += 1;
            Ok(self.file.save(record).map(|()| None)?)
        });
        filled.map_err(|failure| {
            Error::from(failure)
                .note("the windows that are done are in the live table")
                .hint("run the same command again; it resumes where this one stopped")
        })?;
        self.file.remove()?;
        Ok(Report::of_one(Summary {
            outcome: Outcome::Published,
            chunks,
            ..Summary::unchanged(&self.own_outline())
        }))
    }

    fn run_window(&self, span: Span) -> RunResult<()> {
        let (model, env, window) = (&self.model, self.model.env, span.days());
        let mut arguments = vec!["run".into(), "--select".into(), model.node.selector()];
        if matches!(model.form, Form::Batches(_)) {
            arguments.extend([
                format!("--event-time-start={}", window.from),
                format!("--event-time-end={}", window.until),
            ]);
        }
        loop {
            let today = self.today()?;
            let mut vars = model.style.vars(window, today);
            vars.insert("append_diff_timezone".into(), model.zone.name().into());
            vars.insert(
                crate::render::FIRST_RUN_FLAG.into(),
                Yaml::Bool(!self.has_table && span.from == self.range.from),
            );
            let target = env.project.work_dir().join("via-dbt/target");
            let outcome = env.warehouse.with_connections_closed(|| {
                env.project.run_like_dbt(&env.project.dbt.program, &arguments, &vars, &target)
            })?;
            if !outcome.succeeded {
                env.interrupt.check()?;
            }
            if outcome.or_fail("dbt run failed")?.output.contains("Nothing to do") {
                return Err(Error::failed(format!("dbt did not select {}", model.node.name)).into());
            }
            // Day offsets that straddled midnight meant other days.
            if self.today()? == today {
                return Ok(());
            }
        }
    }
}

/// `spec` is what this command would start.
fn require_same_run(model: &Model, record: Record, spec: Spec) -> Result<Record> {
    let [was, is] = [record.spec.clone(), spec].map(|spec| Identity::of(&Run::new(0, spec)));
    if let Some(what) = was.difference(&is) {
        let message = format!(
            "the unfinished run of {} differs from this command in its {what}",
            model.node.name
        );
        return Err(Error::refused(message).hint("add --restart to start over"));
    }
    let now = stored_fingerprint(model, &record.spec, record.version.into(), None)?;
    if now == record.fingerprint { Ok(record) } else { Err(resume::has_changed(&model.node.name)) }
}
