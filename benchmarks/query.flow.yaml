headrace: 1
name: Write the result of a query with a bound value to Parquet
parameters:
  result: {type: path}
  url: {type: string}
services:
  db: {type: database, url: $(url)}
steps:
  films: {type: read_sql, database: db, sql: "SELECT * FROM films WHERE year >= :first", bind: {first: 0}}
  result: {type: write_parquet, path: $(result)}
hops:
  - films -> result
