headrace: 1
name: Two puts meet at one exit
services:
  u2: {type: metro_line}
steps:
  north:
    type: rows
    rows: [{id: 1, from: north}]
  south:
    type: rows
    rows: [{id: 2, from: south}]
  put_north: {type: put_metro, line: u2, key: in.id}
  put_south: {type: put_metro, line: u2, key: in.id}
  exit: {type: exit_metro, line: u2}
  arrived: {type: log, message: Arrived}
hops:
  - north -> put_north
  - south -> put_south
  - exit -> arrived
