headrace: 1
name: Load orders
parameters:
  source: {type: path}
services:
  shop: {type: database, url: "sqlite:///./out/shop.db"}
steps:
  orders:
    type: read_csv
    path: $(source)
    fields: {order_id: long, day: date, item: string, quantity: long, price: "decimal(8,2)"}
  # A file that is loaded again changes nothing.
  table: {type: write_table, database: shop, table: orders, mode: upsert, keys: [order_id], create: true}
hops:
  - orders -> table
