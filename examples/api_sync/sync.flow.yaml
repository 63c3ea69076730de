headrace: 1
name: Keep the shop's orders in a table
schedule: {every: 15m, timeout: 10m}
parameters:
  api: http://127.0.0.1:8471
  url: sqlite:///./orders.db
services:
  db: {type: database, url: $(url)}
  shop:
    type: oauth2
    token_url: $(api)/token
    client_id: sync
    client_secret: {secret: SHOP_SECRET}
steps:
  create:
    type: execute_sql
    database: db
    sql: |
      CREATE TABLE IF NOT EXISTS orders (
        id bigint PRIMARY KEY, state text, amount decimal(12,2), updated_at timestamptz
      )
  last:
    type: read_sql
    database: db
    sql: SELECT max(updated_at) AS latest FROM orders
    types: {latest: datetime}
  pages:
    type: http_request
    url: $(api)/orders
    auth: shop
    query:
      updated_since: {formula: "time.add_duration(in.latest, -600)"}
    paging: {by: cursor, next: meta.next}
  records:
    type: parse
    field: body
    format: json
    record: data
    if_none: drop
    fields:
      id: long
      state: string
      amount: {type: "decimal(12,2)", column: total.amount}
      updated_at: datetime
  columns: {type: select, fields: [id, state, amount, updated_at]}
  load: {type: write_table, database: db, table: orders, mode: upsert}
hops:
  - last -> pages
  - pages -> records
  - records -> columns
  - columns -> load
