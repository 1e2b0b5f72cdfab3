//! What `snapshot` says.

use std::time::Duration;

use serde::Serialize;
use similar::TextDiff;

use super::{CYAN, GREEN, RED, Ui, YELLOW, count, markdown, number};
use crate::error::{Error, Result};
use crate::review::snapshot::{NotCovered, SnapshotChange, SnapshotStatus, Tally};

/// More would not fit in a comment.
const MARKDOWN_DIFFS: usize = 100;
const MARKDOWN_DIFF_LINES: usize = 150;
const MARKDOWN_ROWS: usize = 50;
const OTHER_ERRORS: usize = 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Choice {
    Accept,
    Reject,
    Quit,
}

#[derive(Serialize)]
struct File {
    #[serde(flatten)]
    change: SnapshotChange,
    written: bool,
}

/// Prints diffs as they come, so that it holds no SQL but a comment's worth.
pub struct SnapshotPrinter<'a> {
    ui: &'a Ui,
    files: Vec<File>,
    markdown_diffs: Option<Vec<String>>,
}

impl<'a> SnapshotPrinter<'a> {
    pub fn new(ui: &'a Ui, as_markdown: bool) -> Self {
        SnapshotPrinter { ui, files: Vec::new(), markdown_diffs: as_markdown.then(Vec::new) }
    }

    pub fn show(&mut self, change: &SnapshotChange) {
        match &mut self.markdown_diffs {
            Some(diffs)
                if diffs.len() < MARKDOWN_DIFFS && change.state != SnapshotStatus::Orphaned =>
            {
                let block = markdown::fenced("diff", &diff(change), MARKDOWN_DIFF_LINES);
                diffs.push(markdown::folded(&markdown::code(&change.path), &block));
            }
            None if change.state == SnapshotStatus::Changed && !self.ui.wants_json => {
                self.ui.report(&(), || painted(&diff(change)));
            }
            _ => {}
        }
    }

    pub fn ask(&self, change: &SnapshotChange) -> Result<Choice> {
        self.ui.say(&format!("\n{}\n{}", line(change, false), painted(&diff(change))));
        loop {
            match self.ui.ask("[a]ccept, [r]eject or [q]uit? [r]")?.to_lowercase().as_str() {
                "a" | "accept" | "y" | "yes" => return Ok(Choice::Accept),
                "" | "r" | "reject" | "n" | "no" => return Ok(Choice::Reject),
                "q" | "quit" => return Ok(Choice::Quit),
                _ => {}
            }
        }
    }

    pub fn add(&mut self, change: SnapshotChange, written: bool) {
        let change = SnapshotChange { before: String::new(), after: String::new(), ..change };
        self.files.push(File { change, written });
    }

    pub fn unwritten(&self) -> u64 {
        self.files.iter().filter(|file| !file.written).count() as u64
    }

    /// `target` is a word for the shell.
    pub fn finish(&self, tally: &Tally, target: &str) {
        #[derive(Serialize)]
        struct Document<'a> {
            #[serde(flatten)]
            tally: &'a Tally,
            files: &'a [File],
        }
        self.ui.report(&Document { tally, files: &self.files }, || match &self.markdown_diffs {
            Some(diffs) => self.markdown(tally, diffs, target),
            None => self.text(tally, target),
        });
    }

    fn text(&self, tally: &Tally, target: &str) -> String {
        let mut lines: Vec<String> =
            self.files.iter().map(|file| line(&file.change, file.written)).collect();
        lines.extend(tally.not_covered.iter().map(|model| {
            format!("{YELLOW}not covered{YELLOW:#}  {}: {}", uncovered(model), reason(model))
        }));
        lines.push(format!("{}: {}", tally.folder, self.summary(tally)));
        let next = recording(tally, target, |command| format!("`{command}`"));
        lines.extend(next.map(|next| format!("{CYAN}next{CYAN:#}: {next}")));
        lines.join("\n")
    }

    fn markdown(&self, tally: &Tally, diffs: &[String], target: &str) -> String {
        let table = |head, rows: Vec<Vec<String>>| match rows.is_empty() {
            true => String::new(),
            false => markdown::table(&markdown::head(head), &rows, MARKDOWN_ROWS),
        };
        let files = self.files.iter().map(|File { change, .. }| {
            vec![word(change.state, false).into(), markdown::code(&change.path)]
        });
        let gaps = tally.not_covered.iter().map(|model| [uncovered(model), reason(model)]);
        let gaps = gaps.map(|row| row.map(|cell| markdown::code(&cell)).into());
        let errors: Vec<&str> = tally.errors.iter().map(|error| error.message.as_str()).collect();
        let mut blocks = vec![
            "### SQL snapshots".into(),
            format!("{}: {}.", markdown::code(&tally.folder), self.summary(tally)),
            table(["state", "file"], files.collect()),
            table(["not covered", "why"], gaps.collect()),
            recording(tally, target, markdown::code).map(|next| next + ".").unwrap_or_default(),
        ];
        blocks
            .extend(errors.first().map(|_| markdown::fenced("", &errors.join("\n"), OTHER_ERRORS)));
        markdown::comment(blocks.into_iter().chain(diffs.iter().cloned()))
    }

    fn summary(&self, tally: &Tally) -> String {
        let mut counts = indexmap::IndexMap::<&str, u64>::new();
        for File { change, written } in &self.files {
            *counts.entry(word(change.state, *written)).or_default() += 1;
        }
        counts.insert("unchanged", tally.unchanged);
        counts.insert("not covered", tally.not_covered.len() as u64);
        counts.insert("failed", tally.errors.len() as u64);
        counts.retain(|_, count| *count > 0);
        let parts: Vec<_> =
            counts.iter().map(|(word, n)| format!("{} {word}", number(*n))).collect();
        if parts.is_empty() { "no models".into() } else { parts.join(", ") }
    }
}

