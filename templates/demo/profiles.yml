backstitch_demo:
  target: dev
  outputs:
    dev:
      type: duckdb
      path: <<database>>
      schema: shop
