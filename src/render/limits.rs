//! What one render may use. It has a thread to itself, so the counts are the thread's.

use std::cell::Cell;
use std::sync::mpsc::{Sender, channel};

use super::fault::{Fault, FaultCause, Res};

const STEPS: usize = 2_000_000;
const DEPTH: usize = 200;
const VALUE_BYTES: usize = 32 << 20;
const TOTAL_BYTES: usize = 512 << 20;
/// What one item of a list counts as.
const ITEM_BYTES: usize = 32;
/// Enough for `DEPTH` in a debug build. Only the pages that are used cost memory.
const STACK_BYTES: usize = 128 << 20;

thread_local! {
    static STEPS_TAKEN: Cell<usize> = const { Cell::new(0) };
    static BYTES_MADE: Cell<usize> = const { Cell::new(0) };
    static LEVEL: Cell<usize> = const { Cell::new(0) };
}

type RenderJob = Box<dyn FnOnce() + Send>;

/// Starts `render` with fresh counts, on a stack that the deepest render fits in. False if it cannot.
pub fn start(render: impl FnOnce() + Send + 'static) -> bool {
    // Making such a thread takes longer than most renders, so each caller keeps one.
    thread_local!(static HELPER: Sender<RenderJob> = helper());
    HELPER.with(|helper| helper.send(Box::new(render)).is_ok())
}

fn helper() -> Sender<RenderJob> {
    let (sender, jobs) = channel::<RenderJob>();
    let thread = std::thread::Builder::new().name("render".into()).stack_size(STACK_BYTES);
    drop(thread.spawn(move || {
        for job in jobs {
            [&STEPS_TAKEN, &BYTES_MADE, &LEVEL].iter().for_each(|count| count.set(0));
            job();
        }
    }));
    sender
}

fn passed(limit: String) -> Fault {
    Fault::new(FaultCause::Limit, format!("rendering passed the limit of {limit}"))
}

/// Counts one call, or one turn of a loop.
pub fn step() -> Res<()> {
    STEPS_TAKEN.set(STEPS_TAKEN.get() + 1);
    if STEPS_TAKEN.get() > STEPS {
        return Err(passed(format!("{} million loop turns and calls", STEPS / 1_000_000)));
    }
    Ok(())
}

/// Counts text that is about to be made.
pub fn bytes(count: usize) -> Res<()> {
    fits(count)?;
    BYTES_MADE.set(BYTES_MADE.get() + count);
    if BYTES_MADE.get() > TOTAL_BYTES {
        return Err(passed(format!("{} MB of values in all", TOTAL_BYTES >> 20)));
    }
    Ok(())
}

/// Checks the size of a value that is still growing.
pub fn fits(count: usize) -> Res<()> {
    if count > VALUE_BYTES {
        return Err(passed(format!("{} MB for one value", VALUE_BYTES >> 20)));
    }
    Ok(())
}

pub fn items(count: usize) -> Res<()> {
    bytes(count.saturating_mul(ITEM_BYTES))
}

/// Runs `inner` one level down: in a macro, or in a value inside a value.
pub fn deeper<T>(inner: impl FnOnce() -> Res<T>) -> Res<T> {
    if LEVEL.get() >= DEPTH {
        return Err(passed(format!("{DEPTH} levels of nesting")));
    }
    LEVEL.set(LEVEL.get() + 1);
    let result = inner();
    LEVEL.set(LEVEL.get() - 1);
    result
}
