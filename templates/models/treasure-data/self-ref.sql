<% include 'models/treasure-data/header.sql' %>
with in_window as (
    select << keys | map(attribute='sql') | join(', ') >>, min(<< time.sql >>) as << first_seen_at >>
    from {{ << input >> }}
    where td_interval(<< time.sql >>, '{{ days }}', '{{ zone }}')
<% for key in keys %>
        and << key.sql >> is not null
<% endfor %>
    group by << range(1, keys | length + 1) | join(', ') >>
)

select *
from in_window
{% if not append_diff_first_run() %}
-- Leave out the keys that were seen outside this window.
where not exists (
    select 1
    from {{ history }} as seen
<% for key in keys %>
    << 'where' if loop.first else '    and' >> seen.<< key.sql >> = in_window.<< key.sql >>
<% endfor %>
)
{% endif %}
