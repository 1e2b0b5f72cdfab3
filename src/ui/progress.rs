//! A backfill's progress: a bar for each table on a terminal, and plain lines anywhere else.

use std::io::IsTerminal;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use indicatif::{HumanDuration, ProgressBar, ProgressStyle};
use serde_json::json;

use super::{LogFormat, Ui, count};
use crate::backfill::{FillProgress, FillStart, Progress};
use crate::sync::lock;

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
    /// The size and the rows of this command's chunks.
    added: Mutex<(f64, u64)>,
}

impl FillProgress for Filling<'_> {
    fn chunk(&self, name: &str, size: f64, rows: Option<u64>, took: Duration) {
        let mut added = lock(&self.added);
        *added = (added.0 + size, added.1 + rows.unwrap_or(0));
        let FillStart { model, noun, total, .. } = &self.fill;
        let (done, seconds) = (self.fill.done + added.0, took.as_secs_f64());
        let share_left =
            Some((total - done) / added.0).filter(|share| *share > 1e-9 && share.is_finite());
        let time_left = share_left.map(|share| {
            format!(", {:#} left", HumanDuration(self.started.elapsed().mul_f64(share)))
        });
        let (time_left, rows_text) = (time_left.unwrap_or_default(), |total| {
            rows.map_or(String::new(), |_| format!(" {}", count(total, "row")))
        });
        if let Some(bar) = &self.bar {
            bar.set_position(done.round() as u64);
            return bar.set_message(format!("{}{time_left}", rows_text(added.1)));
        }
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
