version: 2

sources:
  - name: raw
    tables:
      - name: purchases
        description: A year of made-up purchases, from make_purchases.sql.
