headrace: 1
name: Read the addresses as JSON
steps:
  addresses: {type: read_sql, database: db, table: ADDRESS}
  json: {type: write_json, path: "-"}
hops:
  - addresses -> json
