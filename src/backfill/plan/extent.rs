//! Which rows a run builds, and what becomes of the others. No I/O.

use jiff::civil::Date;

use super::options::Outside;
use crate::backfill::conditions::beside;
use crate::backfill::ledger::{Extent, OutsideRows};
use crate::backfill::live::DayCounts;
use crate::backfill::model::Form;
use crate::error::{Error, Result};
use crate::window::{Moment, Span, Unit, Window, add_days};

/// What becomes of the live table's rows on one side of the range.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Keep {
    /// The model's query gives these rows too.
    Rebuilt,
    Kept,
    Dropped,
    /// The run is refused if there are any.
    Unspecified,
}

/// What was asked for one table, and what is known of it.
#[derive(Debug, Clone)]
pub struct RangeRequest<'a> {
    pub model: &'a str,
    pub form: Form,
    pub from: Option<Moment>,
    pub until: Option<Moment>,
    /// The stretches of the range that are wanted, if not all of it.
    pub only: Option<&'a [Span]>,
    pub outside: Option<Outside>,
    pub is_repair: bool,
    pub begin: Option<Moment>,
    /// Where the window of the last run on the table began.
    pub built_from: Option<Moment>,
    /// Its range was worked out from a parent's.
    pub follows_parent: bool,
    pub today: Date,
    pub live: &'a DayCounts,
    /// Where a plain model's rows seem to lie.
    pub data: Window,
    /// A range must not end inside one of these, or its rows would be built from a part of it.
    pub grain: Unit,
    pub reads_itself: bool,
    /// Its SQL alone does not keep its rows within the range.
    pub needs_closed_start: bool,
    pub needs_closed_end: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub struct ResolvedRange {
    /// Before any widening.
    pub asked: Span,
    pub range: Span,
    pub extent: Extent,
    pub earlier: Keep,
    pub later: Keep,
    /// Live rows before the range stay.
    pub has_past: bool,
    /// The window had to start with the table's history, and only its first row shows where that is.
    pub start_is_guessed: bool,
    /// The range was lengthened to the table's end, as later rows are built on these.
    pub goes_to_the_end: bool,
}

impl ResolvedRange {
    pub fn keeps(&self, side: OutsideRows) -> Keep {
        match side {
            OutsideRows::Earlier => self.earlier,
            OutsideRows::Later => self.later,
        }
    }
}

