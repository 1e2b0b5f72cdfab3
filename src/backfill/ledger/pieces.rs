//! An event that is too long for the engine's text takes several rows, which one statement writes.

/// A piece is the event's hash, its own number, its part of the JSON, and `MORE` or `LAST`. So the
/// pieces of an event sort together and in order, and none ends in a blank, which may not be kept.
const HEAD: usize = 8 + 4;
const MORE: char = '+';
const LAST: char = '.';

/// `detail` itself, if it has at most `longest` bytes.
pub fn split(detail: &str, longest: Option<usize>) -> Vec<String> {
    let Some(longest) = longest.filter(|longest| detail.len() > *longest) else {
        return vec![detail.to_owned()];
    };
    let (hash, mut rest, mut pieces) = (crate::hash::of(detail), detail, Vec::new());
    while !rest.is_empty() {
        let cut = (1..longest - HEAD).rfind(|at| rest.is_char_boundary(*at));
        let (part, later) = rest.split_at(cut.unwrap_or(rest.len()));
        let end = if later.is_empty() { LAST } else { MORE };
        pieces.push(format!("{}{:04}{part}{end}", &hash[..8], pieces.len()));
        rest = later;
    }
    pieces
}

/// Leaves one row for each event. The last value of a row is its detail, by which they are sorted.
pub fn join(rows: &mut Vec<Vec<String>>) {
    let mut so_far = String::new();
    rows.retain_mut(|row| {
        let Some(detail) = row.last_mut().filter(|detail| detail.ends_with([MORE, LAST])) else {
            return true;
        };
        let is_last = detail.pop() == Some(LAST);
        so_far += detail.get(HEAD..).unwrap_or_default();
        if is_last {
            *detail = std::mem::take(&mut so_far);
        }
        is_last
    });
}

#[cfg(test)]
mod tests {
    #[test]
    fn events_of_any_length_come_back_whole() {
        let mut events =
            [0, 5, 100, 101].map(|count| format!("{{\"a\":\"{}\"}}", "日 +.".repeat(count)));
        let pieces = events.iter().flat_map(|event| super::split(event, Some(30)));
        let mut rows: Vec<Vec<String>> = pieces.map(|piece| vec![piece]).collect();
        assert!(rows.len() > 50 && rows.iter().all(|row| row[0].len() <= 30));
        rows.sort();
        super::join(&mut rows);
        rows.sort();
        events.sort();
        assert_eq!(rows.concat(), events);
    }
}
