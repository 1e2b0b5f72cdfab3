//! `--via-dbt`: one `dbt run --vars` for each window, in order, with progress kept in a local file.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::fill::Fill;
use super::history::{Days, Kind, Spec};
use super::job::{Options, Step};
use super::queue::{Queue, Sizing};
use super::rebuild::{Outline, Preview, Summary, require_table_model};
use super::site::{Outcome, Site};
use super::source::{Choices, Source};
use crate::error::{Error, Result};
use crate::project::{Node, Yaml, read_text};
use crate::render::style::Channel;
use crate::window::{Unit, Window, join};

const FORMAT: u32 = 1;

/// The stored format of an unfinished run.
#[derive(Serialize, Deserialize)]
struct Record {
    version: u32,
    spec: Spec,
    fingerprint: String,
    done: Vec<Window>,
}

pub struct ViaDbt<'a> {
    site: &'a Site<'a>,
    source: Source<'a>,
    record: Record,
    path: PathBuf,
    range: Window,
    sizing: Sizing,
    has_table: bool,
}

impl<'a> ViaDbt<'a> {
    /// Sends no write.
    pub fn plan(site: &'a Site<'a>, model: &'a Node, options: &Options) -> Result<Self> {
        require_table_model(model)?;
        let (project, live) = (site.project, model.relation());
        if model.materialized() == "table"
            && !model.hooks().any(|(_, sql)| sql.contains("append_diff"))
        {
            return Err(Error::refused(format!(
                "{} is a table, so each dbt run would replace the windows before it",
                model.name
            ))
            .hint("leave out --via-dbt, or materialize it as append_diff or incremental"));
        }
        let has_table = site.dialect().kind((site.connect)()?.as_mut(), &live)?.is_some();
        let is_microbatch = model.is_microbatch();
        if model.materialized() == "incremental" && !has_table && !is_microbatch {
            return Err(Error::refused(format!("{live} does not exist, and the first run of an incremental model ignores the window"))
                .hint("make the table first, with `dbt run --empty --select` and the model's name"));
        }

        let name = crate::hash::of(format!(
            "{} {} {}",
            project.target.profile,
            project.target.name,
            live.sql()
        ));
        let path = project.work_dir().join("via-dbt").join(format!("{}.json", &name[..16]));
        let unfinished = (path.exists() && !options.restart).then(|| read(&path)).transpose()?;
        let so_far = unfinished.as_ref().and_then(|record| record.spec.days.clone());
        let zone = options.zone.clone().map_or_else(|| project.zone(model), Ok)?;
        let from = options.first_day(model, so_far.as_ref().map(|days| days.range.from))?;
        let range = Window::new(from, options.until.unwrap_or((site.today)(&zone)))?;
        let choices = Choices {
            zone,
            own_vars: options.own_vars(),
            mode: options.renderer,
            shadow: None,
            range,
        };
        let source = Source::new(site, model, choices)?;
        let sizing = match source.is_one_day() {
            true => Sizing::Fixed(Unit::Day.times(1)),
            false => options.period.unwrap_or(Sizing::Auto(Unit::Day)),
        };
        sizing.check(range)?;
        if source.style.has(&Channel::Microbatch) && source.zone.name() != "UTC" {
            return Err(Error::refused("dbt cuts a microbatch model's days in UTC alone")
                .hint("pass --timezone UTC, or leave out --via-dbt"));
        }

        let days = Days {
            range,
            asked_until: options.until,
            unit: sizing.unit(),
            zone: source.zone.name().into(),
            time_column: String::new(),
        };
        let record = match unfinished.zip(so_far) {
            Some((record, so_far)) => {
                if (Days { range: Window { until: range.until, ..so_far.range }, ..so_far }) != days
                    || source.fingerprint(&record.spec)? != record.fingerprint
                {
                    return Err(Error::refused(format!(
                        "the range, SQL or vars have changed since the unfinished run of {} began",
                        model.name
                    ))
                    .hint("add --restart to start over"));
                }
                record
            }
            None => {
                let spec = Spec { days: Some(days), ..site.spec(Kind::InPlace) };
                Record {
                    version: FORMAT,
                    fingerprint: source.fingerprint(&spec)?,
                    spec,
                    done: Vec::new(),
                }
            }
        };
        Ok(ViaDbt { site, source, record, path, range, sizing, has_table })
    }

    fn left(&self) -> Vec<Window> {
        self.range.minus(self.record.done.iter().copied())
    }