impl RangeRequest<'_> {
    pub fn reach(&self) -> Result<ResolvedRange> {
        let (asked, earlier, later) =
            if self.form == Form::Plain { self.of_plain()? } else { self.of_windowed()? };
        let rows_beside = |range: Span, side: OutsideRows| self.live.within(&[beside(range, side)]);
        // With no --until, today's rows are kept without anyone having asked for an end.
        let is_end_asked = self.until.is_some() || self.is_repair;
        let stays_earlier = earlier == Keep::Kept
            && (self.from.is_some()
                || self.is_repair
                || rows_beside(asked, OutsideRows::Earlier).rows() > 0);
        let stays_later = later == Keep::Kept
            && (is_end_asked || rows_beside(asked, OutsideRows::Later).rows() > 0);

        let is_whole_batches = matches!(self.form, Form::Batches(_) | Form::Days);
        let grain = Some(self.grain).filter(|grain| *grain != Unit::Hour || is_whole_batches);
        let widened = grain.map_or(asked, |grain| asked.widened_to(grain));
        let is_plain = self.form == Form::Plain;
        let mut range = Span {
            from: if stays_earlier || is_whole_batches || is_plain {
                widened.from
            } else {
                asked.from
            },
            until: if stays_later || is_whole_batches || is_plain {
                widened.until
            } else {
                asked.until
            },
        };
        let live = self.live.span().map(|live| Span::from(live).widened_to(self.grain));
        // A window may be on another column than the time, and a row may move past the last one.
        let latest = (self.form == Form::Windowed).then(|| self.end_of_history());
        let table_end = live.map(|live| live.until).into_iter().chain(latest).max();
        let table_end = table_end.filter(|end| *end > range.until);
        let goes_to_the_end = self.reads_itself
            && live.is_some()
            && later == Keep::Kept
            && is_end_asked
            && table_end.is_some();
        if let Some(end) = table_end.filter(|_| goes_to_the_end) {
            range.until = end;
        }

        // Rows that stay were built with the rest of history in view, so the new ones must be too.
        let has_past = stays_earlier && !rows_beside(range, OutsideRows::Earlier).days.is_empty();
        let needs_history = has_past || (stays_earlier && (self.is_repair || self.follows_parent));
        let known_start = self.begin.or(self.built_from);
        let firsts =
            [known_start, live.map(|live| live.from)].into_iter().filter(|_| needs_history);
        let window = Span {
            from: firsts.flatten().fold(range.from, Moment::min),
            until: table_end.filter(|_| stays_later).unwrap_or(range.until),
        };
        let only = self.only.filter(|_| self.is_repair && !self.reads_itself);
        let wanted = |span: &Span| grain.map_or(*span, |grain| span.widened_to(grain));
        let is_bounded = |keep: Keep, needs_it: bool, bound: Moment| {
            if is_plain { keep != Keep::Rebuilt } else { needs_it || !bound.is_midnight() }
        };
        let extent = Extent {
            closed_start: stays_earlier || is_bounded(earlier, self.needs_closed_start, range.from),
            closed_end: stays_later || is_bounded(later, self.needs_closed_end, range.until),
            joined: Vec::new(),
            window: (!is_plain).then_some(window),
            skips: only.map_or(Vec::new(), |only| range.minus(only.iter().map(wanted))),
        };
        let start_is_guessed = needs_history && known_start.is_none();
        Ok(ResolvedRange {
            asked,
            range,
            extent,
            earlier,
            later,
            has_past,
            start_is_guessed,
            goes_to_the_end,
        })
    }

    /// Today is included if it has rows, which would otherwise keep the old logic.
    fn end_of_history(&self) -> Moment {
        add_days(self.today, self.live.days.contains_key(&self.today).into()).into()
    }

    /// A side with no bound is open, and the rows beyond a bound stay.
    fn of_plain(&self) -> Result<(Span, Keep, Keep)> {
        let data = Span::from(self.data);
        let from = self.from.unwrap_or_else(|| {
            self.until.map_or(data.from, |until| data.from.min(add_days(until.date(), -1).into()))
        });
        let until = self.until.unwrap_or_else(|| data.until.max(add_days(from.date(), 1).into()));
        let beyond = |bound: Option<Moment>| match (bound, self.outside) {
            (None, _) => Keep::Rebuilt,
            (_, Some(Outside::Drop)) if !self.is_repair => Keep::Dropped,
            _ => Keep::Kept,
        };
        Ok((Span::new(from, until)?, beyond(self.from), beyond(self.until)))
    }

    fn of_windowed(&self) -> Result<(Span, Keep, Keep)> {
        let from = self.from.or(self.begin).ok_or_else(|| no_first_day(self.model))?;
        let until = self.until.unwrap_or(self.end_of_history());
        let said = match self.outside {
            _ if self.is_repair => Keep::Kept,
            Some(Outside::Keep) => Keep::Kept,
            Some(Outside::Drop) => Keep::Dropped,
            None => Keep::Unspecified,
        };
        Ok((Span::new(from, until)?, said, if self.until.is_none() { Keep::Kept } else { said }))
    }
}

pub fn no_first_day(model: &str) -> Error {
    Error::failed(format!("{model} has no `begin`, so its first day is unknown"))
        .hint("pass --from, or set `begin` in the model's config")
}

#[cfg(test)]
#[path = "extent_tests.rs"]
mod tests;
