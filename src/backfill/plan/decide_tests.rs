use jiff::civil::date;
use serde_json::json;

use super::*;
use crate::backfill::ledger::{ChunkRecord, Extent, Part, RunKind};
use crate::backfill::live::DayCounts;
use crate::window::{Unit, add_days};

fn january(from: i8, until: i8) -> Span {
    Window { from: date(2024, 1, from), until: date(2024, 1, until) }.into()
}

/// All that the facts borrow.
struct World {
    live: LiveTable,
    reach: ResolvedRange,
    run: Run,
    hooks: Hooks,
}

/// A rebuild of the 1st to the 20th, whose live table has those days.
fn world() -> World {
    let extent = Extent { window: Some(january(1, 21)), ..Extent::default() };
    let spec = json!({
        "kind": "rebuild", "who": "ci", "started": "2024-01-21T00:00:00Z", "pinned_day": null, "incoming": "shadow", "stage": "stage", "flags": [],
        "days": {"range": january(1, 21), "asked_until": null, "unit": "day", "zone": "UTC", "time_column": "day"},
        "job": {"method": "time", "by_own_window": false, "key": [], "time_type": "date", "asked_from": null, "extent": extent, "code": ""},
    });
    let days = (0..20).map(|offset| add_days(date(2024, 1, 1), offset));
    let counts = DayCounts { days: days.clone().map(|day| (day, 1)).collect(), undated: 0 };
    let (range, earlier, later) = (january(1, 21), Keep::Unspecified, Keep::Kept);
    World {
        live: LiveTable {
            counts,
            watched: days.map(|day| (day.to_string(), "a".into())).collect(),
            ..LiveTable::default()
        },
        reach: ResolvedRange {
            start_is_guessed: false,
            asked: range,
            range,
            extent,
            earlier,
            later,
            has_past: false,
            goes_to_the_end: false,
        },
        hooks: Hooks::default(),
        run: Run::new(1, serde_json::from_value(spec).unwrap()),
    }
}

fn filled(world: &mut World, span: Span) {
    world.run.apply(&Event::Watched { days: world.live.watched.clone() });
    world.run.apply(&Event::Chunk(ChunkRecord { part: Part::Time(span), rows: 1, replaced: 0 }));
}

fn half_done(world: &mut World) {
    filled(world, january(1, 11));
}

fn waiting(world: &mut World) {
    filled(world, january(1, 21));
    world.run.apply(&Event::Filled);
    world.run.apply(&Event::Waiting);
}

fn has_digests(world: &mut World) {
    world.run.shadow.digests = Some(Checksums::new());
}

fn has_a_hook(world: &mut World) {
    world.hooks.to_run = vec!["update".into()];
}

fn the_5th_was_written(world: &mut World) {
    world.live.watched.insert("2024-01-05".into(), "b".into());
}

fn has_an_earlier_row(world: &mut World) {
    world.live.counts.days.insert(date(2023, 6, 1), 7);
}

fn in_words(step: &Step) -> String {
    let spans = |spans: &[Span]| {
        spans
            .iter()
            .map(|span| format!("{}-{}", span.from.date().day(), span.until.date().day()))
            .collect::<Vec<_>>()
            .join(",")
    };
    match step {
        Step::Fill { windows, .. } => format!("fill({})", spans(windows)),
        Step::Redo { windows, .. } => format!("redo({})", spans(windows)),
        Step::Keep { rows, .. } => format!("keep({rows})"),
        step => json!(step)["step"].as_str().unwrap().to_owned(),
    }
}

type Setup = fn(&mut World);

fn decided(setups: &[Setup], change: fn(&mut Facts)) -> String {
    let mut world = world();
    setups.iter().for_each(|setup| setup(&mut world));
    let mut facts = Facts {
        table: &Relation { database: None, schema: "shop".into(), name: "daily".into() },
        live: &world.live,
        is_resumed: world.run.has_work(),
        run: world.run.clone(),
        discards: None,
        reach: Some(&world.reach),
        can_extend: true,
        moments: Moments::EachWindow,
        follows_the_group: false,
        is_in_order: false,
        redoes_all_chunks: false,
        chunks_do_not_mix: None,
        parents: BTreeMap::new(),
        changed_by_parents: Some(Vec::new()),
        chunking: Chunking::Growing { unit: Unit::Day, finest: Unit::Day },
        threads: 1,
        is_probed: false,
        hooks: &world.hooks,
        hooks_spoil_chunks: true,
        max_shrink: None,
        tests: vec!["unique".into()],
        no_swap: false,
        backup: BackupNames::default(),
    };
    change(&mut facts);
    match decide(&facts) {
        Ok(Decision { steps, .. }) => steps.iter().map(in_words).collect::<Vec<_>>().join(" "),
        Err(error) => format!("refused: {error}"),
    }
}

