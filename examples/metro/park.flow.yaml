headrace: 1
name: Park a row, and get it back once
services:
  u1: {type: metro_line}
steps:
  source:
    type: rows
    rows: [{id: 1, content: the first content}]
  put: {type: put_metro, line: u1, key: in.id}
  replace:
    type: calculate
    fields: {content: '"something else"'}
  replaced: {type: log, message: Replaced}
  get: {type: get_metro, line: u1, key: in.id}
  back: {type: log, message: Back}
  again: {type: get_metro, line: u1, key: in.id}
  gone: {type: log, message: Not twice, values: {why: in.error_message}}
hops:
  - source -> put
  - put -> replace
  - replace -> replaced
  - replaced -> get
  - get -> back
  - back -> again
  - again.error -> gone
