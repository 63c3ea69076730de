headrace: 1
name: TPC-H query 5, the volume of local suppliers
parameters:
  tables: {type: path}
  result: {type: path}
  region: ASIA
  first_day: {type: date, default: 1994-01-01}
  last_day: {type: date, default: 1994-12-31}
steps:
  regions: {type: read_parquet, path: $(tables)/region.parquet}
  nations: {type: read_parquet, path: $(tables)/nation.parquet}
  customers: {type: read_parquet, path: $(tables)/customer.parquet}
  orders: {type: read_parquet, path: $(tables)/orders.parquet}
  items: {type: read_parquet, path: $(tables)/lineitem.parquet}
  suppliers: {type: read_parquet, path: $(tables)/supplier.parquet}
  region: {type: filter, condition: in.r_name == params.region}
  in_year: {type: filter, condition: in.o_orderdate >= params.first_day && in.o_orderdate <= params.last_day}
  its_nations: {type: join, keys: {n_regionkey: r_regionkey}}
  its_customers: {type: join, keys: {c_nationkey: n_nationkey}}
  their_orders: {type: join, keys: {o_custkey: c_custkey}}
  their_items: {type: join, keys: {l_orderkey: o_orderkey}}
  local_items: {type: join, keys: {l_suppkey: s_suppkey, c_nationkey: s_nationkey}}
  revenues:
    type: group
    by: [n_name]
    aggregates:
      revenue: sum(in.l_extendedprice * (1 - in.l_discount))
  sorted: {type: sort, by: [revenue desc]}
  result: {type: write_parquet, path: $(result)}
hops:
  - regions -> region
  - orders -> in_year
  - nations -> its_nations.left
  - region.true -> its_nations.right
  - customers -> its_customers.left
  - its_nations -> its_customers.right
  - in_year.true -> their_orders.left
  - its_customers -> their_orders.right
  - items -> their_items.left
  - their_orders -> their_items.right
  - their_items -> local_items.left
  - suppliers -> local_items.right
  - local_items -> revenues
  - revenues -> sorted
  - sorted -> result
