# yaml-language-server: $schema=.schemas/flow.json
headrace: 1
name: Revenue by customer
parameters:
  source: {type: path, default: ./orders.csv}
steps:
  orders:
    type: read_csv
    path: $(source)
    fields: {id: long, customer: string, quantity: long, price: "decimal(10,2)"}
  checks:
    type: validate
    rules:
      has_customer: in.customer != nil
      has_quantity: in.quantity > 0
  totals:
    type: group
    by: [customer]
    aggregates:
      orders: count()
      revenue: sum(in.quantity * in.price)
  ranked: {type: sort, by: [revenue desc]}
  report: {type: write_csv, path: ./out/revenue.csv}
  rejects: {type: write_csv, path: ./out/rejects.csv}
hops:
  - orders -> checks
  - checks.valid -> totals
  - totals -> ranked
  - ranked -> report
  - checks.invalid -> rejects
