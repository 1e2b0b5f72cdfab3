"""Python runs this as it starts, in every process of the tests."""

import atexit
import gc
import os
import sys

# A short call of dbt spends a quarter of its time collecting garbage.
gc.set_threshold(1_000_000)
atexit.register(gc.freeze)

address = os.environ.get("BACKSTITCH_TEST_WARM_DBT", "")
dbt = os.environ.get("BACKSTITCH_TEST_DBT", "")
if sys.prefix.endswith("databricks"):
    address, dbt = f"{address}.databricks", os.environ.get("BACKSTITCH_TEST_DATABRICKS_DBT", "")
is_its_python = os.path.dirname(sys.executable) == os.path.dirname(dbt)
is_an_audit = is_its_python and sys.argv[0].endswith("backstitch_build.py")
# A cloud adapter takes seconds to import, so there the bridge is forked too.
is_for_the_cloud = is_its_python and "BACKSTITCH_TEST_CLOUD_DBT" in os.environ
is_a_bridge = is_for_the_cloud and sys.orig_argv[-1].startswith("# backstitch bridge")
if (sys.argv[0] == dbt or is_an_audit or is_a_bridge) and os.path.exists(address):
    from warm_dbt import hand_over

    hand_over(address)