/// The first broken model in full, and a line for each of the others.
pub fn with_other_errors(first: &Error, others: &[Error]) -> Error {
    let mut error = first.clone();
    let mut others = others.iter().filter(|other| other.message != first.message);
    let listed = others.by_ref().take(OTHER_ERRORS);
    error.notes.extend(listed.map(|other| format!("also: {}", other.message)));
    match others.count() as u64 {
        0 => error,
        more => error.note(format!("and {}", count(more, "other model"))),
    }
}

/// The step that would cover the models that look at the warehouse.
fn recording(tally: &Tally, target: &str, mark: fn(&str) -> String) -> Option<String> {
    let models = tally.not_covered.iter().filter(|model| model.gap.needs_recording).count() as u64;
    let command = mark(&format!("backstitch snapshot --record -t {target}"));
    (models > 0).then(|| {
        format!("{command} asks the warehouse once, to cover {}", count(models, "more model"))
    })
}

fn word(state: SnapshotStatus, written: bool) -> &'static str {
    match (state, written) {
        (SnapshotStatus::Changed, false) => "changed",
        (SnapshotStatus::Missing, false) => "missing",
        (SnapshotStatus::Orphaned, false) => "orphaned",
        (SnapshotStatus::Changed, true) => "updated",
        (SnapshotStatus::Missing, true) => "created",
        (SnapshotStatus::Orphaned, true) => "removed",
    }
}

fn line(change: &SnapshotChange, written: bool) -> String {
    let style = if written { GREEN } else { RED };
    format!("{style}{:>11}{style:#}  {}", word(change.state, written), change.path)
}

fn uncovered(NotCovered { model, gap, is_partial }: &NotCovered) -> String {
    let name = model.trim_start_matches("model.");
    if *is_partial { format!("{name} ({})", gap.modes.join(", ")) } else { name.into() }
}

fn reason(NotCovered { gap, .. }: &NotCovered) -> String {
    match gap.needs_recording {
        true => "it looks at the warehouse, so it needs --record".into(),
        false => gap.reason.clone(),
    }
}

fn diff(change: &SnapshotChange) -> String {
    // Past the limit the diff is still right, only longer.
    let diff = TextDiff::configure()
        .timeout(Duration::from_secs(1))
        .diff_lines(&change.before, &change.after);
    let [before, after] = ["a", "b"].map(|side| format!("{side}/{}", change.path));
    diff.unified_diff().header(&before, &after).to_string()
}

fn painted(diff: &str) -> String {
    let paint = |line: &str| match line.chars().next() {
        Some('+') => format!("{GREEN}{line}{GREEN:#}\n"),
        Some('-') => format!("{RED}{line}{RED:#}\n"),
        Some('@') => format!("{CYAN}{line}{CYAN:#}\n"),
        _ => format!("{line}\n"),
    };
    diff.lines().map(paint).collect()
}
