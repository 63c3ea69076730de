headrace: 1
name: Enrich a row on a branch of its own
steps:
  source:
    type: rows
    rows: [{data: value one}]
  fork: {type: fork_enrichment}
  count:
    type: calculate
    fields: {count: strings.length(in.data)}
  only: {type: select, fields: [enrichment_id, count]}
  join: {type: join_enrichment}
  result: {type: write_json, path: "-", lines: true}
hops:
  - source -> fork
  - fork.original -> join.original
  - fork.enrichment -> count
  - count -> only
  - only -> join.enrichment
  - join -> result
