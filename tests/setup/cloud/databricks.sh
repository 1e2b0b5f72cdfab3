# The stand-in for Databricks. dbt-databricks pins its libraries narrowly, so it shares the
# stand-in's environment and not that of the other adapters.

export BACKSTITCH_TEST_DATABRICKS_DBT=$cache/databricks/bin/dbt

install_databricks() {
    make_cloud_venv databricks "$(quick_python)" 'dbt-core<1.12' dbt-databricks==1.12.7 \
        pysail==0.7.2 adbc-driver-flightsql==1.13.0
}

start_databricks() {
    local python=$cache/databricks/bin/python port
    port=$(free_port)
    make_certificates
    export REQUESTS_CA_BUNDLE=$BACKSTITCH_TEST_TLS/ca.crt BACKSTITCH_TEST_DATABRICKS_PORT=$port
    "$python" -m warm_dbt "$BACKSTITCH_TEST_WARM_DBT.databricks" databricks &
    stand_in_pids+=($!)
    serve databricks "$port" "$python" "$cloud/databricks_server.py" "$port" "$scratch/databricks" \
        "$BACKSTITCH_TEST_TLS"/server.{crt,key}
}
