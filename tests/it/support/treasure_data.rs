//! SQL routines that stand in for Treasure Data's functions on a plain Trino.

use std::sync::Once;

use super::Lab;

/// Each routine's signature, and the expression that it returns. A zone may be written `JST`.
const ROUTINES: [(&str, &str); 7] = [
    ("td_scheduled_time() returns bigint", "cast(floor(to_unixtime(now())) as bigint)"),
    (
        "td_time_parse(text varchar, zone varchar) returns bigint",
        "cast(to_unixtime(with_timezone(cast(text as timestamp), $zone)) as bigint)",
    ),
    (
        "td_time_format(t bigint, pattern varchar, zone varchar) returns varchar",
        "format_datetime(from_unixtime(t, $zone), pattern)",
    ),
    (
        "td_time_add(t bigint, days varchar) returns bigint",
        "t + 86400 * cast(replace(days, 'd') as bigint)",
    ),
    (
        "td_time_range(t bigint, low bigint, high bigint) returns boolean",
        "t >= low and t < high",
    ),
    (
        "td_time_range(t bigint, low varchar, high varchar, zone varchar) returns boolean",
        "from_unixtime(t, $zone) >= with_timezone(cast(low as timestamp), $zone)
         and from_unixtime(t, $zone) < with_timezone(cast(high as timestamp), $zone)",
    ),
    // Only spans of days that end at their offset: `-7d/0d`, `-10d/-20d`, `-7d/2015-12-25`.
    (
        "td_interval(t bigint, span varchar, zone varchar) returns boolean",
        "date_diff('day',
            if(span like '%d',
                date_add('day', cast(replace(split_part(span, '/', 2), 'd') as bigint), date(at_timezone(now(), $zone))),
                date(split_part(span, '/', 2))),
            date(from_unixtime(t, $zone))
        ) between cast(split_part(span, 'd', 1) as bigint) and -1",
    ),
];

impl Lab {
    /// Defines the routines, for every schema of this Trino.
    pub fn define_treasure_data_functions(&self) {
        static DEFINED: Once = Once::new();
        DEFINED.call_once(|| {
            for (signature, body) in ROUTINES {
                let body = body.replace("$zone", "if(zone = 'JST', 'Asia/Tokyo', zone)");
                self.execute(&[&format!(
                    "create or replace function {signature} begin return ({body}); end"
                )]);
            }
        });
    }
}
