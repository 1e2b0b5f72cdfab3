<% include 'models/treasure-data/header.sql' %>
select
    td_time_parse(td_time_format(<< time.sql >>, 'yyyy-MM-dd', '{{ zone }}'), '{{ zone }}') as << day >>,
<% for key in keys %>
    << key.sql >>,
<% endfor %>
<% for measure in measures %>
    sum(<< measure.sql >>) as << measure.total >>,
<% endfor %>
    count(*) as << row_count >>
from {{ << input >> }}
where td_interval(<< time.sql >>, '{{ days }}', '{{ zone }}')
group by << range(1, keys | length + 2) | join(', ') >>
