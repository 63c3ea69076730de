headrace: 1
name: Rank films by the points of all that have as many votes
parameters:
  source: {type: path}
  result: {type: path}
steps:
  films: {type: read_csv, path: $(source)}
  totals:
    type: group
    by: [votes]
    aggregates: {films: count(), points: sum(in.score)}
  joined: {type: join, keys: [votes]}
  ranked: {type: sort, by: [points desc, id]}
  result: {type: write_csv, path: $(result)}
hops:
  - films -> totals
  - films -> joined.left
  - totals -> joined.right
  - joined -> ranked
  - ranked -> result
