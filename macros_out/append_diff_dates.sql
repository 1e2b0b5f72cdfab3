{# Days, zones and SQL literals, for the other append_diff macros. Not for use in models. #}


{% macro _append_diff_meta(node) %}
    {{ return((node.config.get('meta') or {}).get('append_diff') or {}) }}
{% endmacro %}


{# The zone whose midnights cut the days: the model's own, else the var, else UTC. #}
{% macro _append_diff_zone(node, name=none) %}
    {% set aliases = {
        'UTC': 'UTC',
        'JST': 'Asia/Tokyo',
        'KST': 'Asia/Seoul',
        'HKT': 'Asia/Hong_Kong',
        'SGT': 'Asia/Singapore',
    } %}
    {% set name = name or _append_diff_meta(node).get('timezone') or var('append_diff_timezone', 'UTC') %}
    {% for spelling in [aliases.get(name | upper, name), name.title()] %}
        {% if spelling == 'UTC' or spelling in modules.pytz.all_timezones_set %}
            {{ return(spelling) }}
        {% endif %}
    {% endfor %}
    {% do exceptions.raise_compiler_error(
        'Unknown time zone `' ~ name ~ '`. Use an IANA name, such as Asia/Tokyo.') %}
{% endmacro %}


{% macro _append_diff_today(zone) %}
    {% set pinned = var('append_diff_today', none) %}
    {% if pinned %}
        {{ return(_append_diff_date(pinned, 'append_diff_today')) }}
    {% endif %}
    {{ return(run_started_at.astimezone(modules.pytz.timezone(zone)).date()) }}
{% endmacro %}


{# Reads a date written year first: 2024-06-01, 2024/6/1 or 20240601. #}
{% macro _append_diff_date(value, name) %}
    {% set text = value | string | trim %}
    {% set parts = [text[:4], text[4:6], text[6:]] if text | length == 8 and text.isdigit()
        else text.replace('/', '-').replace('.', '-').split('-') %}
    {% if parts | length != 3 or parts[0] | length != 4 or not (parts | join).isdigit() %}
        {% do exceptions.raise_compiler_error(
            name ~ ' is `' ~ text ~ '`. Write a date with the year first, as in 2024-06-01.') %}
    {% endif %}
    {{ return(modules.datetime.date(parts[0] | int, parts[1] | int, parts[2] | int)) }}
{% endmacro %}


{% macro _append_diff_days(count, name) %}
    {% if not (count | string).isdigit() %}
        {% do exceptions.raise_compiler_error(
            name ~ ' is `' ~ count ~ '`. Give a whole number of days.') %}
    {% endif %}
    {{ return(modules.datetime.timedelta(days=count | int)) }}
{% endmacro %}


{# The first instant of a day, in UTC: the earlier of two midnights, or the end of a gap. #}
{% macro _append_diff_midnight(day, zone) %}
    {% set zone = modules.pytz.timezone(zone) %}
    {% set midnight = modules.datetime.datetime(day.year, day.month, day.day) %}
    {% set summer = zone.localize(midnight, is_dst=true).astimezone(modules.pytz.utc) %}
    {% set winter = zone.localize(midnight, is_dst=false).astimezone(modules.pytz.utc) %}
    {% set earlier, later = [summer, winter] if summer < winter else [winter, summer] %}
    {{ return(earlier if earlier.astimezone(zone).date() >= day else later) }}
{% endmacro %}


{# The start of a day, as a literal to compare with a column of the given type. #}
{% macro _append_diff_literal(day, type, zone) %}
    {% if type == 'date' %}
        {{ return("date '" ~ day.isoformat() ~ "'") }}
    {% elif type == 'text' %}
        {{ return("'" ~ day.isoformat() ~ "'") }}
    {% elif type == 'local_timestamp' %}
        {{ return("timestamp '" ~ day.isoformat() ~ " 00:00:00'") }}
    {% endif %}

    {% set midnight = _append_diff_midnight(day, zone) %}
    {% set utc = midnight.strftime('%Y-%m-%d %H:%M:%S') %}
    {% if type == 'timestamp' %}
        {{ return("timestamp '" ~ utc ~ "'") }}
    {% elif type == 'timestamptz' %}
        {{ return("cast('" ~ utc ~ "+00:00' as timestamp with time zone)") }}
    {% elif type == 'epoch' %}
        {{ return(midnight.timestamp() | int | string) }}
    {% endif %}
    {% do exceptions.raise_compiler_error('`' ~ type ~ '` is not a type of time column. '
        ~ 'Use date, timestamp, local_timestamp, timestamptz, epoch or text.') %}
{% endmacro %}


{% macro _append_diff_between(column, type, start, end, zone) %}
    {{ return(column ~ ' >= ' ~ _append_diff_literal(start, type, zone)
        ~ ' and ' ~ column ~ ' < ' ~ _append_diff_literal(end, type, zone)) }}
{% endmacro %}


{% macro _append_diff_day_sql(column, type, zone) %}
    {% set is_trino = target.type in ['trino', 'presto', 'athena'] %}
    {% if type == 'date' %}
        {{ return(column) }}
    {% elif type == 'text' %}
        {{ return('cast(substr(' ~ column ~ ', 1, 10) as date)') }}
    {% elif type == 'local_timestamp' or (type == 'timestamp' and zone == 'UTC') %}
        {{ return('cast(' ~ column ~ ' as date)') }}
    {% elif type == 'timestamp' %}
        {% set column = 'with_timezone(' ~ column ~ ", 'UTC')" if is_trino
            else '(' ~ column ~ " at time zone 'UTC')" %}
    {% elif type == 'epoch' %}
        {% set column = ('from_unixtime(' if is_trino else 'to_timestamp(') ~ column ~ ')' %}
    {% endif %}
    {{ return('cast(' ~ column ~ " at time zone '" ~ zone ~ "' as date)") }}
{% endmacro %}


{# What a column of this SQL type is taken to hold. #}
{% macro _append_diff_time_type(data_type) %}
    {% set name = data_type | lower %}
    {% if 'with time zone' in name or 'timestamptz' in name %}
        {{ return('timestamptz') }}
    {% elif 'timestamp' in name or 'datetime' in name %}
        {{ return('timestamp') }}
    {% elif name == 'date' %}
        {{ return('date') }}
    {% elif 'char' in name or name in ['text', 'string'] %}
        {{ return('text') }}
    {% endif %}
    {{ return('epoch') }}
{% endmacro %}


{# The day on which a value read from a time column falls. #}
{% macro _append_diff_day_of(value, type, zone) %}
    {% if type == 'epoch' %}
        {% set value = modules.datetime.datetime.fromtimestamp(value | int, modules.pytz.utc) %}
    {% elif type == 'timestamp' %}
        {% set value = value.replace(tzinfo=modules.pytz.utc) %}
    {% endif %}
    {% if type in ['epoch', 'timestamp', 'timestamptz'] %}
        {% set value = value.astimezone(modules.pytz.timezone(zone)) %}
    {% endif %}
    {{ return(_append_diff_date((value | string)[:10], 'The time column')) }}
{% endmacro %}
