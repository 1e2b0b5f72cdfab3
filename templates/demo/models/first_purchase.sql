{{ config(materialized='append_diff', event_time='first_purchased_at', begin='<<begin>>') }}

-- This model reads itself: a customer is new unless an earlier day has them.
select customer_id, min(purchased_at) as first_purchased_at
from {{ source('raw', 'purchases') }}
where {{ append_diff_window('purchased_at') }}
{% if not append_diff_first_run() %}
    and customer_id not in (select customer_id from {{ append_diff_existing() }} as known)
{% endif %}
group by 1
