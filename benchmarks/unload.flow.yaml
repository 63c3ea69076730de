headrace: 1
name: Write a table of films to Parquet
parameters:
  result: {type: path}
  url: {type: string}
services:
  db: {type: database, url: $(url)}
steps:
  films: {type: read_sql, database: db, table: films}
  result: {type: write_parquet, path: $(result)}
hops:
  - films -> result
