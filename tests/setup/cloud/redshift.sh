# Redshift's stand-in: a Postgres of its own, behind a proxy that speaks for Redshift.

source tests/setup/postgres.sh

start_redshift() {
    local dir=$scratch/redshift port
    find_postgres
    mkdir "$dir"
    [ "$(id -u)" != 0 ] || { chmod 711 "$scratch" && chown nobody "$dir"; }
    as_postgres "$postgres_bin/initdb" --pgdata "$dir/data" --username admin --auth trust \
        --encoding UTF8 --locale C --no-sync >/dev/null
    cat >>"$dir/data/postgresql.conf" <<CONF
listen_addresses = ''
unix_socket_directories = '$dir'
timezone = 'UTC'
fsync = off
jit = off
standard_conforming_strings = off
escape_string_warning = off
backslash_quote = on
# So that no foreign key is enforced.
session_replication_role = replica
CONF
    as_postgres "$postgres_bin/pg_ctl" start --wait --pgdata "$dir/data" --log "$dir/log" >/dev/null
    port=$(free_port)
    serve redshift "$port" "$cache/cloud-dbt/bin/python" "$cloud/redshift_server.py" "$port" "$dir"
    export BACKSTITCH_TEST_REDSHIFT_PORT=$port
}

stop_redshift() {
    [ ! -f "$scratch/redshift/data/postmaster.pid" ] ||
        as_postgres "$postgres_bin/pg_ctl" stop --mode immediate --pgdata "$scratch/redshift/data" >/dev/null
}
