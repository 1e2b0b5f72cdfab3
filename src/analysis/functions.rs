//! What is known of functions, by their names in lower case.

use super::adapter::Adapter;
use super::bounds::DAY;
use super::class::Class;
use super::term::Term;
use super::time_functions::{interval_length, text};
use crate::words::is_listed;

/// The class of a function's result, if it always gives the same result for the same arguments.
/// Only these functions are copied into a filter.
pub fn pure(name: &str, args: &[Term], adapter: Adapter) -> Option<Class> {
    let time = || {
        // Any argument of an unknown type may be the time, and two times are cast to one type.
        let classes = args.iter().map(Term::class);
        let times = classes.filter(|class| class.time_type().is_some() || *class == Class::Unknown);
        times.reduce(Class::merge).filter(|class| *class != Class::Mixed).unwrap_or(Class::Unknown)
    };
    Some(match name {
        "trunc" if adapter == Adapter::Redshift && time() == Class::Timestamp => Class::Date,
        // The manual does not settle what these make of an instant.
        "add_months" | "convert_timezone" | "date_add" | "date_trunc" | "dateadd"
            if adapter == Adapter::Redshift =>
        {
            match time() {
                Class::Date | Class::Timestamp => Class::Timestamp,
                _ => Class::Unknown,
            }
        }
        _ if adapter == Adapter::Databricks
            && let Some(class) = on_databricks(name, time()) =>
        {
            class
        }
        "coalesce" | "ifnull" | "nvl" | "greatest" | "least" => merged(args),
        "if" | "iff" => merged(args.get(1..)?),
        "nullif" | "abs" | "try" => args.first()?.class(),
        "lower"
        | "upper"
        | "trim"
        | "ltrim"
        | "rtrim"
        | "btrim"
        | "concat"
        | "concat_ws"
        | "substr"
        | "substring"
        | "left"
        | "right"
        | "lpad"
        | "rpad"
        | "replace"
        | "md5"
        | "split_part"
        | "to_char"
        | "to_varchar"
        | "strftime"
        | "date_format"
        | "to_hex"
        | "format_date"
        | "format_timestamp"
        | "format_datetime"
        | "td_time_format"
        | "td_time_string"
        | "regexp_replace"
        | "regexp_extract"
        | "regexp_substr"
        | "initcap"
        | "json_extract_scalar"
        | "json_extract_string"
        | "json_value"
        | "sha1"
        | "sha2"
        | "sha256" => Class::Text,
        "length" | "year" | "month" | "day" | "hour" | "quarter" | "datediff" | "date_diff"
        | "unix_seconds" | "unix_millis" | "unix_micros" | "unix_date" | "td_time_parse"
        | "td_date_trunc" | "td_time_add" | "farm_fingerprint" => Class::Integer,
        "floor" | "ceil" | "ceiling" | "round" | "mod" | "div" | "epoch" | "to_unixtime"
        | "date_part" => Class::Inexact,
        "date" | "to_date" | "try_to_date" | "make_date" | "date_from_parts" | "parse_date"
        | "last_day" | "last_day_of_month" | "from_iso8601_date" => Class::Date,
        "epoch_ms" if time() == Class::Unknown => match args.first()?.class() {
            Class::Integer => Class::Timestamp,
            _ => Class::Unknown,
        },
        "epoch_ms" => Class::Integer,
        "to_timestamp"
            if matches!(adapter, Adapter::Postgres | Adapter::DuckDb | Adapter::Redshift) =>
        {
            Class::Instant
        }
        "to_timestamp" if adapter == Adapter::Other => Class::Unknown,
        "parse_datetime" if adapter != Adapter::BigQuery => Class::Instant,
        // A zone in the pattern makes an instant.
        "strptime" | "try_strptime" => match text(args.get(1)?) {
            Some(pattern) if pattern.to_lowercase().contains("%z") => Class::Instant,
            Some(_) => Class::Timestamp,
            None => Class::Unknown,
        },
        "regexp_like" | "regexp_matches" | "regexp_full_match" | "regexp_contains"
        | "starts_with"
            if adapter != Adapter::Postgres || name != "regexp_matches" =>
        {
            Class::Boolean
        }
        "to_seconds" | "to_minutes" | "to_hours" | "to_days" | "to_weeks" | "to_months"
        | "to_years"
            if adapter == Adapter::DuckDb =>
        {
            Class::Other
        }
        "trunc" if args.first()?.class().is_number() => Class::Inexact,
        "trunc" => Class::Unknown,
        "pg_input_is_valid" | "isfinite" => Class::Boolean,
        "to_timestamp" | "try_to_timestamp" | "to_timestamp_ntz" | "datetime" | "date_parse"
        | "parse_datetime" | "make_timestamp" => Class::Timestamp,
        "from_unixtime"
        | "timestamp"
        | "timestamp_seconds"
        | "timestamp_millis"
        | "timestamp_micros"
        | "parse_timestamp"
        | "from_iso8601_timestamp"
        | "with_timezone"
        | "at_timezone"
        | "to_timestamp_tz"
        | "to_timestamp_ltz" => Class::Instant,
        "convert_timezone" if args.len() == 3 => Class::Timestamp,
        "convert_timezone" => Class::Instant,
        "timezone" => rezoned(args.get(1)?.class(), adapter),
        "date_trunc" => match (time(), adapter) {
            (Class::Date, Adapter::Postgres) => Class::Instant,
            (Class::Timestamp, Adapter::Postgres) if args.len() == 3 => Class::Instant,
            (Class::Date, Adapter::DuckDb) => Class::Timestamp,
            (class, _) => class,
        },
        "timestamp_trunc" | "datetime_trunc" | "time_bucket" | "date_bin" | "dateadd"
        | "date_add" | "date_sub" | "timestamp_add" | "timestamp_sub" | "datetime_add"
        | "datetime_sub" | "timestampadd" | "add_months" => match (name, adapter) {
            ("date_sub", Adapter::DuckDb) => Class::Integer,
            ("date_bin", _) if time() == Class::Date => Class::Instant,
            _ if time() == Class::Date && !stays_date(args, adapter) => Class::Timestamp,
            _ => time(),
        },
        _ => return None,
    })
}

