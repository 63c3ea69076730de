headrace: 1
name: Frequent values
description: Profiles a customer file to XML, turns that into a delimited file, and that into a workbook.
parameters:
  source: {type: path, default: ./customers.csv}
  out: {type: path, default: ./out}
  top: {type: long, default: 5}
steps:
  customers: {type: read_csv, path: $(source), infer: all}
  profile:
    type: profile
    metrics: [top_values]
    top: $(top)
    report: $(out)/profile.xml

  top_values:
    type: read_xml
    phase: 1
    path: $(out)/profile.xml
    record: top_value
    fields: {column: {type: string, column: field}, rank: long, value: string, count: long}
  delimited: {type: write_csv, phase: 1, path: $(out)/frequent_values.csv}

  values:
    type: read_csv
    phase: 2
    path: $(out)/frequent_values.csv
    fields: {column: string, rank: long, value: string, count: long}
  list_sheet: {type: write_excel, phase: 2, path: $(out)/frequent_values.xlsx, sheet: Frequent values}
  side_by_side:
    type: pivot
    phase: 2
    by: [rank]
    field: column
    aggregates: {value: first(in.value), count: first(in.count)}
  wide_sheet: {type: write_excel, phase: 2, path: $(out)/frequent_values.xlsx, sheet: Side by side}
hops:
  - customers -> profile
  - customers.error -> profile.rejected
  - top_values -> delimited
  - values -> list_sheet
  - values -> side_by_side
  - side_by_side -> wide_sheet
