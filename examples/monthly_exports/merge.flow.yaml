headrace: 1
name: Merge the monthly exports
parameters:
  url: sqlite:///./sales.db
services:
  db: {type: database, url: $(url)}
steps:
  create:
    type: execute_sql
    database: db
    sql: |
      CREATE TABLE IF NOT EXISTS sales (
        order_id bigint PRIMARY KEY, day date, customer text, postcode text,
        amount decimal(12,2) CHECK (amount >= 0), channel text, file text, line bigint
      )
  csv:
    type: read_csv
    path: ./exports/*.csv
    fields: &fields
      order_id: long
      day: date
      customer: string
      postcode: string
      amount: decimal(12,2)
      channel: string
    aliases: {Client: Customer}
    optional: [channel]
    currency: [€]
    extra_rows: skip
    file_field: file
    line_field: line
  excel:
    type: read_excel
    path: ./exports/*.xlsx
    fields: *fields
    extra_rows: skip
    file_field: file
    line_field: line
  by_month: {type: sort, by: [file, line]}
  checks:
    type: validate
    rules:
      has_id: in.order_id != nil
      has_customer: in.customer != nil
  once: {type: distinct, by: [order_id]}
  load: {type: write_table, database: db, table: sales, mode: replace}
  unreadable: {type: write_excel, path: ./rejects.xlsx, sheet: Unreadable}
  invalid: {type: write_excel, path: ./rejects.xlsx, sheet: Invalid}
  repeated: {type: write_excel, path: ./rejects.xlsx, sheet: Repeated}
  refused: {type: write_excel, path: ./rejects.xlsx, sheet: Refused}
hops:
  - csv -> by_month
  - excel -> by_month
  - by_month -> checks
  - checks.valid -> once
  - once -> load
  - csv.error -> unreadable
  - excel.error -> unreadable
  - checks.invalid -> invalid
  - once.duplicates -> repeated
  - load.error -> refused
