//! `modules.pytz`.

use jiff::Timestamp;
use jiff::civil;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};

use super::datetime::DateTime;
use super::{
    Args, Py, Res, Value, as_str, cast, expected, function, invalid, module, object, unsupported,
};

/// A pytz zone. Inside a datetime it is fixed at one offset, which arithmetic does not move.
#[derive(Clone)]
pub struct Zone {
    name: String,
    rules: TimeZone,
    pub fixed: Option<Fixed>,
}

#[derive(Clone)]
pub struct Fixed {
    pub offset: Offset,
    pub abbreviation: String,
}

pub fn pytz() -> Value {
    module("pytz", |name| match name {
        "utc" | "UTC" => Some(object(Zone::utc())),
        "timezone" => {
            Some(function(|args| Zone::named(as_str(&args.exactly(["zone"])?[0])?).map(object)))
        }
        "all_timezones" | "all_timezones_set" => Some(object(AllZones)),
        _ => None,
    })
}

/// Answers `in` alone, as pytz's list may be of another year than ours.
struct AllZones;

impl Py for AllZones {
    fn kind(&self) -> &'static str {
        "pytz.all_timezones"
    }

    fn contains(&self, item: &Value) -> Res<Option<bool>> {
        Ok(Some(
            item.as_str().is_some_and(|name| Zone::named(name).is_ok_and(|zone| zone.name == name)),
        ))
    }
}

impl Zone {
    pub fn utc() -> Zone {
        Zone::at_offset(Offset::UTC)
    }

    /// What `datetime.timezone` gives.
    pub fn at_offset(offset: Offset) -> Zone {
        let name = if offset == Offset::UTC {
            "UTC".into()
        } else {
            format!("UTC{}", offset_text(offset, ":"))
        };
        let fixed = Some(Fixed { offset, abbreviation: name.clone() });
        Zone { name, rules: TimeZone::fixed(offset), fixed }
    }

    fn named(name: &str) -> Res<Zone> {
        if name.eq_ignore_ascii_case("utc") {
            return Ok(Zone::utc());
        }
        let rules = TimeZone::get(name).ok().filter(|rules| !rules.is_unknown());
        let rules = rules.ok_or_else(|| invalid(format!("unknown time zone `{name}`")))?;
        Ok(Zone { name: rules.iana_name().unwrap_or(name).into(), rules, fixed: None })
    }

    pub fn of(value: &Value) -> Res<&Zone> {
        cast(value).ok_or_else(|| expected("a time zone", value))
    }

    /// This zone, fixed as it is at `instant`.
    fn at(&self, instant: Timestamp) -> Res<Zone> {
        if self.name.starts_with("UTC") {
            return Ok(self.clone());
        }
        let info = self.rules.to_offset_info(instant);
        // pytz knows the changes that fit 32 bits of seconds, and rounds offsets to minutes.
        if i32::try_from(instant.as_second()).is_err() || info.offset().seconds() % 60 != 0 {
            return Err(unsupported(format!("{} at so distant a date", self.name)));
        }
        let fixed = Fixed { offset: info.offset(), abbreviation: info.abbreviation().into() };
        Ok(Zone { fixed: Some(fixed), ..self.clone() })
    }

    pub fn show(&self, instant: Timestamp) -> Res<DateTime> {
        DateTime::new(self.rules.to_datetime(instant), Some(self.at(instant)?))
    }

    pub fn localize(&self, wall: civil::DateTime, is_dst: Option<bool>) -> Res<DateTime> {
        if self.name.starts_with("UTC") {
            return DateTime::new(wall, Some(self.clone()));
        }
        let as_of = match (self.rules.to_ambiguous_timestamp(wall).offset(), is_dst) {
            (AmbiguousOffset::Unambiguous { offset }, _) => offset.to_timestamp(wall)?,
            (_, None) => return Err(invalid(format!("{wall} is not one moment in {}", self.name))),
            // A skipped time read with one offset falls where the other is in force.
            (AmbiguousOffset::Gap { before, after }, Some(is_dst)) => {
                if is_dst { before } else { after }.to_timestamp(wall)?
            }
            (AmbiguousOffset::Fold { before, after }, Some(is_dst)) => {
                let (early, late) = (before.to_timestamp(wall)?, after.to_timestamp(wall)?);
                let saves = |instant| self.rules.to_offset_info(instant).dst().is_dst();
                if saves(late) && !saves(early) {
                    return Err(unsupported("a zone whose winter time is its daylight saving"));
                }
                if is_dst { early } else { late }
            }
        };
        DateTime::new(wall, Some(self.at(as_of)?))
    }
}

pub fn offset_text(offset: Offset, separator: &str) -> String {
    let minutes = offset.seconds().abs() / 60;
    let sign = if offset.seconds() < 0 { '-' } else { '+' };
    format!("{sign}{:02}{separator}{:02}", minutes / 60, minutes % 60)
}

impl Py for Zone {
    fn kind(&self) -> &'static str {
        "tzinfo"
    }

    fn methods(&self) -> &'static str {
        "localize normalize"
    }

    fn invoke(&self, name: &str, args: Args) -> Res {
        let ([moment], [is_dst]) = args.bind(["dt"], ["is_dst"])?;
        let moment = cast::<DateTime>(&moment).ok_or_else(|| expected("a datetime", &moment))?;
        let is_dst =
            is_dst.map_or(Some(false), |is_dst| (!is_dst.is_none()).then(|| is_dst.is_true()));
        match (name, moment.zone.is_some()) {
            ("localize", false) => self.localize(moment.wall, is_dst).map(object),
            ("normalize", true) => self.show(moment.instant()?).map(object),
            _ => Err(invalid(
                "`localize` takes a datetime without a zone, and `normalize` one with a zone",
            )),
        }
    }

    fn attr(&self, name: &str) -> Res<Option<Value>> {
        if name == "zone" { Ok(Some(self.name.as_str().into())) } else { Err(self.lacks(name)) }
    }

    fn str(&self) -> Res<String> {
        Ok(self.name.clone())
    }
}
