{#
    All that the append_diff macros do differently from one warehouse to the next.

    Each is found through adapter.dispatch. For an adapter that the default does not suit, define
    <adapter>__<name> in a macro file of your own, such as exasol__append_diff_spine_sql.
#}


{# A time with no zone, written 2024-06-01 00:00:00, as a literal. #}
{% macro default__append_diff_timestamp(text) %}
    {{ return("timestamp '" ~ text ~ "'") }}
{% endmacro %}

{# Plain text suits both DATETIME and TIMESTAMP, which cannot be compared with each other. #}
{% macro bigquery__append_diff_timestamp(text) %}
    {{ return("'" ~ text ~ "'") }}
{% endmacro %}

{% macro databricks__append_diff_timestamp(text) %}
    {{ return("timestamp_ntz '" ~ text ~ "'") }}
{% endmacro %}


{# An instant, written as above in UTC, as a literal. #}
{% macro default__append_diff_instant(text) %}
    {{ return("cast('" ~ text ~ "+00:00' as timestamp with time zone)") }}
{% endmacro %}

{% macro bigquery__append_diff_instant(text) %}
    {{ return("timestamp '" ~ text ~ "+00:00'") }}
{% endmacro %}

{% macro spark__append_diff_instant(text) %}
    {{ return("timestamp '" ~ text ~ "+00:00'") }}
{% endmacro %}

{% macro clickhouse__append_diff_instant(text) %}
    {{ return("toDateTime('" ~ text ~ "', 'UTC')") }}
{% endmacro %}


{# The date in `zone` of a column whose type is timestamp (in UTC), timestamptz or epoch. #}
{% macro default__append_diff_date_in_zone(column, type, zone) %}
    {% set is_trino = target.type in ['trino', 'presto', 'athena'] %}
    {% if type == 'timestamp' %}
        {% set column = 'with_timezone(' ~ column ~ ", 'UTC')" if is_trino
            else '(' ~ column ~ " at time zone 'UTC')" %}
    {% elif type == 'epoch' %}
        {% set column = ('from_unixtime(' if is_trino else 'to_timestamp(') ~ column ~ ')' %}
    {% endif %}
    {{ return('cast(' ~ column ~ " at time zone '" ~ zone ~ "' as date)") }}
{% endmacro %}

{% macro bigquery__append_diff_date_in_zone(column, type, zone) %}
    {% set instant = 'timestamp_seconds(cast(floor(' ~ column ~ ') as int64))' if type == 'epoch'
        else 'cast(' ~ column ~ ' as timestamp)' %}
    {{ return('date(' ~ instant ~ ", '" ~ zone ~ "')") }}
{% endmacro %}

{% macro snowflake__append_diff_date_in_zone(column, type, zone) %}
    {% set column = 'to_timestamp_ntz(cast(floor(' ~ column ~ ') as bigint))' if type == 'epoch' else column %}
    {% set zones = "'" ~ zone ~ "'" if type == 'timestamptz' else "'UTC', '" ~ zone ~ "'" %}
    {{ return('cast(convert_timezone(' ~ zones ~ ', ' ~ column ~ ') as date)') }}
{% endmacro %}

{% macro redshift__append_diff_date_in_zone(column, type, zone) %}
    {% set column = "timezone('UTC', " ~ column ~ ')' if type == 'timestamptz' else column if type == 'timestamp'
        else "timestamp 'epoch' + cast(floor(" ~ column ~ ") as bigint) * interval '1 second'" %}
    {{ return("cast(convert_timezone('UTC', '" ~ zone ~ "', " ~ column ~ ') as date)') }}
{% endmacro %}

{% macro spark__append_diff_date_in_zone(column, type, zone) %}
    {% set column = 'timestamp_seconds(' ~ column ~ ')' if type == 'epoch' else column %}
    {% set source = "'UTC'" if type == 'timestamp' else 'current_timezone()' %}
    {{ return('cast(convert_timezone(' ~ source ~ ", '" ~ zone ~ "', " ~ column ~ ') as date)') }}
{% endmacro %}

{% macro clickhouse__append_diff_date_in_zone(column, type, zone) %}
    {{ return('toDate(toDateTime(' ~ column ~ ", '" ~ zone ~ "'))") }}
{% endmacro %}


{# A subquery with these days, each a date literal, in the column `day`. #}
{% macro default__append_diff_spine_sql(days) %}
    {{ return('(select day from (values (' ~ days | join('), (') ~ ')) as days (day))') }}
{% endmacro %}

{% macro bigquery__append_diff_spine_sql(days) %}
    {{ return('(select day from unnest(generate_date_array(' ~ days[0] ~ ', ' ~ days[-1] ~ ')) as day)') }}
{% endmacro %}

{% macro redshift__append_diff_spine_sql(days) %}
    {{ return('(select ' ~ days | join(' as day union all select ') ~ ' as day)') }}
{% endmacro %}

{% macro clickhouse__append_diff_spine_sql(days) %}
    {{ return('(select arrayJoin([' ~ days | join(', ') ~ ']) as day)') }}
{% endmacro %}


{# What a column of this SQL type, in lower case, is taken to hold. #}
{% macro default__append_diff_time_type(name) %}
    {% if 'with time zone' in name or 'timestamptz' in name or '_tz' in name or '_ltz' in name %}
        {{ return('timestamptz') }}
    {% elif 'timestamp' in name or 'datetime' in name %}
        {{ return('timestamp') }}
    {% elif 'date' in name %}
        {{ return('date') }}
    {% elif 'char' in name or 'text' in name or 'string' in name %}
        {{ return('text') }}
    {% endif %}
    {{ return('epoch') }}
{% endmacro %}

{% macro spark__append_diff_time_type(name) %}
    {{ return('timestamptz' if name == 'timestamp' else default__append_diff_time_type(name)) }}
{% endmacro %}

{% macro clickhouse__append_diff_time_type(name) %}
    {{ return('timestamptz' if 'datetime' in name else default__append_diff_time_type(name)) }}
{% endmacro %}


{# The name under which the warehouse keeps a column that the model wrote without quotes. #}
{% macro default__append_diff_stored_name(name) %}
    {{ return(name) }}
{% endmacro %}

{% macro snowflake__append_diff_stored_name(name) %}
    {{ return(name | upper) }}
{% endmacro %}


{# A relation as the warehouse lists it, which is how dbt's cache must hold it. #}
{% macro default__append_diff_stored_relation(relation) %}
    {{ return(relation) }}
{% endmacro %}

{% macro snowflake__append_diff_stored_relation(relation) %}
    {% set path = {} %}
    {% for part in ['database', 'schema', 'identifier'] if not relation.quote_policy[part] %}
        {% do path.update({part: relation[part] | upper}) %}
    {% endfor %}
    {{ return(relation.incorporate(path=path)) }}
{% endmacro %}


{# Whether a full refresh empties the table and keeps it, since a drop would take its views too. #}
{% macro default__append_diff_keeps_table(table) %}
    {{ return(false) }}
{% endmacro %}

{% macro postgres__append_diff_keeps_table(table) %}
    {{ return(true) }}
{% endmacro %}

{# Only a new table takes the model's new `dist` and `sort`. #}
{% macro redshift__append_diff_keeps_table(table) %}
    {{ return(_append_diff_has_transactions() and run_query(
        'select 1 from pg_depend d join pg_rewrite r on r.oid = d.objid where d.refobjid = '
        ~ _append_diff_postgres_oid(table.include(database=false))).rows | length > 0) }}
{% endmacro %}


{# Adds the stage's new columns to the table, where dbt's own macro cannot. #}
{% macro default__append_diff_add_columns(stage, table) %}
{% endmacro %}

{% macro postgres__append_diff_add_columns(stage, table) %}
    {% set kept = _append_diff_postgres_types(table) %}
    {% for name, type in _append_diff_postgres_types(stage).items() if name not in kept %}
        {% do _append_diff_run('alter table ' ~ table ~ ' add column ' ~ _append_diff_quote(name) ~ ' ' ~ type) %}
    {% endfor %}
{% endmacro %}

{# dbt-redshift would inherit the macros for Postgres. #}
{% macro redshift__append_diff_add_columns(stage, table) %}
{% endmacro %}

{# dbt knows an array only as ARRAY, an enum as USER-DEFINED, and no timestamp's precision. #}
{% macro _append_diff_postgres_types(relation) %}
    {% set types = {} %}
    {% for row in run_query('select attname, format_type(atttypid, atttypmod) from pg_attribute where attrelid = '
        ~ _append_diff_postgres_oid(relation) ~ ' and attnum > 0 and not attisdropped order by attnum') %}
        {% do types.update({row[0]: row[1]}) %}
    {% endfor %}
    {{ return(types) }}
{% endmacro %}

{% macro _append_diff_postgres_oid(relation) %}
    {{ return("cast('" ~ dbt.escape_single_quotes(relation | string) ~ "' as regclass)") }}
{% endmacro %}


{# The columns whose type has changed. `changes` is what dbt has found. #}
{% macro default__append_diff_changed_types(stage, table, changes) %}
    {% set types = [] %}
    {% for type in changes['new_target_types'] %}
        {% for column in changes['target_columns'] if column.name == type.column_name %}
            {% do types.append(dict(type, old_type=column.data_type)) %}
        {% endfor %}
    {% endfor %}
    {{ return(types) }}
{% endmacro %}

{% macro redshift__append_diff_changed_types(stage, table, changes) %}
    {{ return(default__append_diff_changed_types(stage, table, changes)) }}
{% endmacro %}

{% macro postgres__append_diff_changed_types(stage, table, changes) %}
    {% set kept = _append_diff_postgres_types(table) %}
    {% set types = [] %}
    {% for name, type in _append_diff_postgres_types(stage).items() if type != kept[name] %}
        {% do types.append({'column_name': name, 'old_type': kept[name], 'new_type': type}) %}
    {% endfor %}
    {{ return(types) }}
{% endmacro %}


{# Drops the columns that the model no longer has, and changes these types. #}
{% macro default__append_diff_sync_columns(table, changes, types, is_empty) %}
    {% do sync_column_schemas('sync_all_columns', table, dict(changes, new_target_types=types)) %}
{% endmacro %}

{# dbt would drop the views over a column whose type changes. Here such a view stops the run. #}
{% macro redshift__append_diff_sync_columns(table, changes, types, is_empty) %}
    {% do default__append_diff_sync_columns(table, changes, [], is_empty) %}
    {% for type in types %}
        {% set alter = 'alter table ' ~ table %}
        {% set column, new = _append_diff_quote(type.column_name), _append_diff_quote(type.column_name ~ '__dbt_alter') %}
        {% do _append_diff_run([
            alter ~ ' add column ' ~ new ~ ' ' ~ type.new_type,
            'update ' ~ table ~ ' set ' ~ new ~ ' = ' ~ ('null' if is_empty else 'cast(' ~ column ~ ' as ' ~ type.new_type ~ ')'),
            alter ~ ' drop column ' ~ column,
            alter ~ ' rename column ' ~ new ~ ' to ' ~ column,
        ] | join(';\n')) %}
    {% endfor %}
{% endmacro %}

{#
    Postgres changes no column that a view reads, and dbt would drop the views for good. Here they
    are made again, with their owners, grants and comments. One with more than that stops the run.
#}
{% macro postgres__append_diff_sync_columns(table, changes, types, is_empty) %}
    {% set steps = [] %}
    {% for column in changes['target_not_in_source'] %}
        {% do steps.append('drop column ' ~ _append_diff_quote(column.name)) %}
    {% endfor %}
    {% for type in types %}
        {% set column = _append_diff_quote(type.column_name) %}
        {% do steps.append('alter column ' ~ column ~ ' type ' ~ type.new_type ~ ' using '
            ~ ('null' if is_empty else 'cast(' ~ column ~ ' as ' ~ type.new_type ~ ')')) %}
    {% endfor %}
    {% if not steps %}
        {{ return(none) }}
    {% endif %}
    {% set alter = 'alter table ' ~ table ~ ' ' ~ steps | join(', ') %}
    {% call statement('append_diff') %}
        do $append_diff$
        declare
            v record;
            remake text[] := '{}';
            step text;
        begin
            {{ alter }};
        exception when feature_not_supported then
            for v in
                with recursive readers (oid, depth) as (
                    select cast({{ _append_diff_postgres_oid(table) }} as oid), 0
                    union
                    select r.ev_class, depth + 1
                    from readers
                    join pg_depend d on d.refobjid = readers.oid and d.classid = 'pg_rewrite'::regclass
                    join pg_rewrite r on r.oid = d.objid and r.ev_class <> readers.oid
                    where depth < 100
                )
                select c.oid, c.oid::regclass::text as name, c.relowner, c.reloptions, c.relacl
                from pg_class c
                join (select oid, max(depth) as depth from readers group by oid) as deepest using (oid)
                where c.relkind = 'v' and not c.relhastriggers
                    and not exists (select from pg_rewrite where ev_class = c.oid and rulename <> '_RETURN')
                    and not exists (select from pg_attribute where attrelid = c.oid and (attacl is not null or atthasdef))
                order by deepest.depth desc
            loop
                remake := array[
                    format('create view %s %s as %s', v.name,
                        'with (' || array_to_string(v.reloptions, ', ') || ')', pg_get_viewdef(v.oid)),
                    format('alter view %s owner to %s', v.name, v.relowner::regrole),
                    format('comment on view %s is %L', v.name, obj_description(v.oid, 'pg_class'))
                ] || array(
                    select format('comment on column %s.%I is %L', v.name, attname, col_description(v.oid, attnum))
                    from pg_attribute where attrelid = v.oid
                ) || array(
                    select format('revoke all on %s from %s', v.name, coalesce(nullif(grantee, 0)::regrole::text, 'public'))
                    from pg_default_acl, aclexplode(defaclacl) where grantee <> v.relowner
                ) || array(
                    select format('grant %s on %s to %s %s', privilege_type, v.name,
                        coalesce(nullif(grantee, 0)::regrole::text, 'public'),
                        case when is_grantable then 'with grant option' end)
                    from aclexplode(v.relacl)
                ) || remake;
                execute 'drop view ' || v.name;
            end loop;
            {{ alter }};
            foreach step in array remake loop
                execute step;
            end loop;
        end
        $append_diff$
    {% endcall %}
{% endmacro %}


{# A date or a timestamp, so many days earlier. #}
{% macro default__append_diff_days_before(time, days) %}
    {{ return(time ~ " - interval '" ~ days ~ "' day") }}
{% endmacro %}

{% macro snowflake__append_diff_days_before(time, days) %}
    {{ return('dateadd(day, -' ~ days ~ ', ' ~ time ~ ')') }}
{% endmacro %}

{% macro redshift__append_diff_days_before(time, days) %}
    {{ return(time ~ " - interval '" ~ days ~ " days'") }}
{% endmacro %}

{% macro bigquery__append_diff_days_before(time, days) %}
    {{ return('date_sub(' ~ time ~ ', interval ' ~ days ~ ' day)') }}
{% endmacro %}


{# The type for text of any length. #}
{% macro default__append_diff_text_type() %}
    {{ return('varchar') }}
{% endmacro %}

{% macro bigquery__append_diff_text_type() %}
    {{ return('string') }}
{% endmacro %}

{% macro spark__append_diff_text_type() %}
    {{ return('string') }}
{% endmacro %}

{% macro clickhouse__append_diff_text_type() %}
    {{ return('Nullable(String)') }}
{% endmacro %}


{# Whether all of a model's statements, DDL too, share one transaction that dbt commits. #}
{% macro default__append_diff_has_transactions() %}
    {# dbt 2 may send each statement on another connection. #}
    {{ return(adapter.type() in ['duckdb', 'postgres'] and dbt_version.startswith('1.')) }}
{% endmacro %}

{% macro redshift__append_diff_has_transactions() %}
    {{ return(dbt_version.startswith('1.')
        and not (adapter.config.flags or {}).get('redshift_skip_autocommit_transaction_statements')) }}
{% endmacro %}


{# Without such a transaction: one script in which these statements commit together, or none. #}
{% macro default__append_diff_script(statements) %}
    {{ return(none) }}
{% endmacro %}

{% macro bigquery__append_diff_script(statements) %}
    {{ return('begin transaction;\n' ~ statements | join(';\n') ~ ';\ncommit transaction;') }}
{% endmacro %}

{% macro duckdb__append_diff_script(statements) %}
    {{ return(none if _append_diff_has_transactions() else 'begin;\n' ~ statements | join(';\n') ~ ';\ncommit;') }}
{% endmacro %}

{# dbt-redshift sends a failed script again in a new session, where the delete would commit alone. #}
{% macro redshift__append_diff_script(statements) %}
    {% set script = 'begin;\n' ~ statements | join(';\n') ~ ('' if _append_diff_has_transactions() else ';\ncommit') %}
    {{ return(script if dbt_version.startswith('1.') else none) }}
{% endmacro %}

{# A failed statement would leave its transaction open, and the thread's next DDL would commit it. #}
{% macro snowflake__append_diff_script(statements) %}
    {% set block = 'begin\nbegin transaction;\n' ~ statements | join(';\n')
        ~ ';\ncommit;\nexception when other then rollback; raise;\nend;' %}
    {{ return("execute immediate '" ~ block | replace('\\', '\\\\') | replace("'", "''") ~ "'") }}
{% endmacro %}


{# One statement that puts these columns of the stage in the place of the window's rows, or none. #}
{% macro default__append_diff_replace_window(table, in_window, stage, columns) %}
    {{ return(none) }}
{% endmacro %}

{# `replace where` takes no list of columns. #}
{% macro databricks__append_diff_replace_window(table, in_window, stage, columns) %}
    {% set given = columns | map(attribute='name') | map('lower') | list %}
    {% set values = [] %}
    {% for column in adapter.get_columns_in_relation(table) %}
        {% set name = _append_diff_quote(column.name) %}
        {% do values.append(name if column.name | lower in given else 'null as ' ~ name) %}
    {% endfor %}
    {{ return('insert into ' ~ table ~ ' replace where ' ~ in_window ~ ' select ' ~ values | join(', ') ~ ' from ' ~ stage) }}
{% endmacro %}


{# The statement that makes a lasting table from a query, with none of the model's layout. #}
{% macro default__append_diff_create_scratch(relation, sql) %}
    {{ return('create table ' ~ relation ~ ' as ' ~ sql) }}
{% endmacro %}

{# Athena's default is a Hive table, which cannot hold all of Iceberg's types. #}
{% macro athena__append_diff_create_scratch(relation, sql, partitioning=[]) %}
    {% set location = adapter.generate_s3_location(relation, config.get('s3_data_dir') or target.s3_data_dir,
        'schema_table_unique', target.s3_tmp_table_dir, none, true) %}
    {% set layout = ", partitioning=array['" ~ partitioning | join("', '") ~ "']" if partitioning else '' %}
    {{ return('create table ' ~ relation ~ " with (table_type='iceberg', is_external=false, location='"
        ~ dbt.escape_single_quotes(location) ~ "'" ~ layout ~ ') as ' ~ sql) }}
{% endmacro %}

{# Only with column mapping may a name hold a space. #}
{% macro databricks__append_diff_create_scratch(relation, sql) %}
    {% set is_mapped = 'delta.columnMapping.mode' in (config.get('tblproperties') or {}) %}
    {{ return('create table ' ~ relation ~ ' using delta'
        ~ (" tblproperties ('delta.columnMapping.mode' = 'name')" if is_mapped else '') ~ ' as ' ~ sql) }}
{% endmacro %}

{% macro clickhouse__append_diff_create_scratch(relation, sql) %}
    {{ return('create table ' ~ relation ~ ' engine = MergeTree order by tuple() as ' ~ sql) }}
{% endmacro %}


{# With neither a transaction nor a script: the statement that keeps the model's rows in a lasting table. #}
{% macro default__append_diff_create_stage(relation, sql) %}
    {% if config.get('contract').enforced %}
        {% do get_assert_columns_equivalent(sql) %}
    {% endif %}
    {{ return((config.get('sql_header') or '') ~ '\n' ~ _append_diff_create_scratch(relation, sql)) }}
{% endmacro %}

{# Some of Trino's catalogs need the model's properties. #}
{% macro trino__append_diff_create_stage(relation, sql) %}
    {{ return(get_create_table_as_sql(true, relation, sql)) }}
{% endmacro %}


{# Conditions that share out the rows of `source`, if one statement cannot write all to the model's table. #}
{% macro default__append_diff_batches(source) %}
    {{ return([]) }}
{% endmacro %}

{# Athena writes 100 partitions at once. A trial with only their columns tells whether these are more. #}
{% macro athena__append_diff_batches(source) %}
    {% set keys = config.get('partitioned_by') %}
    {% if not keys %}
        {{ return([]) }}
    {% endif %}
    {% set columns = [] %}
    {% for key in keys %}
        {% do columns.append(key.split('(')[-1].split(',')[0].split(')')[0] | trim) %}
    {% endfor %}
    {% set trial = _append_diff_beside('__dbt_trial') %}
    {% do adapter.drop_relation(trial) %}
    {% set outcome = adapter.run_query_with_partitions_limit_catching(athena__append_diff_create_scratch(
        trial, 'select distinct ' ~ columns | unique | join(', ') ~ ' from ' ~ source, keys)) %}
    {% do adapter.drop_relation(trial) %}
    {{ return(get_partition_batches(source, false) if outcome == 'TOO_MANY_OPEN_PARTITIONS' else []) }}
{% endmacro %}


{# Whether dbt's statement that makes the model's table replaces `existing`, which is then not dropped first. #}
{% macro default__append_diff_is_replaceable(existing) %}
    {{ return(false) }}
{% endmacro %}

{% macro bigquery__append_diff_is_replaceable(existing) %}
    {% set partition_by = adapter.parse_partition_by(config.get('partition_by')) %}
    {{ return(existing.is_table and adapter.is_replaceable(existing, partition_by, config.get('cluster_by'))) }}
{% endmacro %}

{% macro databricks__append_diff_is_replaceable(existing) %}
    {{ return(existing.is_table and existing.is_delta and not existing.is_shallow_clone) }}
{% endmacro %}

{% macro snowflake__append_diff_is_replaceable(existing) %}
    {{ return(existing.is_table and not existing.is_iceberg_format and config.get('table_format') != 'iceberg') }}
{% endmacro %}


{# Gives a new table what the adapter's own materializations add once they have made it. #}
{% macro default__append_diff_finish_table(table) %}
    {% do create_indexes(table) %}
{% endmacro %}

{% macro databricks__append_diff_finish_table(table) %}
    {% do apply_tags(table, config.get('databricks_tags')) %}
    {% do persist_constraints(table, model) %}
{% endmacro %}


{# Raises an error if the model's table will be one from which rows cannot be deleted. #}
{% macro default__append_diff_check_table() %}
{% endmacro %}

{% macro databricks__append_diff_check_table() %}
    {% if config.get('file_format', 'delta') != 'delta' %}
        {% do exceptions.raise_compiler_error('Databricks replaces rows only in a Delta table. Take file_format out of '
            ~ model.name ~ '.') %}
    {% endif %}
{% endmacro %}

{% macro athena__append_diff_check_table() %}
    {% set table_type = resolve_table_type() if resolve_table_type is defined else config.get('table_type', 'hive') %}
    {% if table_type | lower != 'iceberg' %}
        {% do exceptions.raise_compiler_error('Athena cannot delete rows from a Hive table. Give '
            ~ model.name ~ " the config table_type='iceberg'.") %}
    {% endif %}
{% endmacro %}
