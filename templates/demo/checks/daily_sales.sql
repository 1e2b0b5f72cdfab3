-- What daily_sales must hold, as one query over the whole year.
select cast(purchased_at + interval 9 hour as date) as day, category, count(*) as purchases, sum(yen) as yen
from raw.purchases
group by 1, 2
