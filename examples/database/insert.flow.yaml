headrace: 1
name: Insert addresses
parameters:
  source: {type: path, default: ./addresses.json, description: A JSON object or an array of them.}
steps:
  addresses: {type: read_json, path: $(source)}
  insert: {type: write_table, database: db, table: ADDRESS, create: false}
  refused:
    type: log
    level: warning
    message: Not inserted
    values: {id: in.ID, why: in.error_message}
hops:
  - addresses -> insert
  - insert.error -> refused
