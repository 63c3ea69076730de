headrace: 1
name: TPC-H query 3, the shipping priority
parameters:
  tables: {type: path}
  result: {type: path}
  segment: BUILDING
  day: {type: date, default: 1995-03-15}
steps:
  customers: {type: read_parquet, path: $(tables)/customer.parquet}
  orders: {type: read_parquet, path: $(tables)/orders.parquet}
  items: {type: read_parquet, path: $(tables)/lineitem.parquet}
  in_segment: {type: filter, condition: in.c_mktsegment == params.segment}
  placed: {type: filter, condition: in.o_orderdate < params.day}
  unshipped: {type: filter, condition: in.l_shipdate > params.day}
  their_orders: {type: join, keys: {o_custkey: c_custkey}}
  their_items: {type: join, keys: {l_orderkey: o_orderkey}}
  revenues:
    type: group
    by: [l_orderkey, o_orderdate, o_shippriority]
    aggregates:
      revenue: sum(in.l_extendedprice * (1 - in.l_discount))
  sorted: {type: sort, by: [revenue desc, o_orderdate]}
  top: {type: limit, count: 10}
  result: {type: write_parquet, path: $(result)}
hops:
  - customers -> in_segment
  - orders -> placed
  - items -> unshipped
  - placed.true -> their_orders.left
  - in_segment.true -> their_orders.right
  - unshipped.true -> their_items.left
  - their_orders -> their_items.right
  - their_items -> revenues
  - revenues -> sorted
  - sorted -> top
  - top -> result
