headrace: 1
name: The same, with the halves as two fragments
steps:
  source:
    type: rows
    rows: [{data: value one}]
  fork: {type: fork_enrichment}
  first:
    type: calculate
    fields: {part: 0}
  count:
    type: calculate
    fields: {part: 1, count: strings.length(in.data)}
  merge:
    type: merge_content
    fragment_id: in.enrichment_id
    fragment_index: in.part
    fragment_count: 2
  result: {type: write_json, path: "-", lines: true}
hops:
  - source -> fork
  - fork.original -> first
  - fork.enrichment -> count
  - first -> merge
  - count -> merge
  - merge -> result
