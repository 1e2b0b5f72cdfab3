//! Replacing byte ranges of a text.

use std::ops::Range;

/// Text that takes the place of these bytes.
pub(super) type TextEdit = (Range<usize>, String);

/// Edits at one place keep their order.
pub(super) fn apply(text: &str, mut edits: Vec<TextEdit>) -> String {
    edits.sort_by_key(|(bytes, _)| bytes.start);
    let mut edited = text.to_owned();
    edits.into_iter().rev().for_each(|(bytes, new)| edited.replace_range(bytes, &new));
    edited
}
