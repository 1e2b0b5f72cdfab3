{# What the append_diff materialization checks before it changes a table. Not for use in models. #}


{% macro _append_diff_check_model(window, is_refresh) %}
    {% if 'macro.dbt.is_incremental' in model.depends_on.macros %}
        {% do exceptions.raise_compiler_error(
            'is_incremental() is always false in an append_diff model. Filter with '
            ~ 'append_diff_window(), and test for a table with `not append_diff_first_run()`.') %}
    {% endif %}

    {% if is_refresh and (window.start != _append_diff_begin(model) or var('append_diff_until', none)) %}
        {% do exceptions.raise_compiler_error(
            '--full-refresh would leave ' ~ model.name ~ ' with only the days from ' ~ window.start
            ~ ' until ' ~ window.end ~ '. Give the model a `begin` and no window vars, or run: '
            ~ 'backstitch backfill ' ~ model.name ~ ' --from DATE') %}
    {% endif %}

    {# An ephemeral parent works out a window from its own config. A shorter one would lose days. #}
    {% for cte in model.extra_ctes %}
        {% set parent = graph.nodes[cte.id] %}
        {% set calls = parent.depends_on.macros | join(' ') %}
        {% if '.append_diff_' in calls and _append_diff_bounds(parent) != window %}
            {% do exceptions.raise_compiler_error(
                'The ephemeral model ' ~ parent.name ~ ' has another window than ' ~ model.name
                ~ '. Move its append_diff filter into ' ~ model.name ~ '.') %}
        {% endif %}
    {% endfor %}
{% endmacro %}


{# No later run would replace a row outside the window, so it would be there twice. #}
{% macro _append_diff_check_rows(relation, window) %}
    {% set time = _append_diff_time(adapter.get_columns_in_relation(relation)) %}
    {% set in_window = _append_diff_between(time.column, time.type, window.start, window.end, window.zone) %}
    {% set strays = run_query('select count(*) from ' ~ relation
        ~ ' where ' ~ time.column ~ ' is null or not (' ~ in_window ~ ')')[0][0] %}
    {% if strays > 0 %}
        {% if not _append_diff_has_transactions() %}
            {% do _append_diff_run('drop table ' ~ relation) %}
        {% endif %}
        {% do exceptions.raise_compiler_error(
            model.name ~ ' gave ' ~ strays ~ ' row(s) with a NULL time or outside the window ('
            ~ in_window ~ '), so its table was not changed. Filter it with append_diff_window(). '
            ~ 'If the column does not hold a ' ~ time.type ~ ', set meta.append_diff.time_type.') %}
    {% endif %}
{% endmacro %}


{% macro _append_diff_warn_of_hole(table, time, window) %}
    {% set newest = run_query('select max(' ~ time.column ~ ') from ' ~ table)[0][0] %}
    {% set start = _append_diff_begin(model) if newest is none
        else _append_diff_day_of(newest, time.type, window.zone) + modules.datetime.timedelta(days=1) %}
    {% if start and start < window.start %}
        {% do exceptions.warn(
            model.name ~ ' has no rows from ' ~ start ~ ' until ' ~ window.start ~ ', which is before '
            ~ 'this window. If runs were missed, fill the hole with: backstitch backfill ' ~ model.name
            ~ ' --from ' ~ start ~ ' --until ' ~ window.end ~ ' --in-place') %}
    {% endif %}
{% endmacro %}