/// The functions of time that give another class on Databricks than their namesakes elsewhere.
fn on_databricks(name: &str, time: Class) -> Option<Class> {
    Some(match name {
        "date_trunc" if matches!(time, Class::Date | Class::Instant) => Class::Instant,
        "to_timestamp" | "try_to_timestamp" | "make_timestamp" | "from_utc_timestamp"
        | "to_utc_timestamp" => Class::Instant,
        "convert_timezone" => Class::Timestamp,
        "add_months" | "trunc" | "date_sub" => Class::Date,
        "from_unixtime" => Class::Text,
        "dateadd" | "date_add" | "timestampadd" | "date_trunc" => Class::Unknown,
        _ => return None,
    })
}

/// Whether a date is sure to be a date still, after these arguments have moved it.
pub fn stays_date(args: &[Term], adapter: Adapter) -> bool {
    let is_whole_days = |arg: &Term| {
        let words = text(arg).unwrap_or_default().to_lowercase();
        let length = interval_length(arg).map(|length| length.least % DAY);
        length == Some(0) || matches!(&*words, "day" | "week" | "month" | "quarter" | "year")
    };
    match adapter {
        Adapter::Trino => true,
        Adapter::Snowflake | Adapter::BigQuery => args.iter().any(is_whole_days),
        Adapter::Databricks
        | Adapter::Postgres
        | Adapter::DuckDb
        | Adapter::Redshift
        | Adapter::Other => false,
    }
}

/// The class of a `coalesce` or a `case`. A string among other values is cast to their type.
pub fn merged<'a>(terms: impl IntoIterator<Item = &'a Term>) -> Class {
    let is_string = |term: &&Term| matches!(term, Term::Constant(_)) && term.class() == Class::Text;
    let (strings, others): (Vec<&Term>, Vec<&Term>) = terms.into_iter().partition(is_string);
    match others.into_iter().map(Term::class).fold(Class::Null, Class::merge) {
        Class::Null if !strings.is_empty() => Class::Text,
        class if strings.is_empty() || class.time_type().is_some() || class == Class::Text => {
            if class == Class::Mixed {
                Class::Unknown
            } else {
                class
            }
        }
        _ => Class::Unknown,
    }
}

/// The class of `value at time zone ...`.
pub fn rezoned(value: Class, adapter: Adapter) -> Class {
    match (value, adapter) {
        (_, Adapter::Trino) | (Class::Timestamp, _) => Class::Instant,
        (Class::Instant, _) => Class::Timestamp,
        _ => Class::Unknown,
    }
}

/// Which argument is a bare word such as `month`, and so no column.
pub fn unit_argument(name: &str, adapter: Adapter) -> Option<usize> {
    match (adapter, name) {
        (Adapter::BigQuery, "date_trunc" | "timestamp_trunc" | "datetime_trunc" | "last_day") => {
            Some(1)
        }
        (Adapter::BigQuery, "date_diff") => Some(2),
        (Adapter::Snowflake, "last_day") => Some(1),
        (Adapter::Databricks, "timestampadd" | "timestampdiff") => Some(0),
        (
            Adapter::Redshift | Adapter::Snowflake | Adapter::Other,
            "dateadd" | "datediff" | "date_part" | "timestampadd",
        )
        | (Adapter::Snowflake, "date_trunc") => Some(0),
        _ => None,
    }
}

