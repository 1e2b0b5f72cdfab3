version: 2

models:
  - name: << name >>
    description: << description >>
    columns:
<% for column in documented %>
      - name: << column.name >>
<% if column.quote %>
        quote: true
<% endif %>
        description: << column.description >>
<% if column.tests %>
        data_tests: [<< column.tests | join(', ') >>]
<% endif %>
<% endfor %>