    pub fn outline(&self) -> Outline {
        Outline {
            model: self.source.model.label(),
            table: self.source.model.relation().to_string(),
            engine: "dbt",
            kind: Kind::InPlace,
            range: self.range,
            timezone: self.source.zone.name().into(),
            period: self.sizing.to_string(),
            threads: 1,
            resumed: !self.record.done.is_empty(),
            steps: vec![Step::Fill { windows: self.left() }],
            remarks: vec![
                "dbt writes each window straight into the live table: there is no shadow, no probe and no rollback".into(),
                "Nothing checks the rows, and a window that dbt was killed in is run again, so it may count twice".into(),
            ],
        }
    }

    pub fn previews(&self) -> Result<impl Iterator<Item = Result<Preview>>> {
        let today = self.today()?;
        Ok(Queue::new(&self.left(), self.sizing).forecast().map(move |window| {
            Ok(Preview::new(
                &self.source.style,
                window,
                today,
                self.source.render(window, today, false)?.sql,
            ))
        }))
    }

    fn today(&self) -> Outcome<jiff::civil::Date> {
        match self.source.style.has(&Channel::Offsets) {
            true => self.source.today((self.site.connect)()?.as_mut()),
            false => Ok(self.site.clock.today(&self.source.zone)),
        }
    }

    pub fn run(self) -> Result<Summary> {
        let (project, model, left) = (self.site.project, self.source.model, self.left());
        fs_err::create_dir_all(project.work_dir().join("via-dbt"))?;
        let lock = fs_err::File::create(self.path.with_extension("lock"))?;
        lock.file().try_lock().map_err(|_| {
            super::hold::held_by(&model.relation(), "another process on this machine")
        })?;
        let mut done = self.record.done.clone();
        let fill = Fill {
            site: self.site,
            range: self.range,
            left: &left,
            sizing: self.sizing,
            in_order: true,
        };
        let filled = fill.run(vec![&mut done], |done, window| {
            self.run_window(window)?;
            done.push(window);
            let Record { spec, fingerprint, .. } = &self.record;
            self.save(&Record {
                version: FORMAT,
                spec: spec.clone(),
                fingerprint: fingerprint.clone(),
                done: join(done.iter().copied()),
            })?;
            Ok(None)
        });
        filled.map_err(|halt| {
            halt.error
                .note("the windows that are done are in the live table")
                .hint("run the same command again; it resumes where this one stopped")
        })?;
        if self.path.exists() {
            fs_err::remove_file(&self.path)?;
        }
        let Outline { model, table, kind, range, .. } = self.outline();
        let chunks = done.len() - self.record.done.len();
        Ok(Summary {
            model,
            table,
            kind,
            range,
            chunks,
            before: None,
            after: None,
            emptied: Vec::new(),
            old_table: None,
        })
    }

    fn run_window(&self, window: Window) -> Outcome<()> {
        let (project, source) = (self.site.project, &self.source);
        let mut arguments = vec!["run".into(), "--select".into(), source.model.selector()];
        if source.style.has(&Channel::Microbatch) {
            arguments.extend([
                format!("--event-time-start={}", window.from),
                format!("--event-time-end={}", window.until),
            ]);
        }
        loop {
            let today = self.today()?;
            let mut vars = source.style.vars(window, today);
            vars.insert("append_diff_timezone".into(), source.zone.name().into());
            vars.insert(
                "append_diff_first_run_flag".into(),
                Yaml::Bool(!self.has_table && window.from == self.range.from),
            );
            let target = project.work_dir().join("via-dbt/target");
            let outcome =
                self.site.warehouse.lend(|| project.run_dbt(&arguments, &vars, &target))?;
            if !outcome.succeeded {
                self.site.interrupt.check()?;
            }
            if outcome.or_fail("dbt run failed")?.output.contains("Nothing to do") {
                return Err(
                    Error::failed(format!("dbt did not select {}", source.model.name)).into()
                );
            }
            // Day offsets that straddled midnight meant other days.
            if self.today()? == today {
                return Ok(());
            }
        }
    }

    fn save(&self, record: &Record) -> Result<()> {
        let draft = self.path.with_extension("new");
        fs_err::write(&draft, serde_json::json!(record).to_string())?;
        Ok(fs_err::rename(draft, &self.path)?)
    }
}

fn read(path: &std::path::Path) -> Result<Record> {
    serde_json::from_str(&read_text(path)?)
        .ok()
        .filter(|record: &Record| record.version == FORMAT)
        .ok_or_else(|| {
            Error::failed(format!("{} is not in a format that this version reads", path.display()))
                .hint("upgrade Backstitch, or add --restart to start over")
        })
}
