//! A backfill's progress: a bar on a terminal, and plain lines anywhere else.

use std::io::IsTerminal;
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use indicatif::{HumanDuration, ProgressBar, ProgressStyle};

use super::{Ui, count};
use crate::backfill::Progress;
use crate::log::Log;
use crate::sync::lock;
use crate::window::Window;

pub struct Meter<'a> {
    ui: &'a Ui,
    state: Mutex<State>,
}

struct State {
    bar: Option<ProgressBar>,
    started: Instant,
    days: u64,
    days_at_start: u64,
    days_done: u64,
    rows: u64,
}

impl<'a> Meter<'a> {
    pub fn new(ui: &'a Ui) -> Self {
        Meter { ui, state: Mutex::new(State::new(None, 0, 0)) }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }
}

impl State {
    fn new(bar: Option<ProgressBar>, days: u64, days_done: u64) -> Self {
        State { bar, started: Instant::now(), days, days_at_start: days_done, days_done, rows: 0 }
    }

    fn time_left(&self) -> String {
        let (done, left) =
            (self.days_done - self.days_at_start, self.days.saturating_sub(self.days_done));
        match left {
            0 => String::new(),
            _ => format!(
                ", {:#} left",
                HumanDuration(self.started.elapsed().mul_f64(left as f64 / done.max(1) as f64))
            ),
        }
    }
}

impl Progress for Meter<'_> {
    fn start(&self, days: u64, days_done: u64) {
        let bar = (std::io::stderr().is_terminal() && !self.ui.quiet).then(|| {
            let style = ProgressStyle::with_template(
                "{bar:30.cyan/blue} {pos}/{len} days {msg} [{elapsed}]",
            );
            let bar = ProgressBar::new(days)
                .with_position(days_done)
                .with_style(style.unwrap_or(ProgressStyle::default_bar()));
            let bar = self.ui.bars.add(bar);
            bar.enable_steady_tick(Duration::from_millis(500));
            bar
        });
        *self.state() = State::new(bar, days, days_done);
    }

    fn chunk(&self, window: Window, rows: Option<u64>, took: Duration) {
        let mut state = self.state();
        state.days_done += window.days() as u64;
        state.rows += rows.unwrap_or(0);
        let rows_text = |total| rows.map_or(String::new(), |_| format!(" {}", count(total, "row")));
        match &state.bar {
            Some(bar) => {
                bar.set_position(state.days_done);
                bar.set_message(format!("{}{}", rows_text(state.rows), state.time_left()));
            }
            None => self.ui.info(&format!(
                "{window}{} in {:.2} s ({}/{} days{})",
                rows_text(rows.unwrap_or(0)),
                took.as_secs_f64(),
                state.days_done,
                state.days,
                state.time_left()
            )),
        }
    }

    fn end(&self) {
        self.state().bar.take().inspect(|bar| bar.finish_and_clear());
    }
}
