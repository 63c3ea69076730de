headrace: 1
name: TPC-H query 1, the pricing summary
parameters:
  tables: {type: path}
  result: {type: path}
  last_day: {type: date, default: 1998-09-02}
steps:
  items: {type: read_parquet, path: $(tables)/lineitem.parquet}
  shipped: {type: filter, condition: in.l_shipdate <= params.last_day}
  summary:
    type: group
    by: [l_returnflag, l_linestatus]
    aggregates:
      sum_qty: sum(in.l_quantity)
      sum_base_price: sum(in.l_extendedprice)
      sum_disc_price: sum(in.l_extendedprice * (1 - in.l_discount))
      sum_charge: sum(in.l_extendedprice * (1 - in.l_discount) * (1 + in.l_tax))
      avg_qty: mean(in.l_quantity)
      avg_price: mean(in.l_extendedprice)
      avg_disc: mean(in.l_discount)
      count_order: count()
  sorted: {type: sort, by: [l_returnflag, l_linestatus]}
  result: {type: write_parquet, path: $(result)}
hops:
  - items -> shipped
  - shipped.true -> summary
  - summary -> sorted
  - sorted -> result
