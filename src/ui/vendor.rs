//! What `vendor` says.

use similar::TextDiff;

use super::{CYAN, DIM, GREEN, RED, Ui, YELLOW, count};
use crate::generate::plain;
use crate::generate::vendor::moves::Move;
use crate::generate::vendor::{FileChange, FileStatus, Naming, post_hook};

/// Lists the files. When they were not written, it also shows how each one differs.
pub fn report(ui: &Ui, changes: &[FileChange], written: bool) {
    ui.report(&serde_json::json!({ "written": written, "files": changes }), || {
        let lines = changes.iter().map(|change| line(change, written));
        let differing = changes.iter().filter(|change| {
            !written && change.before.is_some() && change.state != FileStatus::Current
        });
        lines.chain(differing.map(diff)).collect()
    });
}

/// Nothing, if no schema moves. `moves` is None when the profile could not be read.
pub fn moves(moves: Option<&[Move]>, naming: Naming) -> Option<String> {
    let lines: String = match moves {
        Some([]) => return None,
        Some(moves) => {
            moves.iter().map(|m| format!("  {}: {} → {}\n", m.target, m.from, m.to)).collect()
        }
        None if naming == Naming::Dbt => "  the staging target: <schema> → stg_<schema>\n".into(),
        None => "  prod: <schema>_<custom> → <custom>\n  others: <schema> → <target>_<schema>, \
                 <schema>_<custom> → <target>_<custom>\n"
            .into(),
    };
    Some(format!(
        "the staging overrides move these schemas. dbt will build in the new ones, and leave the \
         old tables where they are:\n{}",
        lines.trim_end()
    ))
}

pub fn post_hook(post_hook::HookProposal { models, yaml }: &post_hook::HookProposal) -> String {
    format!(
        "the post-hook is missing from {} with the pre-hook. To leave those files as they are, add \
         this to dbt_project.yml:\n\n{yaml}",
        count(*models as u64, "model")
    )
}

fn line(change: &FileChange, written: bool) -> String {
    let (style, word) = match (change.state, written) {
        (FileStatus::Current, _) => (DIM, "unchanged"),
        (_, true) if change.after.is_none() => (YELLOW, "removed"),
        (_, true) if change.before.is_none() => (GREEN, "created"),
        (FileStatus::Edited | FileStatus::Newer, true) => (YELLOW, "overwrote"),
        (_, true) => (GREEN, "updated"),
        (FileStatus::Missing, false) => (YELLOW, "missing"),
        (FileStatus::Outdated, false) => (YELLOW, "outdated"),
        (FileStatus::Obsolete, false) => (YELLOW, "obsolete"),
        (FileStatus::Edited, false) => (RED, "edited"),
        (FileStatus::Newer, false) => (RED, "newer"),
    };
    format!("{style}{word:>9}{style:#}  {}\n", change.path)
}

fn diff(change: &FileChange) -> String {
    let texts = [&change.before, &change.after].map(|text| text.as_deref().unwrap_or_default());
    text_diff(texts, ["yours", "generated"].map(|label| format!("{} ({label})", change.path)))
}

/// A unified diff of two texts, under their two headings.
pub(super) fn text_diff(texts: [&str; 2], [old, new]: [String; 2]) -> String {
    let [before, after] = texts.map(plain);
    let diff = TextDiff::from_lines(&before, &after).unified_diff().header(&old, &new).to_string();
    let paint = |line: &str| match line.chars().next() {
        Some('+') => format!("{GREEN}{line}{GREEN:#}\n"),
        Some('-') => format!("{RED}{line}{RED:#}\n"),
        Some('@') => format!("{CYAN}{line}{CYAN:#}\n"),
        _ => format!("{line}\n"),
    };
    format!("\n{}", diff.lines().map(paint).collect::<String>())
}
