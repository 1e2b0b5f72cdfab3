//! The wording of `clean`.

use super::{BOLD, DIM, GREEN, count, length_of_time, size};
use crate::backfill::{Leftover, LeftoverKind};
use crate::sql::Relation;
use crate::window::listed;

pub fn text(leftovers: &[Leftover], sandboxes: &[Relation], is_done: bool) -> String {
    if leftovers.is_empty() && sandboxes.is_empty() {
        return "Nothing to do: no run has left a table behind.".into();
    }
    let line = |leftover: &Leftover| {
        let what = match leftover.kind {
            LeftoverKind::Old => "old rows",
            LeftoverKind::SetAside => "set aside",
            LeftoverKind::Shadow => "work of an unfinished run",
        };
        let bytes = leftover.bytes.map(|bytes| format!(", {}", size(bytes))).unwrap_or_default();
        let only_here = match leftover.rows_only_here {
            0 => String::new(),
            rows => format!("; the only copy of {}", count(rows, "row")),
        };
        let facts = format!(
            "{what}, {} old, {}{bytes}{only_here}",
            length_of_time(leftover.age_seconds as f64),
            count(leftover.rows, "row")
        );
        let table = &leftover.table;
        match (&leftover.kept, is_done) {
            (Some(reason), _) => format!(
                "{} {table} {DIM}({facts}){DIM:#}: {reason}\n",
                if is_done { "Kept" } else { "Keep" }
            ),
            (None, false) => format!("{BOLD}Drop {table}{BOLD:#} {DIM}({facts}){DIM:#}\n"),
            (None, true) => format!("{GREEN}Dropped{GREEN:#} {table} {DIM}({facts}){DIM:#}\n"),
        }
    };
    let (verb, style) = if is_done { ("Dropped", GREEN) } else { ("Drop", BOLD) };
    let sandbox = |sandbox: &Relation| {
        format!(
            "{style}{verb}{style:#} {} {DIM}(the sandbox of a simulation that died){DIM:#}\n",
            sandbox.schema
        )
    };
    leftovers.iter().map(line).chain(sandboxes.iter().map(sandbox)).collect()
}

/// For a table that is about to be dropped with the only copy of some rows.
pub fn warning(leftover: &Leftover) -> Option<String> {
    let Leftover { table, of, rows_only_here, only_here, .. } = leftover;
    let is_at_risk = leftover.kept.is_none() && *rows_only_here > 0;
    let days = match only_here.is_empty() {
        true => String::new(),
        false => format!(" ({})", listed(only_here)),
    };
    is_at_risk
        .then(|| format!("{table} holds {} that {of} lacks{days}", count(*rows_only_here, "row")))
}
