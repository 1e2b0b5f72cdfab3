# Stand-ins for the cloud warehouses, on loopback. Each `start_` function exports where its server is.

cloud=$PWD/tests/setup/cloud
stand_in_pids=()

# The vendors' SDKs call real hosts and metadata addresses unless they are told not to.
export AWS_EC2_METADATA_DISABLED=true AWS_ACCESS_KEY_ID=dummy AWS_SECRET_ACCESS_KEY=dummy AWS_DEFAULT_REGION=us-east-1
export NO_GCE_CHECK=true SNOWFLAKE_DISABLE_PLATFORM_DETECTION=true SF_OCSP_RESPONSE_CACHE_SERVER_ENABLED=false
export DBT_SEND_ANONYMOUS_USAGE_STATS=false DBT_ENGINE_SEND_ANONYMOUS_USAGE_STATS=false
export AWS_CONFIG_FILE=/dev/null AWS_SHARED_CREDENTIALS_FILE=/dev/null
unset AWS_PROFILE AWS_SESSION_TOKEN GOOGLE_APPLICATION_CREDENTIALS
export BACKSTITCH_TEST_CLOUD_DBT=$cache/cloud-dbt/bin/dbt

# make_cloud_venv NAME PYTHON ARGUMENT...
# These are gigabytes, which take pip minutes. Wheels only, as a source package may download more.
make_cloud_venv() {
    local dir=$cache/$1 python=$2 uv=$cache/uv/bin/uv
    shift 2
    [ "$(cat "$dir/requirements" 2>/dev/null)" = "$*" ] && return
    make_venv uv --only-binary :all: uv || return
    echo "Installing $*" >&2
    "$uv" venv --quiet --clear --no-python-downloads --python "$python" "$dir" &&
        (cd "$cloud" && "$uv" pip install --quiet --python "$dir" --only-binary :all: "$@") &&
        echo "$*" >"$dir/requirements"
}

install_stand_ins() {
    local python313=$cache/python3.13/bin/python
    conda_install trino trino-server trino-server=434
    conda_install python3.13 python python=3.13
    make_cloud_venv cloud-dbt "$(quick_python)" 'dbt-core<1.12' dbt-bigquery==1.12.1 dbt-snowflake==1.12.4 \
        dbt-athena==1.11.1 botocore==1.45.8 dbt-redshift==1.11.2
    # local-bigquery would download DuckDB's extensions, which are packaged for this DuckDB alone.
    make_cloud_venv bigquery "$python313" --override bigquery-overrides.txt \
        local-bigquery==0.4.0 duckdb-extension-{ducklake,icu,spatial}==1.5.5
    make_cloud_venv googlesql "$python313" zetasql==0.1.5
    make_cloud_venv snowflake "$(quick_python)" 'fakesnow[server]==0.12.1' 'snowflake-connector-python<5'
    make_cloud_venv athena "$(quick_python)" 'moto[glue,s3]==5.2.7' flask flask-cors
}

# serve NAME PORT COMMAND...
serve() {
    local log=$scratch/$1.log port=$2
    shift 2
    "$@" >"$log" 2>&1 &
    stand_in_pids+=($!)
    for _ in $(seq 600); do
        (: <>"/dev/tcp/127.0.0.1/$port") 2>/dev/null && return
        kill -0 "${stand_in_pids[-1]}" 2>/dev/null || break
        sleep 0.3
    done
    tail -n 20 "$log" >&2
    return 1
}

stop_stand_ins() {
    [ ${#stand_in_pids[@]} = 0 ] || { kill -9 "${stand_in_pids[@]}" && wait "${stand_in_pids[@]}"; } 2>/dev/null || true
}

start_warm_adapters() {
    export BACKSTITCH_TEST_DBT=$BACKSTITCH_TEST_CLOUD_DBT BACKSTITCH_TEST_WARM_DBT=$scratch/dbt.socket
    export PYTHONPATH=$PWD/tests/setup/python
    "$cache/cloud-dbt/bin/python" -m warm_dbt "$BACKSTITCH_TEST_WARM_DBT" athena bigquery redshift snowflake &
    stand_in_pids+=($!)
}

start_bigquery() {
    local port
    port=$(free_port)
    serve bigquery "$port" "$cache/bigquery/bin/python" "$cloud/bigquery_server.py" "$port" "$scratch/bigquery"
    export BACKSTITCH_TEST_BIGQUERY_PORT=$port
    "$cache/googlesql/bin/python" "$cloud/googlesql_check.py" &
    stand_in_pids+=($!)
}

check_googlesql() {
    "$cache/googlesql/bin/python" "$cloud/googlesql_check.py" "$BACKSTITCH_TEST_BIGQUERY_PORT"
}

start_snowflake() {
    local port
    port=$(free_port)
    serve snowflake "$port" "$cache/snowflake/bin/python" "$cloud/snowflake_server.py" "$port"
    export BACKSTITCH_TEST_SNOWFLAKE_PORT=$port
}

# As on Athena, one catalog shows Hive and Iceberg tables alike, and both are in Glue and S3.
write_glue_catalogs() {
    local dir=$1 home=$2 catalog plugin
    rm "$dir"/plugin/* "$dir"/etc/catalog/*
    for catalog in awsdatacatalog:hive iceberg:iceberg; do
        plugin=${catalog#*:}
        ln -s "$home/plugin/$plugin" "$dir/plugin/$plugin"
        cat >"$dir/etc/catalog/${catalog%:*}.properties" <<CONF
connector.name=$plugin
hive.metastore.glue.region=$AWS_DEFAULT_REGION
hive.metastore.glue.endpoint-url=$AWS_ENDPOINT_URL
hive.metastore.glue.default-warehouse-dir=s3://lake/default
hive.s3.endpoint=$AWS_ENDPOINT_URL
hive.s3.path-style-access=true
hive.s3.ssl.enabled=false
hive.metastore.glue.aws-access-key=dummy
hive.metastore.glue.aws-secret-key=dummy
hive.s3.aws-access-key=dummy
hive.s3.aws-secret-key=dummy
CONF
    done
    cat >>"$dir/etc/catalog/awsdatacatalog.properties" <<CONF
hive.metastore=glue
hive.iceberg-catalog-name=iceberg
hive.security=allow-all
hive.non-managed-table-writes-enabled=true
hive.collect-column-statistics-on-write=false
CONF
    cat >>"$dir/etc/catalog/iceberg.properties" <<CONF
iceberg.catalog.type=glue
iceberg.extended-statistics.collect-on-write=false
CONF
    sed -i '/^sql\./d' "$dir/etc/config.properties"
    # The limit of 100 partitions is for each writer, and Athena's is for the statement.
    printf '%s\n' task.{min,max}-writer-count=1 task.concurrency=1 >>"$dir/etc/config.properties"
}

start_athena() {
    local python=$cache/athena/bin/python glue port
    glue=$(free_port)
    export AWS_ENDPOINT_URL=http://127.0.0.1:$glue
    serve glue "$glue" "$python" "$cloud/glue_server.py" "$glue"
    JAVA_TOOL_OPTIONS="-XX:+UseSerialGC -Xms2G" start_trino write_glue_catalogs
    port=$(free_port)
    serve athena "$port" "$python" "$cloud/athena_server.py" "$port" "$BACKSTITCH_TEST_TRINO_PORT"
    export AWS_ENDPOINT_URL_ATHENA=http://127.0.0.1:$port BACKSTITCH_TEST_ATHENA_PORT=$port
}
