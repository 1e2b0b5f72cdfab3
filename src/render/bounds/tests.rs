use jiff::civil::date;

use super::*;

/// The values for the first ten days of June, for a filter on `$a` and `$b`.
fn values(adapter: &str, time_separator: Option<char>, filter: &str) -> String {
    let render = |[start, end]: [String; 2]| {
        let digits = |text: &str| text.replace('-', "");
        let sql = format!(
            "with p as (select cast('$b' as date) as last) select * from t, p where {filter}"
        );
        let sql = sql.replace("$A", &digits(&start)).replace("$B", &digits(&end));
        Ok(vec![sql.replace("$a", &start).replace("$b", &end)])
    };
    let columns_of = |_: &str| {
        let column = |(name, data_type): (&str, &str)| Column {
            name: name.into(),
            data_type: data_type.into(),
        };
        Some([("d", "DATE"), ("ts", "timestamp(6)")].map(column).into())
    };
    let subject = BoundsModel {
        model: "m",
        adapter,
        vars: ["a", "b"],
        time_separator,
        window: sample_window(date(2025, 3, 1)),
        render: &render,
        columns_of: &columns_of,
    };
    match subject.bounds(&subject.plain_bounds()[0]) {
        Ok([start, end]) => {
            let gap = if end.skips_last_second { " (gap)" } else { "" };
            format!("{} to {}{gap}", start.text(date(2024, 6, 1)), end.text(date(2024, 6, 11)))
        }
        Err(error) => error.to_string(),
    }
}

#[test]
fn each_filter_gets_values_that_cover_the_window_and_no_more() {
    let cases = [
        (
            "2024-06-01 to 2024-06-11",
            &[
                "x >= '$a' and x < '$b'",
                "date '$a' <= ts and timestamp '$b' > ts",
                "d between '$a' and date '$b' - 1",
                "d > cast('$a' as date) - interval '1 day' and d < '$b'",
                "ts >= date '$a' - interval '7' day and ts < '$b'",
                "ts >= '$a' and ts < '$b' and date_diff('day', d, '$b') < 30 and d <= '$a'",
                "td_time_range(time, '$a', '$b', 'JST')",
                "time >= td_time_parse('$a', 'JST') and time < td_time_parse('$b', 'JST')",
                "date_trunc('month', ts) >= date_trunc('month', date '$a') and ts < least('$b', now())",
            ][..],
        ),
        (
            "2024-06-01 to 2024-06-10",
            &[
                "d between '$a' and '$b'",
                "d >= date '$a' and d <= date '$b'",
                "ts::date between '$a' and '$b'",
                "date(x) >= date('$a') and date_trunc('day', x) <= to_date('$b', 'YYYY-MM-DD')",
                "x >= '$a' and x < '$b'::date + 1",
                "x >= '$a' and x < cast('$b' as date) + interval '1 day'",
                "x >= '$a' and x < (date '$b' + ((interval '1 day') * (1)))",
                "x >= '$a' and x < dateadd(day, 1, '$b')",
                "x >= '$a' and x < date_add('day', 1, date '$b')",
                "x >= '$a' and x < date_add(date('$b'), interval 1 day)",
                "x between '$a 00:00:00' and '$b 23:59:59.999999'",
                "n between $A and $B",
                "d >= '$a' and d <= p.last",
                "d >= '$a' and d <= (select last from p)",
                "d in (select * from generate_series(date '$a', date '$b', interval '1 day'))",
            ],
        ),
        (
            "2024-06-01 to 2024-06-10 (gap)",
            &[
                "ts between '$a' and '$b 23:59:59'",
                "ts >= '$a' and ts <= cast('$b' || ' 23:59:59' as timestamp)",
                "ts >= '$a' and ts <= date '$b' + interval '1 day' - interval '1 second'",
            ],
        ),
        (
            "2024-06-01 to 2024-06-10 23:59:59.999999",
            &[
                "ts between '$a' and '$b'",
                "x between '$a' and '$b'",
                "ts >= '$a' and ts <= cast('$b' as timestamp)",
            ],
        ),
        ("2024-05-31 to 2024-06-10", &["d > '$a' and d <= '$b'"]),
        ("2024-05-31 23:59:59.999999 to 2024-06-11", &["ts > '$a' and ts < '$b'"]),
        (
            "2024-06-01 00:00:00 to 2024-06-10 23:59:59 (gap)",
            &[
                "ts between strptime('$a', '%Y-%m-%d %H:%M:%S') and strptime('$b', '%Y-%m-%d %H:%M:%S')",
            ],
        ),
    ];
    for (expected, filters) in cases {
        for filter in filters {
            assert_eq!(values("duckdb", None, filter), expected, "{filter}");
        }
    }
}

#[test]
fn values_follow_the_defaults_and_the_engines_precision() {
    assert_eq!(
        values("postgres", Some('T'), "ts between '$a' and '$b'"),
        "2024-06-01T00:00:00 to 2024-06-10T23:59:59.999999"
    );
    // Trino would round more digits up to the next midnight.
    assert_eq!(
        values("trino", None, "ts between cast('$a' as timestamp) and cast('$b' as timestamp)"),
        "2024-06-01 to 2024-06-10 23:59:59.999 (gap)"
    );
}

#[test]
fn a_filter_that_no_value_suits_is_refused_with_the_cause() {
    for (filter, cause) in [
        ("ts >= '$a' and ts <= date '$b'", "no value of `b`"),
        ("x >= '$a' and x <= cast('$b' as date)", "no value of `b`"),
        ("ts > date '$a' and ts < '$b'", "no value of `a`"),
        ("(d >= '$a' or ts::date > '$a') and d < '$b'", "no value of `a`"),
        ("d >= '$a' and d <= last_day('$b')", "not understood: it has d <= last_day("),
        ("d >= '$a' and in_range(d, '$b')", "compares no column with `b`"),
        ("d >= '$a' and (", "could not be read"),
    ] {
        let answer = values("duckdb", None, filter);
        assert!(answer.contains(cause), "{filter}: {answer}");
    }
}
