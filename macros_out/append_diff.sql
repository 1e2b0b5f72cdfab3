{#
    The append_diff materialization: each run replaces one window of days, and leaves the rest.

        {{ config(materialized='append_diff', event_time='day', lookback=7) }}

        select cast(purchased_on as date) as day, count(*) as orders
        from {{ ref('purchases') }}
        where {{ append_diff_window('purchased_on', type='date') }}
        group by 1

    The window is built and checked first, so a model that fails leaves the table as it was.
#}
{% materialization append_diff, default %}
    {% set table = this.incorporate(type='table') %}
    {% set existing = load_cached_relation(this) %}
    {% set has_table = existing is not none and existing.is_table %}
    {% set window = _append_diff_bounds(model) %}
    {# With --empty or --sample, the model's rows are no substitute for the table's. #}
    {% set is_trial = invocation_args_dict.get('empty') or invocation_args_dict.get('sample') %}
    {% set is_refresh = has_table and should_full_refresh() and not is_trial %}
    {% do _append_diff_check_model(window, is_refresh) %}

    {% if not _append_diff_has_temporary_stage() %}
        {% do _append_diff_finish_last_run(table, has_table) %}
    {% endif %}
    {% if _append_diff_has_transactions() %}
        {{ run_hooks(pre_hooks, inside_transaction=false) }}
    {% endif %}
    {{ run_hooks(pre_hooks, inside_transaction=true) }}

    {% set is_new = not has_table or (is_refresh and not adapter.dispatch('append_diff_keeps_table')(table)) %}
    {% if is_new %}
        {% do _append_diff_create(table, existing, sql, window) %}
    {% else %}
        {% do _append_diff_replace(table, sql, window, is_refresh, is_trial) %}
    {% endif %}

    {% do apply_grants(table, config.get('grants'), should_revoke=should_revoke(existing, is_new)) %}
    {% do persist_docs(table, model) %}

    {{ run_hooks(post_hooks, inside_transaction=true) }}
    {% if _append_diff_has_transactions() %}
        {% do adapter.commit() %}
        {{ run_hooks(post_hooks, inside_transaction=false) }}
    {% endif %}

    {{ return({'relations': [table]}) }}
{% endmaterialization %}


{% macro _append_diff_create(table, existing, sql, window) %}
    {% if not _append_diff_begin(model) and not var('append_diff_from', none) %}
        {% do exceptions.warn(model.name ~ ' has no `begin`, so it starts at ' ~ window.start
            ~ '. For older days, run: backstitch backfill ' ~ model.name ~ ' --from DATE') %}
    {% endif %}

    {# Without a transaction to undo it, the table is made only from rows that have been checked. #}
    {% set stage = none if _append_diff_has_transactions() else _append_diff_stage(sql, window).relation %}
    {% set batches = [] if stage is none else _append_diff_batches(stage) %}
    {% if existing is not none and stage is none %}
        {% do _append_diff_run(get_drop_sql(existing)) %}
    {% elif existing is not none and not adapter.dispatch('append_diff_is_replaceable')(existing) %}
        {% do adapter.drop_relation(existing) %}
    {% endif %}
    {% if batches %}
        {% do _append_diff_write_note('true') %}
    {% endif %}
    {% set rows = sql if stage is none else 'select * from ' ~ stage ~ (' where false' if batches else '') %}
    {% call statement('main') %} {{ get_create_table_as_sql(false, table, rows) }} {% endcall %}
    {% if batches %}
        {% for batch in batches %}
            {% do _append_diff_run('insert into ' ~ table ~ ' select * from ' ~ stage ~ ' where ' ~ batch) %}
        {% endfor %}
        {% do _append_diff_drop(_append_diff_note()) %}
    {% endif %}
    {% if stage is none %}
        {% do _append_diff_check_rows(table, window) %}
    {% else %}
        {% do _append_diff_drop(stage) %}
    {% endif %}
    {% do adapter.dispatch('append_diff_finish_table')(table) %}
{% endmacro %}


{% macro _append_diff_replace(table, sql, window, is_refresh, is_trial) %}
    {% if adapter.type() == 'postgres' and _append_diff_has_transactions() %}
        {# Two runs at once would both insert the window. Readers do not wait for this lock. #}
        {% do _append_diff_run('lock table ' ~ table ~ ' in share row exclusive mode') %}
    {% endif %}
    {% set staged = _append_diff_stage(sql, window) %}
    {% set stage = staged.relation %}
    {% if is_refresh %}
        {% do _append_diff_run('delete from ' ~ table) %}
    {% endif %}
    {% set columns = _append_diff_match_columns(stage, table, window, is_refresh, is_trial) %}

    {% if is_trial %}
        {% do log(model.name ~ ' keeps its rows under --empty and --sample.', info=true) %}
        {% call statement('main') %} select 1 {% endcall %}
    {% else %}
        {% set time = _append_diff_by_size(_append_diff_time(adapter.get_columns_in_relation(table)), table) %}
        {% do _append_diff_check_same_unit(time, staged.time) %}
        {% do _append_diff_check_existing(time, window) %}
        {% if not is_refresh and not var('append_diff_from', none) %}
            {% do _append_diff_warn_of_hole(table, time, window) %}
        {% endif %}
        {% set in_window = _append_diff_between(time.column, time.type, window.start, window.end, window.zone) %}
        {% do _append_diff_swap_window(table, in_window, stage, columns) %}
    {% endif %}
    {% do _append_diff_drop(stage) %}
{% endmacro %}


{% macro _append_diff_swap_window(table, in_window, stage, columns) %}
    {% set insert, batches = _append_diff_insert(table, stage, columns), _append_diff_batches(stage) %}
    {% set delete = 'delete from ' ~ table ~ ' where ' ~ in_window %}
    {% set script = adapter.dispatch('append_diff_replace_window')(table, in_window, stage, columns)
        or adapter.dispatch('append_diff_script')([delete, insert]) %}
    {% if script %}
        {% call statement('main') %} {{ script }} {% endcall %}
        {{ return(none) }}
    {% endif %}

    {% if not _append_diff_has_transactions() %}
        {# The delete cannot be undone, so first see that the columns fit. #}
        {% do _append_diff_run(insert ~ ' where 1 = 0') %}
        {% do _append_diff_write_note(in_window) %}
    {% endif %}
    {% do _append_diff_run(delete) %}
    {% for batch in batches or [none] %}
        {% call statement('main') %} {{ insert }} {{ 'where ' ~ batch if batch }} {% endcall %}
    {% endfor %}
    {% if not _append_diff_has_transactions() %}
        {% do _append_diff_drop(_append_diff_note()) %}
    {% endif %}
{% endmacro %}


{# Builds the window beside the table, and checks it. #}
{% macro _append_diff_stage(sql, window) %}
    {% if _append_diff_has_temporary_stage() %}
        {# A temporary table belongs to one session, so it can have a name too short to be cut. #}
        {% set base = this.replace_path(identifier='window') if _append_diff_has_transactions() else this %}
        {% set stage = make_temp_relation(base.incorporate(type='table')) %}
        {% do _append_diff_run(get_create_table_as_sql(true, stage, sql)) %}
    {% else %}
        {% set stage = _append_diff_beside('__dbt_tmp') %}
        {% do _append_diff_run(adapter.dispatch('append_diff_create_stage')(stage, sql)) %}
    {% endif %}
    {{ return({'relation': stage, 'time': _append_diff_check_rows(stage, window)}) }}
{% endmacro %}


{# Applies on_schema_change, and returns the columns to insert. #}
{% macro _append_diff_match_columns(stage, table, window, is_refresh, is_trial) %}
    {# dbt fills in `ignore`, so look at what the user wrote. #}
    {% set mode = config.get('on_schema_change') if 'on_schema_change' in model.unrendered_config
        else 'append_new_columns' %}
    {% set mode = 'sync_all_columns' if is_refresh
        else incremental_validate_on_schema_change(mode, default='append_new_columns') %}
    {% set mode = 'append_new_columns' if is_trial and mode == 'sync_all_columns' else mode %}

    {% if not config.get('contract').enforced and not is_refresh %}
        {% do adapter.expand_target_column_types(from_relation=stage, to_relation=table) %}
    {% endif %}
    {% set before = adapter.get_columns_in_relation(table) %}
    {% if mode not in ['ignore', 'fail'] %}
        {% do adapter.dispatch('append_diff_add_columns')(stage, table) %}
    {% endif %}
    {% set columns = process_schema_changes('append_new_columns' if mode == 'sync_all_columns' else mode,
        stage, table) %}
    {% if columns and mode == 'sync_all_columns' %}
        {% set changes = check_for_schema_changes(stage, table) %}
        {% set types = adapter.dispatch('append_diff_changed_types')(stage, table, changes) %}
        {% set types = types if is_refresh else _append_diff_lossless(types, stage, table, window) %}
        {% do adapter.dispatch('append_diff_sync_columns')(table, changes, types, is_refresh) %}
    {% endif %}
    {% set columns = columns or before %}
    {% set added = diff_columns(columns, before) | map(attribute='name') | join(', ') %}
    {% if added and not is_refresh %}
        {% do log(model.name ~ ' has new columns (' ~ added ~ '). They are NULL before the window '
            ~ 'until you run `backstitch backfill ' ~ model.name ~ '` or `backstitch edit`.', info=true) %}
    {% endif %}
    {{ return(columns) }}
{% endmacro %}


{# Of these changes of type, those that leave the values before and after the window as they are. #}
{% macro _append_diff_lossless(types, stage, table, window) %}
    {% set lossless = [] %}
    {% for type in types %}
        {% set time = _append_diff_by_size(_append_diff_time(adapter.get_columns_in_relation(table)), table) %}
        {% set in_window = _append_diff_between(time.column, time.type, window.start, window.end, window.zone) %}
        {% set stays = '(' ~ time.column ~ ' is null or not (' ~ in_window ~ '))' %}
        {% if _append_diff_fits(table, stays, type.column_name, type.old_type, type.new_type) %}
            {% do lossless.append(type) %}
        {% elif _append_diff_fits(stage, in_window, type.column_name, type.new_type, type.old_type) %}
            {% do log(model.name ~ ' keeps `' ~ type.column_name ~ '` as ' ~ type.old_type ~ ', since ' ~ type.new_type
                ~ ' would change its older rows. A backfill or a full refresh changes the type.', info=true) %}
        {% else %}
            {% do exceptions.raise_compiler_error('Neither ' ~ type.old_type ~ ' nor ' ~ type.new_type
                ~ ' holds both the older and the new values of `' ~ type.column_name ~ '`. Rebuild the table with: '
                ~ 'backstitch backfill ' ~ model.name) %}
        {% endif %}
    {% endfor %}
    {{ return(lossless) }}
{% endmacro %}


{% macro _append_diff_fits(relation, condition, name, own_type, other_type) %}
    {% set column = _append_diff_quote(name) %}
    {{ return(not run_query('select 1 from ' ~ relation ~ ' where ' ~ condition ~ ' and cast(cast(' ~ column ~ ' as '
        ~ other_type ~ ') as ' ~ own_type ~ ') <> ' ~ column ~ ' limit 1').rows) }}
{% endmacro %}


{#
    Without transactions, a run can die between its delete and its insert. It leaves the staged
    window and a note of what it deleted, from which the next run puts the rows in.
#}
{% macro _append_diff_finish_last_run(table, has_table) %}
    {% set stage = load_cached_relation(_append_diff_beside('__dbt_tmp')) %}
    {% set note = load_cached_relation(_append_diff_note()) %}
    {% if has_table and stage is not none and note is not none %}
        {% set insert = _append_diff_insert(table, stage, _append_diff_shared_columns(table, stage)) %}
        {% for row in run_query('select deleted from ' ~ note) %}
            {% for batch in _append_diff_batches(stage) or ['1 = 1'] %}
                {% if not run_query('select 1 from ' ~ table ~ ' where (' ~ row[0] ~ ') and (' ~ batch ~ ') limit 1').rows %}
                    {% do log(model.name ~ ': putting in the window that the last run left out.', info=true) %}
                    {% do _append_diff_run(insert ~ ' where ' ~ batch) %}
                {% endif %}
            {% endfor %}
        {% endfor %}
    {% endif %}
    {% do drop_relation_if_exists(note) %}
    {% do drop_relation_if_exists(stage) %}
{% endmacro %}


{% macro _append_diff_write_note(deleted) %}
    {% set text = _append_diff_as_text(dbt.string_literal(dbt.escape_single_quotes(deleted))) %}
    {% do _append_diff_run(_append_diff_create_scratch(_append_diff_note(), 'select ' ~ text ~ ' as deleted')) %}
{% endmacro %}


{% macro _append_diff_note() %}
    {{ return(_append_diff_beside('__dbt_deleted')) }}
{% endmacro %}


{# The next run must find these tables, and make_temp_relation may put the time in a name. #}
{% macro _append_diff_beside(suffix) %}
    {{ return(this.incorporate(type='table', path={'identifier': this.identifier ~ suffix})) }}
{% endmacro %}


{% macro _append_diff_shared_columns(table, other) %}
    {% set columns = adapter.get_columns_in_relation(table) %}
    {{ return(diff_columns(columns, diff_columns(columns, adapter.get_columns_in_relation(other)))) }}
{% endmacro %}


{% macro _append_diff_insert(table, source, columns) %}
    {% set names = [] %}
    {% for column in columns %}
        {% do names.append(_append_diff_quote(column.name)) %}
    {% endfor %}
    {% set names = names | join(', ') %}
    {{ return('insert into ' ~ table ~ ' (' ~ names ~ ') select ' ~ names ~ ' from ' ~ source) }}
{% endmacro %}


{# Unlike run_query, this opens the transaction. #}
{% macro _append_diff_run(sql) %}
    {% call statement('append_diff') %} {{ sql }} {% endcall %}
{% endmacro %}


{% macro _append_diff_create_scratch(relation, sql) %}
    {{ return(adapter.dispatch('append_diff_create_scratch')(relation, sql)) }}
{% endmacro %}


{% macro _append_diff_batches(source) %}
    {{ return(adapter.dispatch('append_diff_batches')(source)) }}
{% endmacro %}


{% macro _append_diff_drop(relation) %}
    {% if _append_diff_has_transactions() %}
        {% do _append_diff_run('drop table ' ~ relation) %}
    {% else %}
        {% do adapter.drop_relation(relation) %}
    {% endif %}
{% endmacro %}


{% macro _append_diff_has_transactions() %}
    {{ return(adapter.dispatch('append_diff_has_transactions')()) }}
{% endmacro %}


{# A stage must outlast its session if the delete commits before the insert, or if dbt 2 runs it. #}
{% macro _append_diff_has_temporary_stage() %}
    {% set is_atomic = _append_diff_has_transactions() or adapter.dispatch('append_diff_script')([]) is not none %}
    {{ return(is_atomic and dbt_version.startswith('1.')) }}
{% endmacro %}
