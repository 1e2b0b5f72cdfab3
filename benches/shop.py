"""The models of a chain of stores: staging views, marts with tests, and a tree of reports."""

from benches.engines.base import START
from benches.project import Model, incremental


def by_time(column: str, condition: str) -> tuple[str, str]:
    return f"INCREMENTAL_BY_TIME_RANGE (time_column {column})", condition


STG_ORDERS = Model(
    "stg_orders",
    """with source as (select * from $orders),
renamed as (
    select
        id as order_id,
        user_id as customer_id,
        store_id,
        lower(status) as order_status,
        amount as amount_cents,
        coalesce(discount, 0) as discount_cents,
        created_at as ordered_at
    from source
)
select * from renamed""",
    {"event_time": "ordered_at"},
    tests={"order_id": ["not_null"]},
    sqlmesh=("VIEW", ""),
)
STG_STORES = Model(
    "stg_stores",
    "select id as store_id, upper(region) as region from $stores",
    tests={"store_id": ["unique", "not_null"]},
    sqlmesh=("VIEW", ""),
)
ORDERED_IN_WINDOW = "where ordered_at between @start_ts and @end_ts"
FCT_ORDERS = incremental(
    "fct_orders",
    """with recent_orders as (select * from $stg_orders $recent)
select
    o.order_id,
    o.customer_id,
    o.store_id,
    s.region,
    o.order_status,
    o.amount_cents - o.discount_cents as net_cents,
    o.ordered_at
from recent_orders as o
left join $stg_stores as s on o.store_id = s.store_id""",
    ["order_id"],
    "where ordered_at > (select max(ordered_at) from {{ this }})",
    tests={"order_id": ["unique", "not_null"], "region": ["not_null"]},
    sqlmesh=by_time("ordered_at", ORDERED_IN_WINDOW),
)
DIM_CUSTOMERS = Model(
    "dim_customers",
    """select
    customer_id,
    min(ordered_at) as first_ordered_at,
    count(*) as orders,
    cast(sum(case when order_status <> 'returned' then amount_cents end) as bigint) as spent_cents
from $stg_orders
group by 1""",
    {"materialized": "table"},
    tests={"customer_id": ["unique", "not_null"]},
)
# A rank over all days can be cut by neither time nor a key.
BEST_DAYS = Model(
    "best_days",
    """with days as (
    select cast(ordered_at as date) as order_date,
        cast(sum(amount_cents) as bigint) as revenue_cents
    from $stg_orders
    group by 1
)
select order_date, revenue_cents, rank() over (order by revenue_cents desc) as revenue_rank
from days""",
    {"materialized": "table", "event_time": "order_date"},
    tests={"order_date": ["unique"]},
)
# It reads its own earlier batches, so they must be replayed in order.
NEW_CUSTOMERS = Model(
    "new_customers",
    """select o.customer_id, min(o.ordered_at) as first_ordered_at
from (select * from $stg_orders) as o
$recent
group by 1""",
    {
        "materialized": "incremental",
        "incremental_strategy": "microbatch",
        "unique_key": "customer_id",
        "event_time": "first_ordered_at",
        "batch_size": "month",
        "begin": str(START),
    },
    """{% if is_incremental() and model.batch %}
where not exists (
    select 1 from {{ this }} as known
    where known.customer_id = o.customer_id
        and known.first_ordered_at < '{{ model.batch.event_time_start }}'
)
{% endif %}""",
    tests={"customer_id": ["unique"]},
)
DAILY_KEY = ["order_date", "store_id"]
DAILY_REVENUE = incremental(
    "daily_revenue",
    """select
    cast(ordered_at as date) as order_date,
    store_id,
    cast(sum(amount_cents) as bigint) as revenue_cents
from $stg_orders
$recent
group by 1, 2""",
    DAILY_KEY,
    "where ordered_at >= (select max(order_date) from {{ this }})",
    tests={"revenue_cents": ["not_null"]},
    sqlmesh=by_time("order_date", ORDERED_IN_WINDOW),
)
BESIDE_THE_GROUP = [STG_ORDERS, STG_STORES, FCT_ORDERS, DIM_CUSTOMERS, BEST_DAYS, NEW_CUSTOMERS]

# Each has the columns of `daily_revenue`, so that any can be built on any other.
REPORT_SHAPES = [
    """select order_date, store_id % 8 as store_id,
    cast(sum(revenue_cents) as bigint) as revenue_cents
from {parent} $recent group by 1, 2""",
    "select order_date, store_id, revenue_cents * 108 / 100 as revenue_cents from {parent} $recent",
    """select order_date, store_id, a.revenue_cents + coalesce(b.revenue_cents, 0) as revenue_cents
from {parent} as a left join {sibling} as b using (order_date, store_id) $recent""",
]


def reports(count: int) -> list[Model]:
    """A tree below `daily_revenue`, in which every third model also joins a sibling."""
    names = [DAILY_REVENUE.name, *(f"report_{number:03}" for number in range(count))]
    return [
        incremental(
            names[at + 1],
            REPORT_SHAPES[at % 3].format(parent=f"${names[at // 3]}", sibling=f"${names[at]}"),
            DAILY_KEY,
            "where order_date >= (select max(order_date) from {{ this }})",
            tests={"revenue_cents": ["not_null"]},
            sqlmesh=by_time("order_date", "where order_date between @start_date and @end_date"),
        )
        for at in range(count)
    ]


def models(count: int) -> list[Model]:
    fixed = [*BESIDE_THE_GROUP, DAILY_REVENUE]
    return [*fixed, *reports(count - len(fixed))]
