"""A short call of dbt spends a quarter of its time collecting garbage, so tests do less of it."""

import atexit
import gc

gc.set_threshold(1_000_000)
atexit.register(gc.freeze)
