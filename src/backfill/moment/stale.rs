//! Which finished chunks no longer hold at a new moment. No I/O.

use super::Moments;
use crate::backfill::ledger::{Buckets, Checksums, OutsideRows, Part, Run, changes};
use crate::window::{Moment, Span};

/// The rows of a model that a change to one part of an input may change.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AffectedRows {
    Nothing,
    Times(Span),
    Keys(Buckets),
    Everything,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Stale {
    /// These finished parts, which may be none.
    Parts(Vec<Part>),
    All,
}

/// `now` are the digests at the new moment. With `in_order`, each chunk builds on those before it.
pub fn stale(
    run: &Run,
    (moments, in_order): (Moments, bool),
    now: Option<&Checksums>,
    reach: impl Fn(&str) -> AffectedRows,
) -> Stale {
    let done = run.done();
    let (before, now) = match (run.shadow.digests.as_ref().zip(now), moments) {
        _ if done.is_empty() => return Stale::Parts(Vec::new()),
        (Some(both), _) => both,
        (None, Moments::One) => return Stale::All,
        (None, Moments::EachWindow) => return Stale::Parts(Vec::new()),
    };
    let (mut spans, mut parts) = (Vec::new(), Vec::new());
    for name in changes(before, now).keys() {
        match reach(name) {
            AffectedRows::Nothing => {}
            AffectedRows::Times(span) => spans.push(span),
            AffectedRows::Keys(changed) => {
                parts.extend(done.iter().filter_map(|part| {
                    Some(Part::Key { buckets: part.buckets()?.overlap(changed)? })
                }))
            }
            AffectedRows::Everything => return Stale::All,
        }
    }
    if !spans.is_empty() && done.iter().any(|part| part.span().is_none()) {
        return Stale::All;
    }
    parts.extend(finished_among(run, &spans, in_order).into_iter().map(Part::Time));
    Stale::Parts(parts)
}

/// The finished stretches that hold the rows of `spans`. Rows beyond an open end of the range belong
/// to the chunk at that end, and rows with no time to the first chunk.
pub fn finished_among(run: &Run, spans: &[Span], in_order: bool) -> Vec<Span> {
    let Some(days) = &run.spec.days else { return Vec::new() };
    let (range, unit) = (days.range, days.unit);
    let first = Span { until: unit.times(1).end_after(range.from), ..range };
    let last_second = Moment(range.until.0.saturating_sub(jiff::Span::new().seconds(1)));
    let last = Span { from: unit.start_of(last_second), ..range };
    let mut wanted = Vec::new();
    for span in spans.iter().map(|span| span.widened_to(unit)) {
        wanted.push(span);
        wanted.extend(
            (span.from < range.from && !run.is_closed(OutsideRows::Earlier)).then_some(first),
        );
        wanted.extend(
            (span.until > range.until && !run.is_closed(OutsideRows::Later)).then_some(last),
        );
    }
    let done = Span::join(run.done().into_iter().filter_map(Part::span));
    let among_done =
        |span: &Span| done.iter().filter_map(|done| done.overlap(*span)).collect::<Vec<_>>();
    let found: Vec<Span> = Span::join(wanted).iter().flat_map(among_done).collect();
    match found.first() {
        Some(first) if in_order => among_done(&Span { from: first.from, until: range.until }),
        _ => found,
    }
}

#[cfg(test)]
mod tests {
    use jiff::civil::date;
    use serde_json::json;

    use super::*;
    use crate::backfill::ledger::{ChunkRecord, Event, Extent};
    use crate::window::Window;

    fn january(from: i8, until: i8) -> Span {
        Window { from: date(2024, 1, from), until: date(2024, 1, until) }.into()
    }

    /// A rebuild of all rows, cut from the 5th to the 25th, that has come to the 15th.
    fn half_done(digests: Option<&Checksums>) -> Run {
        let spec = json!({
            "kind": "rebuild", "who": "", "started": "2024-02-01T00:00:00Z", "pinned_day": null, "incoming": "", "stage": "", "flags": [],
            "days": {"range": january(5, 25), "asked_until": null, "unit": "day", "zone": "UTC", "time_column": "day"},
            "job": {"method": "time", "by_own_window": false, "key": [], "time_type": "date", "asked_from": null, "extent": Extent::default(), "code": ""},
        });
        let mut run = Run::new(1, serde_json::from_value(spec).unwrap());
        run.apply(&Event::Chunk(ChunkRecord {
            part: Part::Time(january(5, 15)),
            rows: 1,
            replaced: 0,
        }));
        run.shadow.digests = digests.cloned();
        run
    }

    #[test]
    fn a_chunk_is_stale_if_it_has_no_digest_or_another() {
        let [before, now] =
            ["a", "b"].map(|value| Checksums::from([("part".into(), value.into())]));
        let days = |from, until| Stale::Parts(vec![Part::Time(january(from, until))]);
        let none = Stale::Parts(Vec::new());
        for (reach, in_order, expected) in [
            (AffectedRows::Nothing, false, none.clone()),
            (AffectedRows::Times(january(7, 8)), false, days(7, 8)),
            (AffectedRows::Times(january(7, 8)), true, days(7, 15)),
            (AffectedRows::Times(january(14, 17)), false, days(14, 15)),
            (AffectedRows::Times(january(20, 21)), false, none.clone()),
            (AffectedRows::Times(january(1, 2)), false, days(5, 6)),
            (AffectedRows::Times(Span::UNDATED), false, days(5, 6)),
            (AffectedRows::Everything, false, Stale::All),
        ] {
            let run = half_done(Some(&before));
            assert_eq!(stale(&run, (Moments::One, in_order), Some(&now), |_| reach), expected);
            assert_eq!(stale(&run, (Moments::One, in_order), Some(&before), |_| reach), none);
        }
        for (before, now) in [(None, Some(&now)), (Some(&before), None)] {
            let of = |moments| {
                stale(&half_done(before), (moments, false), now, |_| AffectedRows::Nothing)
            };
            assert_eq!([of(Moments::One), of(Moments::EachWindow)], [Stale::All, none.clone()]);
        }
    }
}
