-- What first_purchase must hold, as one query over the whole year.
select customer_id, min(purchased_at) as first_purchased_at
from raw.purchases
group by 1
