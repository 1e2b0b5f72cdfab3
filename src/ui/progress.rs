//! A backfill's progress: a bar for each table on a terminal, and plain lines anywhere else.

use std::io::IsTerminal;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use indicatif::{HumanDuration, ProgressBar, ProgressStyle};
use serde_json::json;

use super::{LogFormat, Ui, count};
use crate::backfill::{FillProgress, FillStart, Progress};
use crate::sync::lock;

/// With no terminal, so many chunks get a line each. After them a line is printed every few seconds.
const FIRST_LINES: u64 = 12;
const BETWEEN_LINES: Duration = Duration::from_secs(5);
/// The first chunks are small and pay for the start, so they say little about the rest.
const CHUNKS_BEFORE_AN_ESTIMATE: u64 = 3;

pub struct Meter<'a> {
    ui: &'a Ui,
}

impl<'a> Meter<'a> {
    pub fn new(ui: &'a Ui) -> Self {
        Meter { ui }
    }
}

impl Progress for Meter<'_> {
    fn start(&self, fill: FillStart) -> Box<dyn FillProgress + '_> {
        let ui = self.ui;
        let label = if fill.is_in_group { format!("{}: ", fill.model) } else { String::new() };
        let bar =
            (std::io::stderr().is_terminal() && !ui.quiet && ui.log_format == LogFormat::Text)
                .then(|| {
                    let template = format!(
                        "{{prefix}}{{bar:30.cyan/blue}} {{pos}}/{{len}} {}{{msg}} [{{elapsed}}]",
                        fill.noun
                    );
                    let style = ProgressStyle::with_template(&template)
                        .unwrap_or(ProgressStyle::default_bar());
                    let bar =
                        ProgressBar::new(fill.total.ceil() as u64).with_position(fill.done as u64);
                    let bar = ui.bars.add(bar.with_style(style).with_prefix(label.clone()));
                    bar.enable_steady_tick(Duration::from_millis(500));
                    bar
                });
        Box::new(Filling { ui, label, bar, started: Instant::now(), added: Mutex::default(), fill })
    }
}

struct Filling<'a> {
    ui: &'a Ui,
    fill: FillStart,
    label: String,
    bar: Option<ProgressBar>,
    started: Instant,
    added: Mutex<Added>,
}

/// What this command has filled.
#[derive(Default)]
struct Added {
    chunks: u64,
    size: f64,
    rows: u64,
    largest_chunk: f64,
    /// Chunks that are sized by their speed still grow, so the pace so far is not that of the rest.
    is_speeding_up: bool,
    /// When the last line was printed, counted from the start.
    last_line: Duration,
}

impl Added {
    fn add_chunk(&mut self, size: f64, rows: u64) {
        self.chunks += 1;
        self.size += size;
        self.rows += rows;
        self.is_speeding_up = size >= 2.0 * self.largest_chunk;
        self.largest_chunk = self.largest_chunk.max(size);
    }

    /// `to_fill` is the size of all that this command has to fill.
    fn time_left(&self, to_fill: f64, elapsed: Duration) -> Option<Duration> {
        let share_left = (to_fill - self.size) / self.size;
        let is_known = self.chunks >= CHUNKS_BEFORE_AN_ESTIMATE
            && !self.is_speeding_up
            && elapsed >= BETWEEN_LINES;
        (is_known && share_left > 1e-9 && share_left.is_finite())
            .then(|| elapsed.mul_f64(share_left))
    }
}

impl Filling<'_> {
    /// `-v` and the JSON log have every chunk.
    fn takes_a_line(&self, added: &Added) -> bool {
        let is_last = self.fill.done + added.size >= self.fill.total - 1e-9;
        self.ui.verbose
            || self.ui.log_format == LogFormat::Json
            || added.chunks <= FIRST_LINES
            || self.started.elapsed() >= added.last_line + BETWEEN_LINES
            || is_last
    }
}

impl FillProgress for Filling<'_> {
    fn chunk(&self, name: &str, size: f64, rows: Option<u64>, took: Duration) {
        let mut added = lock(&self.added);
        added.add_chunk(size, rows.unwrap_or(0));
        let FillStart { model, noun, total, .. } = &self.fill;
        let (done, seconds) = (self.fill.done + added.size, took.as_secs_f64());
        let time_left = added
            .time_left(total - self.fill.done, self.started.elapsed())
            .map_or(String::new(), |left| format!(", {:#} left", HumanDuration(left)));
        let rows_text = |total| rows.map_or(String::new(), |_| format!(" {}", count(total, "row")));
        if let Some(bar) = &self.bar {
            bar.set_position(done.round() as u64);
            return bar.set_message(format!("{}{time_left}", rows_text(added.rows)));
        }
        if !self.takes_a_line(&added) {
            return;
        }
        added.last_line = self.started.elapsed();
        let (label, written) = (&self.label, rows_text(rows.unwrap_or(0)));
        // The days of one query over all rows are no more than a guess.
        let text = match self.fill.is_unbounded && size >= *total {
            true => format!("{label}One query gave{written} in {seconds:.2} s"),
            false => format!(
                "{label}{name}{written} in {seconds:.2} s ({done:.0}/{total:.0} {noun}{time_left})"
            ),
        };
        let fields = json!({ "model": model, "chunk": name, "rows": rows, "seconds": seconds, "done": done, "total": total, "unit": noun });
        self.ui.progress("chunk", &text, fields);
    }
}

impl Drop for Filling<'_> {
    fn drop(&mut self) {
        self.bar.take().inspect(|bar| bar.finish_and_clear());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The seconds left after each chunk of a fill of 2,000 days, if each takes five seconds.
    fn estimates(days: &[f64]) -> Vec<Option<u64>> {
        let mut added = Added::default();
        let after = |size: &f64| {
            added.add_chunk(*size, 0);
            let left = added.time_left(2000.0, Duration::from_secs(5 * added.chunks));
            left.map(|left| left.as_secs())
        };
        days.iter().map(after).collect()
    }

    #[test]
    fn time_left_is_told_only_once_the_chunks_have_a_steady_size() {
        assert_eq!(estimates(&[100.0; 4]), [None, None, Some(85), Some(80)]);
        assert_eq!(estimates(&[1.0, 8.0, 64.0, 366.0, 366.0]), [None, None, None, None, Some(37)]);
    }
}
