# A throw-away Postgres on loopback, with a password and TLS.

find_postgres() {
    local initdb
    initdb=$(command -v initdb || ls /usr/lib/postgresql/*/bin/initdb 2>/dev/null | sort -V | tail -n 1)
    if [ -n "$initdb" ]; then
        postgres_bin=$(dirname "$initdb")
    elif conda_install postgres initdb postgresql; then
        postgres_bin=$cache/postgres/bin
        # Another user cannot see into root's home.
        if [ "$(id -u)" = 0 ]; then
            cp -a "$cache/postgres" "$scratch/postgres-install"
            postgres_bin=$scratch/postgres-install/bin
        fi
    else
        return 1
    fi
}

# Postgres refuses to run as root.
as_postgres() {
    if [ "$(id -u)" = 0 ]; then (cd / && runuser -u nobody -- "$@"); else "$@"; fi
}

start_postgres() {
    find_postgres || return
    local dir=$scratch/postgres port
    port=$(free_port)
    mkdir "$dir"
    echo 'pg-Secret-4f9a1c' >"$dir/password"
    cp "$BACKSTITCH_TEST_TLS"/server.{crt,key} "$dir"
    chmod 600 "$dir/server.key"
    [ "$(id -u)" != 0 ] || chown -R nobody "$dir"
    as_postgres "$postgres_bin/initdb" --pgdata "$dir/data" --username backstitch --pwfile "$dir/password" \
        --auth scram-sha-256 --encoding UTF8 --locale C --no-sync >/dev/null || return
    cat >>"$dir/data/postgresql.conf" <<CONF
listen_addresses = '127.0.0.1'
port = $port
unix_socket_directories = '$dir'
timezone = 'UTC'
fsync = ${BACKSTITCH_TEST_FSYNC:-off}
ssl = on
ssl_cert_file = '$dir/server.crt'
ssl_key_file = '$dir/server.key'
CONF
    as_postgres "$postgres_bin/pg_ctl" start --wait --pgdata "$dir/data" --log "$dir/log" >/dev/null || return
    export BACKSTITCH_TEST_POSTGRES_PORT=$port
}

stop_postgres() {
    [ -z "${BACKSTITCH_TEST_POSTGRES_PORT:-}" ] ||
        as_postgres "$postgres_bin/pg_ctl" stop --mode immediate --pgdata "$scratch/postgres/data" >/dev/null
}
