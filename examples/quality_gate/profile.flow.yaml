headrace: 1
name: Profile orders
steps:
  orders:
    type: read_csv
    path: ./samples/monday.csv
    fields: {order_id: long, day: date, item: string, quantity: long, price: "decimal(8,2)"}
  profile:
    type: profile
    report: {formula: '"./out/reports/#{flow.run_id}.html"'}
hops:
  - orders -> profile
  - orders.error -> profile.rejected
