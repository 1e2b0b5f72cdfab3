use jiff::civil::date;

use super::*;

/// A table with a row on each day of January to March 2024.
fn live() -> DayCounts {
    DayCounts {
        days: (0..91).map(|offset| (add_days(date(2024, 1, 1), offset), 1)).collect(),
        undated: 0,
    }
}

/// The range, with a bracket at each closed end, and what becomes of the rows before and after it.
fn reach(change: impl FnOnce(&mut RangeRequest)) -> String {
    let live = live();
    let mut asked = RangeRequest {
        model: "orders",
        form: Form::Plain,
        from: None,
        until: None,
        only: None,
        outside: None,
        is_repair: false,
        begin: Some(date(2024, 1, 1).into()),
        built_from: None,
        follows_parent: false,
        today: date(2024, 4, 1),
        live: &live,
        data: live.span().unwrap(),
        grain: Unit::Day,
        reads_itself: false,
        needs_closed_start: false,
        needs_closed_end: false,
    };
    change(&mut asked);
    match asked.reach() {
        Ok(ResolvedRange { range, extent, earlier, later, .. }) => {
            let (start, end) = (
                if extent.closed_start { "[" } else { "" },
                if extent.closed_end { ")" } else { "" },
            );
            format!("{start}{range}{end} {earlier:?} {later:?}")
        }
        Err(error) => error.message,
    }
}

fn in_february(asked: &mut RangeRequest) {
    (asked.from, asked.until) = ("2024-02-10".parse().ok(), "2024-02-13".parse().ok());
}

#[test]
fn each_request_has_its_range() {
    type Change = fn(&mut RangeRequest);
    let cases: [(&[Change], &str); 11] = [
        (&[], "2024-01-01..2024-04-01 Rebuilt Rebuilt"),
        (&[in_february], "[2024-02-10..2024-02-13) Kept Kept"),
        (&[in_february, |asked| asked.until = None], "[2024-02-10..2024-04-01 Kept Rebuilt"),
        (
            &[in_february, |asked| asked.outside = Some(Outside::Drop)],
            "[2024-02-10..2024-02-13) Dropped Dropped",
        ),
        // L2
        (&[in_february, |asked| asked.grain = Unit::Month], "[2024-02-01..2024-03-01) Kept Kept"),
        (&[|asked| asked.form = Form::Windowed], "2024-01-01..2024-04-01 Unspecified Kept"),
        (
            &[in_february, |asked| asked.form = Form::Windowed],
            "2024-02-10..2024-02-13 Unspecified Unspecified",
        ),
        // L12
        (
            &[|asked| (asked.form, asked.today) = (Form::Windowed, date(2024, 3, 31))],
            "2024-01-01..2024-04-01 Unspecified Kept",
        ),
        (
            &[|asked| (asked.form, asked.today) = (Form::Windowed, date(2024, 3, 20))],
            "2024-01-01..2024-03-21) Unspecified Kept",
        ),
        (
            &[in_february, |asked| {
                (asked.form, asked.is_repair, asked.reads_itself) = (Form::Windowed, true, true)
            }],
            "[2024-02-10..2024-04-01) Kept Kept",
        ),
        (
            &[|asked| (asked.form, asked.begin) = (Form::Windowed, None)],
            "orders has no `begin`, so its first day is unknown",
        ),
    ];
    for (changes, expected) in cases {
        assert_eq!(reach(|asked| changes.iter().for_each(|change| change(asked))), expected);
    }
}
