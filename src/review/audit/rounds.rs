//! Has the subjects built a window at a time, and each compared with its live table.
//!
//! Every window starts from the live table's earlier rows. So if all windows are the same as live,
//! then so is a table that is built from nothing.

use std::collections::BTreeSet;

use super::build::{self, DbtRun};
use super::compare::TableComparer;
use super::days::{self, Schedule};
use super::sandbox::Sandbox;
use super::subjects::Subjects;
use super::windows::Round;
use super::{Audit, AuditFinding, AuditOptions, AuditOutcome, Failure};
use crate::error::Result;
use crate::project::{Project, RunResults, Yaml};
use crate::render::channel::Channel;
use crate::review::plan::Status;
use crate::warehouse::{Interrupt, Warehouse};
use crate::window::{Clock, Window, add_days};

/// Places in the list of subjects.
type SubjectIndexes = BTreeSet<usize>;

pub struct Auditor<'a> {
    pub project: &'a Project,
    pub warehouse: &'a Warehouse<'a>,
    pub clock: Clock,
    pub options: &'a AuditOptions,
    pub interrupt: &'a Interrupt,
    pub subjects: &'a Subjects<'a>,
    pub sandbox: &'a Sandbox<'a>,
}

impl Auditor<'_> {
    pub fn run(&self, schedule: Schedule, audit: &mut Audit) -> Result<()> {
        let list = &self.subjects.list;
        let finding = |at: usize| AuditFinding {
            name: list[at].change.name.clone(),
            is_changed: list[at].change.status != Status::Affected,
            hides_history: self.subjects.hides_history(at),
            partial_parent: self.subjects.partial_parent(at),
            ..AuditFinding::default()
        };
        audit.models = (0..list.len()).map(finding).collect();
        audit.sampled = !self.options.fail_on_diff && !self.options.chooses_days();

        let everything: SubjectIndexes = (0..list.len()).collect();
        let latest =
            schedule.latest.map(|window| Round { window, is_latest: true, has_every_day: false });
        let results = self.build(latest, &everything, "build", &audit.sandbox)?;
        audit.failures = build::failures(self.project, &results);
        let built = everything.iter().filter(|at| results.built(&list[**at].change.id));
        self.compare(latest, &built.copied().collect(), &mut audit.models)?;

        let Some(latest) = latest else { return Ok(()) };
        if self.go_through_history(&schedule, latest.window.days(), audit)? && self.options.keep {
            // Whoever looks into the sandbox expects the latest window, and every model.
            self.build(Some(latest), &self.subjects.built_by_windows(), "run", &audit.sandbox)?;
        }
        Ok(())
    }

    /// Returns whether anything was built. A window that fails is halved, down to `shortest` days,
    /// as it may have been too much for the engine.
    fn go_through_history(
        &self,
        schedule: &Schedule,
        shortest: i64,
        audit: &mut Audit,
    ) -> Result<bool> {
        let mut waiting: Vec<Window> = schedule.history.iter().rev().copied().collect();
        let (mut has_built, by_windows) = (false, self.subjects.built_by_windows());
        while let Some(window) = waiting.pop() {
            let round = Round { window, is_latest: false, has_every_day: !schedule.is_sample };
            let is_due = |at: &usize| {
                audit.models[*at].outcome != AuditOutcome::NotBuilt
                    && self.subjects.days_to_compare(*at, round, self.options).is_some()
            };
            let due: SubjectIndexes = by_windows.iter().copied().filter(is_due).collect();
            if due.is_empty() {
                continue;
            }
            has_built = true;
            let needed = &self.with_ancestors(&due) & &by_windows;
            let results = self.build(Some(round), &needed, "run", &audit.sandbox)?;
            let failures = build::failures(self.project, &results);
            if failures.is_empty() {
                self.compare(Some(round), &due, &mut audit.models)?;
            } else if window.days() > shortest {
                waiting.extend(days::halves(window).into_iter().rev());
            } else {
                let (first, last) = (window.from, add_days(window.until, -1));
                audit.failures.extend(failures.into_iter().map(|failure| Failure {
                    message: format!("For {first} to {last}:\n{}", failure.message),
                    ..failure
                }));
                break;
            }
        }
        Ok(has_built)
    }

    fn with_ancestors(&self, indexes: &SubjectIndexes) -> SubjectIndexes {
        indexes.iter().flat_map(|at| self.subjects.with_ancestors(*at)).collect()
    }

    fn build(
        &self,
        round: Option<Round>,
        indexes: &SubjectIndexes,
        command: &'static str,
        sandbox: &str,
    ) -> Result<RunResults> {
        self.interrupt.check()?;
        let days = round.map(|round| format!(" {}", round.window)).unwrap_or_default();
        self.project.log.info(&format!("Building{days} in {sandbox} with dbt"));
        round.map(|round| self.reset(round, indexes)).transpose()?;
        let runs = self.runs(round, indexes, command);
        let results = self
            .warehouse
            .with_connections_closed(|| build::run(self.project, self.subjects, sandbox, &runs));
        self.interrupt.check()?;
        results
    }

    /// Drops what the last round built, and copies in the live rows that this one reads.
    fn reset(&self, round: Round, indexes: &SubjectIndexes) -> Result<()> {
        let (list, by_windows) = (&self.subjects.list, self.subjects.built_by_windows());
        let mut session = self.warehouse.connect()?;
        self.sandbox.drop_tables_of(&mut *session, by_windows.iter().map(|at| &list[*at]))?;
        let windowed = || indexes.iter().filter_map(|at| Some((*at, list[*at].windowed.as_ref()?)));
        for (at, own) in windowed() {
            let has_child = windowed().any(|(child, _)| list[child].ancestors.contains(&at));
            let (dialect, cancel) = (self.warehouse.dialect(), session.canceller());
            let window = round.built_by(own);
            let make = || Ok(own.start.make(dialect, &mut *session, &list[at], window, has_child));
            let made = self.interrupt.around(cancel, make)?;
            self.interrupt.check()?;
            let name = &list[at].change.name;
            made.map_err(|error| error.during(format!("could not copy the history of {name}")))?;
        }
        Ok(())
    }

    /// One run, or one for each day of a model that takes a day at a time. Then what it reads is
    /// built with its first day, and what reads it with its last.
    fn runs(
        &self,
        round: Option<Round>,
        indexes: &SubjectIndexes,
        command: &'static str,
    ) -> Vec<DbtRun> {
        let list = &self.subjects.list;
        let takes_one_day =
            |at: &usize| list[*at].windowed.as_ref().is_some_and(|w| w.takes_one_day());
        let daily: SubjectIndexes = indexes.iter().copied().filter(takes_one_day).collect();
        let days =
            round.map(Round::single_days).filter(|days| days.days() > 1 && !daily.is_empty());
        let Some(days) = days else {
            return vec![self.one_run(round, round.map(Round::single_days), indexes, command)];
        };
        let first = &self.with_ancestors(&daily) & indexes;
        let follows_the_day =
            |at: &usize| self.subjects.with_ancestors(*at).any(|at| daily.contains(&at));
        let each_day: SubjectIndexes = first.iter().copied().filter(follows_the_day).collect();
        let last = &(indexes - &first) | &each_day;
        let run = |offset: i64| {
            let indexes = match offset {
                0 => &first,
                _ if offset + 1 == days.days() => &last,
                _ => &each_day,
            };
            self.one_run(round, Some(Window::day(add_days(days.from, offset))), indexes, command)
        };
        (0..days.days()).map(run).collect()
    }

    fn one_run(
        &self,
        round: Option<Round>,
        day: Option<Window>,
        indexes: &SubjectIndexes,
        command: &'static str,
    ) -> DbtRun {
        let subjects = || indexes.iter().map(|at| &self.subjects.list[*at]);
        let ids = subjects().map(|subject| subject.change.id.clone()).collect();
        let mut run = DbtRun { command, ids, vars: Default::default(), flags: Vec::new() };
        if let Some(day) = self.clock.pinned {
            run.vars.insert("append_diff_today".into(), Yaml::Text(day.to_string()));
        }
        let Some((Round { window, .. }, day)) = round.zip(day) else { return run };
        for (subject, windowed) in subjects().filter_map(|s| Some((s, s.windowed.as_ref()?))) {
            // Offsets count from the engine's today, which cannot be pinned.
            let today = subject.zone.day_of(jiff::Timestamp::now());
            let window = if windowed.takes_one_day() { day } else { window };
            run.vars.extend(windowed.style.vars(window, today));
            if windowed.style.has(&Channel::Microbatch) {
                let bounds =
                    [("--event-time-start", window.from), ("--event-time-end", window.until)];
                run.flags = bounds.map(|(flag, day)| [flag.into(), day.to_string()]).concat();
            }
        }
        run
    }

    fn compare(
        &self,
        round: Option<Round>,
        indexes: &SubjectIndexes,
        findings: &mut [AuditFinding],
    ) -> Result<()> {
        let mut session = self.warehouse.connect()?;
        let comparer = TableComparer { warehouse: self.warehouse, options: self.options };
        for &at in indexes {
            self.interrupt.check()?;
            let (subject, finding) = (&self.subjects.list[at], &mut findings[at]);
            let window =
                round.and_then(|round| self.subjects.days_to_compare(at, round, self.options));
            self.project.log.info(&format!("Comparing {}", finding.name));
            let cancel = session.canceller();
            let compare = || Ok(comparer.compare(&mut *session, subject, window, finding));
            let compared = self.interrupt.around(cancel, compare)?;
            self.interrupt.check()?;
            compared.map_err(|error| error.during(format!("could not audit {}", finding.name)))?;
        }
        Ok(())
    }
}
