"""The models of a chain of stores, written as dbt's style guide would have them."""

from benches.project import Model, incremental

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
)
