"""Writes a large dbt project on DuckDB, for the benchmarks.

    python benches/big_project.py DIR [MODELS]

The same size always gives the same files. The profile has the targets dev (the default), stg and
prod. Of every ten models, three are plain SQL, five call macros, one is incremental with a
`target_date` var, and one is ephemeral. None needs a vendored macro.
"""

import random
import sys
from pathlib import Path

SOURCES = 10
MODELS_PER_FOLDER = 100

PROJECT = """\
name: big
version: "1.0"
profile: big

vars:
  tax_rate: 0.1
"""

MACROS = """\
{% macro with_tax(column) %}
    {{ return('round(' ~ column ~ ' * ' ~ (1 + var('tax_rate')) ~ ', 2)') }}
{% endmacro %}

{% macro count_each(column, values) %}
    {%- for value in values %}
    count(case when {{ column }} = '{{ value }}' then 1 end) as {{ value }}_count
    {{- ',' if not loop.last }}
    {%- endfor %}
{% endmacro %}

{% macro day_of(column) %}
    {{ return(adapter.dispatch('day_of', 'big')(column)) }}
{% endmacro %}

{% macro default__day_of(column) -%}
    cast({{ column }} as date)
{%- endmacro %}
"""

PLAIN = """\
select a.id, a.day, a.status, a.amount + coalesce(b.amount, 0) as amount
from $first as a
left join $second as b on a.id = b.id
"""

WITH_MACROS = """\
{{ config(materialized='table') }}

select
    a.id,
    {{ day_of('a.day') }} as day,
    min(a.status) as status,
    sum({{ with_tax('a.amount') }}) as amount,
    {{ count_each('b.status', ['placed', 'shipped', 'returned']) }}
from $first as a
left join $second as b on a.id = b.id
group by 1, 2
"""

INCREMENTAL = """\
{{ config(materialized='incremental', unique_key='id', event_time='day') }}

select id, day, status, amount
from $first
where id in (select id from $second)
{% if is_incremental() %}
    and day = cast('{{ var("target_date", "2024-01-01") }}' as date)
{% endif %}
"""

EPHEMERAL = """\
{{ config(materialized='ephemeral') }}

select id, day, status, amount from $first where id not in (select id from $second)
"""

SHAPES = [PLAIN] * 3 + [WITH_MACROS] * 5 + [INCREMENTAL, EPHEMERAL]


def model_name(number: int) -> str:
    return f"model_{number:05}"


def model_sql(number: int) -> str:
    """A model with two parents among the hundred before it. The first models read the sources."""
    if number < SOURCES:
        return f"select id, day, status, amount from {{{{ source('raw', 'table_{number}') }}}}\n"
    first, second = random.Random(number).sample(range(max(0, number - 100), number), 2)
    sql = SHAPES[number % len(SHAPES)].replace("$first", f"{{{{ ref('{model_name(first)}') }}}}")
    return sql.replace("$second", f"{{{{ ref('{model_name(second)}') }}}}")


def write_project(root: Path, models: int = 1000) -> None:
    database = root.resolve() / "big.duckdb"
    targets = "".join(
        f"    {name}: {{type: duckdb, path: '{database}', schema: main, threads: 1}}\n"
        for name in ["dev", "stg", "prod"]
    )
    tables = "".join(f"      - name: table_{number}\n" for number in range(SOURCES))
    files = {
        "dbt_project.yml": PROJECT,
        "profiles.yml": f"big:\n  target: dev\n  outputs:\n{targets}",
        "macros/helpers.sql": MACROS,
        "models/sources.yml": f"version: 2\n\nsources:\n  - name: raw\n    tables:\n{tables}",
    }
    for number in range(models):
        folder = f"models/part_{number // MODELS_PER_FOLDER:03}"
        files[f"{folder}/{model_name(number)}.sql"] = model_sql(number)
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text, encoding="utf-8")


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    write_project(Path(sys.argv[1]), *map(int, sys.argv[2:]))
