"""Runs SQL with the engine's own Python driver, so that no expected row comes from our code.

Each line of stdin is a JSON list of statements; each line of stdout holds the last one's rows.
"""

import json
import sys

engine, address, name = sys.argv[1:]


def connect():
    if engine == "duckdb":
        import duckdb

        connection = duckdb.connect(address)
        connection.execute("set global timezone = 'UTC'")
        return connection
    if engine == "postgres":
        import psycopg2

        connection = psycopg2.connect(
            host="127.0.0.1",
            port=address,
            user="backstitch",
            password="pg-Secret-4f9a1c",
            dbname=name,
        )
        connection.autocommit = True
        return connection
    import trino

    return trino.dbapi.connect("127.0.0.1", int(address), "tests", catalog=name, timezone="UTC")


def text(value):
    if isinstance(value, bool):
        return str(value).lower()
    return "NULL" if value is None else str(value)


def run(statements):
    # A DuckDB file must be free between calls, for dbt and for Backstitch.
    connection = connect()
    try:
        cursor = connection.cursor()
        rows = []
        for statement in statements:
            cursor.execute(statement)
            rows = cursor.fetchall() if engine != "postgres" or cursor.description else []
        return {"rows": ["|".join(map(text, row)) for row in rows]}
    finally:
        connection.close()


for line in sys.stdin:
    try:
        reply = run(json.loads(line))
    except Exception as error:
        reply = {"error": str(error)}
    print(json.dumps(reply), flush=True)