/// Common aggregates. A function that is on no list may be one too.
pub fn is_aggregate(name: &str) -> bool {
    obeys_frame(name) || keeps_order(name) || picks_any_row(name) || name == "approx_distinct"
}

/// Window functions that read their frame and nothing else. `lag` and `rank` ignore a frame.
pub fn obeys_frame(name: &str) -> bool {
    matches!(
        name,
        "sum"
            | "count"
            | "avg"
            | "min"
            | "max"
            | "count_star"
            | "count_if"
            | "countif"
            | "median"
            | "stddev"
            | "stddev_pop"
            | "stddev_samp"
            | "variance"
            | "var_pop"
            | "var_samp"
            | "bool_or"
            | "bool_and"
            | "first_value"
            | "last_value"
    )
}

/// Functions whose result depends on the order in which rows reach them.
pub fn keeps_order(name: &str) -> bool {
    is_listed(
        "row_number ntile first_value last_value nth_value lag lead any_value arbitrary first last \
         array_agg arrayagg array_concat_agg array_union_agg array_unique_agg list listagg string_agg \
         group_concat collect_list collect_set json_agg jsonb_agg json_arrayagg json_object_agg \
         jsonb_object_agg json_group_array json_group_object xmlagg map_agg multimap_agg map_union \
         reduce_agg conditional_change_event conditional_true_event td_sessionize_window",
        name,
    )
}

/// Aggregates that break a tie as they please, or that sample.
pub fn picks_any_row(name: &str) -> bool {
    is_listed(
        "max_by min_by arg_max arg_min argmax argmin arg_max_null arg_min_null mode td_first td_last \
         approx_percentile approx_quantile approx_quantiles approx_top_k approx_top_count \
         approx_top_sum approx_most_frequent reservoir_quantile numeric_histogram percentile_approx",
        name,
    )
}

/// The built-ins, besides the clock's, that give another value in each call or each session.
pub fn is_random(name: &str) -> bool {
    const POSTGRES: &str = "random random_normal setseed gen_random_uuid gen_random_bytes gen_salt uuidv4 \
        uuidv7 uuid_generate_v1 uuid_generate_v1mc uuid_generate_v4 array_shuffle array_sample nextval \
        setval currval lastval txid_current pg_current_xact_id pg_backend_pid current_query inet_client_port";
    const DUCKDB: &str = "uuid current_query_id current_transaction_id current_connection_id";
    const TRINO: &str = "rand shuffle";
    const BIGQUERY: &str = "generate_uuid";
    const SNOWFLAKE: &str = "uuid_string uniform normal zipf randstr getnextval encrypt encrypt_raw \
        current_session current_statement current_transaction last_query_id last_transaction";
    const DATABRICKS: &str = "spark_partition_id input_file_name aes_encrypt reflect try_reflect \
        java_method http_request ai_query ai_gen ai_classify ai_extract ai_summarize ai_translate \
        ai_mask ai_similarity ai_fix_grammar ai_analyze_sentiment ai_parse_document";
    const OTHERS: &str = "randn newid generateuuidv4 rand64";
    [POSTGRES, DUCKDB, TRINO, BIGQUERY, SNOWFLAKE, DATABRICKS, OTHERS]
        .iter()
        .any(|names| is_listed(names, name))
}

/// Whether it is on one of these lists, and so is the engine's own.
pub fn is_known(name: &str, adapter: Adapter) -> bool {
    is_aggregate(name)
        || is_scalar(name, adapter)
        || is_generator(name)
        || is_listed("rank dense_rank percent_rank cume_dist", name)
}

/// Whether `name` is known to give one value for each row.
pub fn is_scalar(name: &str, adapter: Adapter) -> bool {
    let any = Term::constant("null", Class::Null);
    super::clock::is_clock(name) || pure(name, &[any.clone(), any], adapter).is_some()
}

/// Functions that count or compare rows though they have no `over`.
pub fn reads_other_rows(name: &str) -> bool {
    matches!(
        name,
        "seq1"
            | "seq2"
            | "seq4"
            | "seq8"
            | "monotonically_increasing_id"
            | "neighbor"
            | "rownumberinallblocks"
            | "runningdifference"
            | "runningaccumulate"
            | "currval"
    )
}

/// Table functions that make rows and read none.
pub fn is_generator(name: &str) -> bool {
    matches!(name, "generate_series" | "range" | "unnest" | "generator" | "sequence" | "flatten")
}

/// Columns that a table has and `select *` from it has not.
pub fn is_pseudo_column(name: &str) -> bool {
    const NAMES: &[&str] = &[
        "rowid",
        "ctid",
        "xmin",
        "xmax",
        "tableoid",
        "_table_suffix",
        "_partitiontime",
        "_partitiondate",
        "_file_name",
        "filename",
        "file_row_number",
        "_metadata",
    ];
    name.contains('$') || NAMES.iter().any(|known| known.eq_ignore_ascii_case(name))
}
