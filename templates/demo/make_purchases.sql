-- One purchase every two minutes, on average, for the year before today. The same every time.
create schema if not exists raw;

create or replace table raw.purchases as
select
    n as purchase_id,
    timestamp '<<begin>>' - interval 9 hour + to_seconds(n * 120 + cast(hash(n) % 120 as bigint)) as purchased_at,
    cast(hash(n, 'customer') % (500 + n // 8) as bigint) as customer_id,
    ['books', 'games', 'music', 'tools'][1 + cast(hash(n, 'shelf') % 4 as bigint)] as category,
    100 * (1 + cast(hash(n, 'price') % 90 as bigint)) as yen
from range(365 * 720) as numbers (n);
