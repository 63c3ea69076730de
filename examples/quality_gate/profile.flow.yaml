headrace: 1
name: Profile orders
steps:
  orders:
    type: read_csv
    path: ./samples/monday.csv
    fields: {order_id: long, day: date, item: string, quantity: long, price: "decimal(8,2)"}
  profile: {type: profile}
hops:
  - orders -> profile
  - orders.error -> profile.rejected