type Case = (&'static [Setup], fn(&mut Facts), &'static str);

#[test]
fn a_new_run() {
    let cases: [Case; 8] = [
        (&[], |_| {}, "start watch fill(1-21) check test swap"),
        (
            &[],
            |facts| (facts.discards, facts.no_swap) = (Some(1), true),
            "discard start watch fill(1-21) check test wait",
        ),
        (
            &[|world| world.run.spec.kind = RunKind::InPlace, has_an_earlier_row],
            |_| {},
            "start watch fill(1-21) check test replace_rows",
        ),
        (
            &[has_an_earlier_row],
            |_| {},
            "refused: shop.daily has rows outside the range: 7 before 2024-01-01 or with no time",
        ),
        (
            &[has_an_earlier_row, |world| world.reach.earlier = Keep::Dropped],
            |_| {},
            "start watch fill(1-21) check test swap",
        ),
        (
            &[has_an_earlier_row, |world| world.reach.earlier = Keep::Kept],
            |_| {},
            "start watch fill(1-21) keep(7) check test swap",
        ),
        (
            &[has_an_earlier_row, |world| world.reach.earlier = Keep::Kept],
            |facts| (facts.is_in_order, facts.is_probed) = (true, true),
            "start watch keep(7) fill(1-21) probe check test swap",
        ),
        (&[has_a_hook], |_| {}, "start watch fill(1-21) hooks check test swap"),
    ];
    cases
        .into_iter()
        .for_each(|(setups, change, expected)| assert_eq!(decided(setups, change), expected));
}

#[test]
fn a_resumed_run_of_windows() {
    const DAYS_LATER: Setup = |world| world.reach.range = january(1, 24);
    let cases: [Case; 10] = [
        (&[half_done, DAYS_LATER], |_| {}, "recover redo() watch fill(11-24) check test swap"),
        (
            &[waiting, DAYS_LATER],
            |facts| facts.can_extend = false,
            "empty redo() watch fill(1-24) check test swap",
        ),
        (&[half_done], |_| {}, "recover watch fill(11-21) check test swap"),
        (&[waiting], |facts| facts.is_probed = true, "recover check swap"),
        (
            &[waiting, the_5th_was_written],
            |_| {},
            "recover redo(5-6) watch fill(5-6) check test swap",
        ),
        (
            &[half_done, the_5th_was_written],
            |facts| facts.is_in_order = true,
            "recover redo(5-11) watch fill(5-21) check test swap",
        ),
        (
            &[half_done, the_5th_was_written],
            |facts| facts.redoes_all_chunks = true,
            "empty watch fill(1-21) check test swap",
        ),
        (
            &[waiting],
            |facts| facts.changed_by_parents = Some(vec![january(7, 9)]),
            "recover redo(7-9) watch fill(7-9) check test swap",
        ),
        (
            &[half_done],
            |facts| facts.changed_by_parents = None,
            "empty watch fill(1-21) check test swap",
        ),
        (
            &[waiting, has_a_hook, |world| world.run.apply(&Event::RunningHooks)],
            |_| {},
            "empty watch fill(1-21) hooks check test swap",
        ),
    ];
    cases
        .into_iter()
        .for_each(|(setups, change, expected)| assert_eq!(decided(setups, change), expected));
}

#[test]
fn a_resumed_run_of_one_moment() {
    const RAN_HOOKS: Setup = |world| {
        [Event::RunningHooks, Event::RanHooks].iter().for_each(|event| world.run.apply(event))
    };
    let cases: [(&[Setup], &str); 7] = [
        (&[waiting], "recover check swap"),
        (&[waiting, has_a_hook, RAN_HOOKS], "recover check swap"),
        (&[half_done, has_digests], "recover watch fill(11-21) check test swap"),
        (&[half_done], "empty watch fill(1-21) check test swap"),
        (&[waiting, has_digests, the_5th_was_written], "recover watch fill() check test swap"),
        (&[waiting, the_5th_was_written], "empty watch fill(1-21) check test swap"),
        (
            &[waiting, has_digests, has_a_hook, RAN_HOOKS, the_5th_was_written],
            "empty watch fill(1-21) hooks check test swap",
        ),
    ];
    for (setups, expected) in cases {
        assert_eq!(decided(setups, |facts| facts.moments = Moments::One), expected);
    }
    let with_its_group =
        |facts: &mut Facts| (facts.moments, facts.follows_the_group) = (Moments::One, true);
    assert_eq!(
        decided(&[waiting, has_digests], with_its_group),
        "recover watch fill() check test swap"
    );
}
