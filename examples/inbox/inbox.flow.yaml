headrace: 1
name: Load each file that lands in the inbox
services:
  shop: {type: database, url: "sqlite:///./out/shop.db"}
steps:
  watch: {type: watch_files, path: ./out/inbox/*.csv}
  orders:
    type: read_csv
    path: {formula: in.path}
    keep: [name]
    fields: {order_id: long, customer: string, amount: "decimal(10,2)"}
  check:
    type: validate
    rules:
      has_customer: in.customer != nil
      is_positive: in.amount > 0
  load: {type: write_table, database: shop, table: orders, keys: [order_id]}
  rejects: {type: write_csv, path: ./out/rejects.csv}
  done: {type: move_files, to: ./out/done/, if_exists: rename}
hops:
  - watch -> orders
  - orders -> check
  - check.valid -> load
  - check.invalid -> rejects
  - watch -> done
