//! The only printer. stdout holds the result alone; all else goes to stderr.

pub mod apply;
pub mod audit;
pub mod backfill;
pub mod check;
pub mod clean;
mod columns;
pub mod convert;
pub mod demo;
pub mod diff;
pub mod doctor;
pub mod edit;
pub mod explain;
mod markdown;
pub mod new;
pub mod plan;
pub mod progress;
pub mod simulate;
pub mod snapshot;
pub mod status;
pub mod undo;
pub mod vendor;

use std::io::{IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{PoisonError, RwLock};

use anstyle::{AnsiColor, Style};
use indicatif::MultiProgress;
use serde::Serialize;
use serde_json::{Value as Json, json};

use crate::error::{Error, Result};
use crate::log::Log;

/// The version of every `--json` document.
const JSON_VERSION: u32 = 1;

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const RED: Style = AnsiColor::Red.on_default();
pub const GREEN: Style = AnsiColor::Green.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();
pub const CYAN: Style = AnsiColor::Cyan.on_default();

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

#[derive(Default)]
pub struct Ui {
    pub wants_json: bool,
    quiet: bool,
    pub verbose: bool,
    log_format: LogFormat,
    secrets: RwLock<Vec<String>>,
    printed_json: AtomicBool,
    bars: MultiProgress,
}

impl Ui {
    pub fn new(wants_json: bool, quiet: bool, verbose: bool) -> Self {
        Ui { wants_json, quiet, verbose, ..Ui::default() }
    }

    pub fn logging_as(self, log_format: LogFormat) -> Self {
        Ui { log_format, ..self }
    }

    /// Prints a command's result: `document` under `--json`, else `text`, whose colours are
    /// dropped when stdout is no terminal.
    pub fn report(&self, document: &impl Serialize, text: impl FnOnce() -> String) {
        if self.wants_json {
            return self.json(document);
        }
        let text = self.mask_result(&text());
        if !text.is_empty() {
            // A reader that has gone away, such as `head`, is no error.
            let _ = writeln!(anstream::stdout(), "{}", text.trim_end_matches('\n'));
        }
    }

    /// Prints `text` to stdout byte for byte.
    pub fn verbatim(&self, text: &str) {
        let _ = std::io::stdout().write_all(self.mask_result(text).as_bytes());
    }

    fn json(&self, document: &impl Serialize) {
        #[derive(Serialize)]
        struct Versioned<T> {
            version: u32,
            #[serde(flatten)]
            document: T,
        }
        if !self.printed_json.swap(true, Ordering::Relaxed) {
            let document = serde_json::to_value(Versioned { version: JSON_VERSION, document })
                .unwrap_or_default();
            self.verbatim(&format!("{document:#}\n"));
        }
    }

    /// Prints an error; under `--json`, also as the document, unless a result was printed.
    pub fn error(&self, error: &Error) {
        let error = self.masked(error);
        let mut text = format!("{RED}{BOLD}error{BOLD:#}: {BOLD}{}{BOLD:#}", error.message);
        if let Some(location) = &error.location {
            text += &format!(
                "\n  --> {}:{}\n{CYAN}{:>4} |{CYAN:#} {}",
                location.path, location.line, location.line, location.text
            );
        }
        error
            .notes
            .iter()
            .flat_map(|note| note.lines())
            .for_each(|line| text += &format!("\n  {line}"));
        if let Some(hint) = &error.hint {
            text += &format!("\n{CYAN}next{CYAN:#}: {hint}");
        }
        self.emit("error", &text, json!({ "message": error.message, "error": error }));
        if self.wants_json {
            self.json(&serde_json::json!({ "error": error }));
        }
    }

    /// Whether someone is there to answer questions.
    pub fn can_ask(&self) -> bool {
        self.log_format == LogFormat::Text
            && std::io::stdin().is_terminal()
            && std::io::stderr().is_terminal()
    }

    pub fn ask(&self, question: &str) -> Result<String> {
        let _ = write!(anstream::stderr(), "{BOLD}{question}{BOLD:#} ");
        let mut answer = String::new();
        std::io::stdin().read_line(&mut answer)?;
        Ok(answer.trim().to_owned())
    }

    /// Shows the plan of a command that writes to a warehouse, and gets leave to go on.
    pub fn confirm(&self, plan: &str, yes: bool) -> Result<()> {
        if yes {
            self.progress("plan", plan, json!({}));
            return Ok(());
        }
        self.emit("plan", plan, json!({}));
        if !self.can_ask() {
            return Err(Error::failed("there is no terminal to ask on, so nothing was changed")
                .hint("add --yes to go ahead"));
        }
        match self.ask("Go ahead? [y/N]")?.to_lowercase().as_str() {
            "y" | "yes" => Ok(()),
            _ => Err(Error::refused("nothing was changed")),
        }
    }

    /// As `emit`, unless `--quiet` hides it.
    fn progress(&self, event: &str, text: &str, fields: Json) {
        if !self.quiet {
            self.emit(event, text, fields);
        }
    }

    /// Prints `text`, or under `--log-format json` one line with it and with `fields`, which must hold no secret.
    fn emit(&self, event: &str, text: &str, fields: Json) {
        if self.log_format == LogFormat::Text {
            return self.say(text);
        }
        let level = if ["debug", "warning", "error"].contains(&event) { event } else { "info" };
        let plain = anstream::adapter::strip_str(text).to_string();
        let message = self.mask(plain.trim().trim_start_matches("warning: "), 1);
        let mut line = json!({ "version": JSON_VERSION, "time": jiff::Timestamp::now(), "level": level, "event": event, "message": message });
        fields.as_object().into_iter().flatten().for_each(|(key, value)| line[key] = value.clone());
        let _ = writeln!(std::io::stderr().lock(), "{line}");
    }

    fn say(&self, text: &str) {
        let text = self.mask(text, 1);
        let _ =
            self.bars.suspend(|| writeln!(anstream::stderr(), "{}", text.trim_end_matches('\n')));
    }

    pub fn masked(&self, error: &Error) -> Error {
        let mut error = error.clone();
        let texts = [&mut error.message].into_iter().chain(&mut error.notes).chain(&mut error.hint);
        texts.for_each(|text| *text = self.mask_message(text));
        error
    }

    pub fn mask_message(&self, text: &str) -> String {
        self.mask(text, 1)
    }

    /// A short password such as `dbt` is also a word of ordinary SQL, which must stay as it is.
    pub fn mask_result(&self, text: &str) -> String {
        self.mask(text, 12)
    }

    fn mask(&self, text: &str, shortest: usize) -> String {
        let secrets = self.secrets.read().unwrap_or_else(PoisonError::into_inner);
        let long_enough = secrets.iter().filter(|secret| secret.len() >= shortest);
        long_enough.fold(text.to_owned(), |text, secret| text.replace(secret, "*****"))
    }
}

impl Log for Ui {
    fn debug(&self, text: &str) {
        if self.verbose {
            self.emit("debug", &format!("{DIM}{}{DIM:#}", text.trim_end()), json!({}));
        }
    }

    fn info(&self, text: &str) {
        self.progress("info", text, json!({}));
    }

    fn warn(&self, text: &str) {
        self.emit("warning", &format!("{YELLOW}warning{YELLOW:#}: {text}"), json!({}));
    }

    fn hide(&self, more: Vec<String>) {
        let mut secrets = self.secrets.write().unwrap_or_else(PoisonError::into_inner);
        // Masking one or two letters would garble every message, and give them away besides.
        secrets.extend(more.into_iter().filter(|secret| secret.len() >= 4));
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    }
}

/// `1234567` as `1,234,567`.
pub fn number(count: u64) -> String {
    indicatif::HumanCount(count).to_string()
}

/// `1536` as `1.54 kB`.
pub fn size(bytes: u64) -> String {
    indicatif::DecimalBytes(bytes).to_string()
}

/// `3 days`, `2 hours`.
pub fn length_of_time(seconds: f64) -> String {
    indicatif::HumanDuration(std::time::Duration::try_from_secs_f64(seconds).unwrap_or_default())
        .to_string()
}

/// `1 row`, `2 rows`.
pub fn count(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", number(count), if count == 1 { "" } else { "s" })
}
