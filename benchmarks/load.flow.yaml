headrace: 1
name: Load films into a table
parameters:
  source: {type: path}
  url: {type: string}
services:
  db: {type: database, url: $(url)}
steps:
  films: {type: read_csv, path: $(source)}
  load: {type: write_table, database: db, table: films}
  refused: {type: dummy}
hops:
  - films -> load
  - load.error -> refused
