{# Days, zones and SQL literals, for the other append_diff macros. Not for use in models. #}


{% macro _append_diff_meta(node) %}
    {{ return((node.config.get('meta') or {}).get('append_diff') or {}) }}
{% endmacro %}


{# The zone whose midnights cut the days: the model's own, else the var, else UTC. #}
{% macro _append_diff_zone(node, name=none) %}
    {% set aliases = {
        'UTC': 'UTC',
<% for alias, name in zone_aliases %>
        '<< alias >>': '<< name >>',
<% endfor %>
    } %}
    {% set name = name or _append_diff_meta(node).get('timezone') or var('append_diff_timezone', 'UTC') %}
    {% for spelling in [aliases.get(name | upper, name), name.title()] %}
        {# dbt 2 has no list of zones. There, a wrong name fails where it is first used. #}
        {% if spelling == 'UTC' or spelling in modules.pytz.all_timezones_set
            or 'Europe/London' not in modules.pytz.all_timezones_set %}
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


{# The first day of the week, month, quarter or year that holds `day`, and that of the next. #}
{% macro _append_diff_period(day, grain) %}
    {% set grain = (grain or 'day') | lower %}
    {% set months = {'month': 1, 'quarter': 3, 'year': 12}.get(grain) %}
    {% set weeks = {'week': 0, 'week(monday)': 0, 'week(tuesday)': 1, 'week(wednesday)': 2,
        'week(thursday)': 3, 'week(friday)': 4, 'week(saturday)': 5, 'week(sunday)': 6} %}
    {% if months %}
        {% set first = (day.month - 1) // months * months %}
        {{ return({
            'start': modules.datetime.date(day.year, first + 1, 1),
            'end': modules.datetime.date(day.year + (first + months) // 12, (first + months) % 12 + 1, 1),
        }) }}
    {% elif grain in weeks %}
        {% set start = day - modules.datetime.timedelta(days=(day.weekday() + 7 - weeks[grain]) % 7) %}
        {{ return({'start': start, 'end': start + modules.datetime.timedelta(days=7)}) }}
    {% elif grain not in ['day', 'hour'] %}
        {% do exceptions.raise_compiler_error('`' ~ grain ~ '` is not a grain. '
            ~ 'Use day, week, week(sunday), month, quarter or year.') %}
    {% endif %}
    {{ return({'start': day, 'end': day + modules.datetime.timedelta(days=1)}) }}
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
    {% elif type == 'day_number' %}
        {{ return(day.isoformat().replace('-', '')) }}
    {% elif type == 'day_text' %}
        {{ return("'" ~ day.isoformat().replace('-', '') ~ "'") }}
    {% elif type == 'month_text' %}
        {# A month belongs to its first day. #}
        {% set first = _append_diff_period(day - modules.datetime.timedelta(days=1), 'month').end %}
        {{ return("'" ~ first.isoformat()[:7] ~ "'") }}
    {% elif type == 'local_timestamp' %}
        {{ return(adapter.dispatch('append_diff_timestamp')(day.isoformat() ~ ' 00:00:00')) }}
    {% endif %}

    {% set midnight = _append_diff_midnight(day, zone) %}
    {% set utc = midnight.strftime('%Y-%m-%d %H:%M:%S') %}
    {% if type == 'timestamp' %}
        {{ return(adapter.dispatch('append_diff_timestamp')(utc)) }}
    {% elif type == 'timestamptz' %}
        {{ return(adapter.dispatch('append_diff_instant')(utc)) }}
    {% elif type == 'epoch' %}
        {{ return(midnight.timestamp() | int | string) }}
    {% elif type == 'epoch_millis' %}
        {{ return(((midnight.timestamp() | int) * 1000) | string) }}
    {% endif %}
    {% do exceptions.raise_compiler_error('`' ~ type ~ '` is not a type of time column. Use date, '
        ~ 'timestamp, local_timestamp, timestamptz, epoch, epoch_millis, text, day_number, day_text or month_text.') %}
{% endmacro %}


{% macro _append_diff_between(column, type, start, end, zone) %}
    {{ return(column ~ ' >= ' ~ _append_diff_literal(start, type, zone)
        ~ ' and ' ~ column ~ ' < ' ~ _append_diff_literal(end, type, zone)) }}
{% endmacro %}


{% macro _append_diff_day_sql(column, type, zone) %}
    {% if type == 'date' %}
        {{ return(column) }}
    {% elif type == 'text' %}
        {{ return('cast(substring(' ~ column ~ ', 1, 10) as date)') }}
    {% elif type == 'month_text' %}
        {{ return('cast(' ~ column ~ " || '-01' as date)") }}
    {% elif type in ['day_number', 'day_text'] %}
        {% set text = _append_diff_as_text(column) if type == 'day_number' else column %}
        {{ return('cast(substring(' ~ text ~ ", 1, 4) || '-' || substring(" ~ text ~ ", 5, 2) || '-' || substring("
            ~ text ~ ', 7, 2) as date)') }}
    {% elif type == 'local_timestamp' or (type == 'timestamp' and zone == 'UTC') %}
        {{ return('cast(' ~ column ~ ' as date)') }}
    {% elif type == 'epoch_millis' %}
        {{ return(_append_diff_day_sql('floor((' ~ column ~ ') / 1e3)', 'epoch', zone)) }}
    {% endif %}
    {{ return(adapter.dispatch('append_diff_date_in_zone')(column, type, zone)) }}
{% endmacro %}


{# SQL for a value of this type, so many days earlier. #}
{% macro _append_diff_days_before(time, type, days) %}
    {% if type in ['epoch', 'epoch_millis'] %}
        {{ return(time ~ ' - ' ~ days * 86400 * (1000 if type == 'epoch_millis' else 1)) }}
    {% elif 'timestamp' in type %}
        {{ return(adapter.dispatch('append_diff_days_before')(time, days)) }}
    {% endif %}
    {% set day = adapter.dispatch('append_diff_days_before')(_append_diff_day_sql(time, type, 'UTC'), days) %}
    {% set day = 'cast(' ~ day ~ ' as date)' %}
    {% set digits = 'replace(' ~ _append_diff_as_text(day) ~ ", '-', '')" %}
    {{ return({'date': day, 'text': _append_diff_as_text(day), 'day_text': digits,
        'day_number': 'cast(' ~ digits ~ ' as integer)', 'month_text': 'substring(' ~ _append_diff_as_text(day) ~ ', 1, 7)'}[type]) }}
{% endmacro %}


{% macro _append_diff_as_text(sql) %}
    {{ return('cast(' ~ sql ~ ' as ' ~ adapter.dispatch('append_diff_text_type')() ~ ')') }}
{% endmacro %}


{#
    `time`, with its type made exact by the column's largest value: a number may be seconds,
    milliseconds or 20240601, and text may be 2024-06-01 or 20240601.
#}
{% macro _append_diff_by_size(time, relation) %}
    {% if time.type not in ['epoch', 'text'] or _append_diff_meta(model).get('time_type') %}
        {{ return(time) }}
    {% endif %}
    {# A table may demand a filter on its partition column. #}
    {% set filter = ' where ' ~ time.column ~ ' > 0' if time.type == 'epoch' else '' %}
    {% set largest = run_query('select max(' ~ time.column ~ ') from ' ~ relation ~ filter)[0][0] %}
    {% if largest is none %}
        {{ return(time) }}
    {% elif time.type == 'text' %}
        {% set type = 'day_text' if modules.re.fullmatch('[0-9]{8}', largest | string) else 'text' %}
    {% elif largest | int >= 100000000000 %}
        {% set type = 'epoch_millis' %}
    {% else %}
        {% set type = 'day_number' if largest | int >= 19000101 and largest | int <= 99991231 else 'epoch' %}
    {% endif %}
    {{ return({'column': time.column, 'type': type, 'is_by_size': true}) }}
{% endmacro %}


{# The day on which a value read from a time column falls. #}
{% macro _append_diff_day_of(value, type, zone) %}
    {% if type in ['epoch', 'epoch_millis'] %}
        {% set seconds = (value | int) // (1000 if type == 'epoch_millis' else 1) %}
        {% set value = modules.datetime.datetime.fromtimestamp(seconds, modules.pytz.utc) %}
    {% elif type == 'day_number' %}
        {% set value = value | int %}
    {% elif type == 'month_text' %}
        {% set value = value ~ '-01' %}
    {% elif type == 'timestamp' %}
        {% set value = value.replace(tzinfo=modules.pytz.utc) %}
    {% endif %}
    {% if type in ['epoch', 'epoch_millis', 'timestamp', 'timestamptz'] %}
        {% set value = value.astimezone(modules.pytz.timezone(zone)) %}
    {% endif %}
    {{ return(_append_diff_date((value | string)[:10], 'The time column')) }}
{% endmacro %}
