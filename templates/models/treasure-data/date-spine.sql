<% include 'models/treasure-data/header.sql' %>
with spine as (
    select cast(date_add('day', n, today) as varchar) as day
    from (select cast(td_time_format(td_scheduled_time(), 'yyyy-MM-dd', '{{ zone }}') as date) as today)
    cross join unnest(sequence({{ first }}, {{ last }})) as offsets (n)
),

totals as (
    select
        td_time_format(<< time.sql >>, 'yyyy-MM-dd', '{{ zone }}') as day,
<% for measure in measures %>
        sum(<< measure.sql >>) as << measure.total >>,
<% endfor %>
        count(*) as row_count
    from {{ << input >> }}
    where td_interval(<< time.sql >>, '-{{ last + 1 - first }}d/{{ last + 1 }}d', '{{ zone }}')
    group by 1
)

select
    td_time_parse(spine.day, '{{ zone }}') as time,
<% for measure in measures %>
    coalesce(totals.<< measure.total >>, 0) as << measure.total >>,
<% endfor %>
    coalesce(totals.row_count, 0) as row_count
from spine
left join totals on totals.day = spine.day
