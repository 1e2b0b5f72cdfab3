{{ config(materialized='append_diff', event_time='day', begin='<<begin>>', lookback=7) }}

select
    cast(purchased_at + interval 9 hour as date) as day,
    category,
    count(*) as purchases,
    sum(yen) as yen
from {{ source('raw', 'purchases') }}
where {{ append_diff_window('purchased_at') }}
group by 1, 2
