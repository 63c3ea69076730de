headrace: 1
name: Quality gate
description: Profiles each file in the inbox, loads the good ones, and moves the others aside.
parameters:
  most_unpriced: {type: double, default: 0.1, description: The share of orders that may lack a price.}
steps:
  files: {type: list_files, path: ./out/inbox/*.csv}
  profile:
    type: run_profile
    job: ./profile.flow.yaml
    source: {formula: in.path}
    executors: 2
    stop_on_fail: false
    output:
      path: in.path
      name: in.name
      rejected: info.rejected_record_count
      unpriced: results.price.null_count / info.input_record_count
  verdict:
    type: route
    routes:
      broken: in.rejected > 0
      incomplete: in.unpriced > params.most_unpriced
  load:
    type: run_flow
    flow: ./load.flow.yaml
    parameters: {source: {formula: in.path}}
    stop_on_fail: false
    output: {path: in.path, name: in.name, orders: gates.table.out}
  done: {type: move_files, to: ./out/loaded/, if_exists: replace}
  loaded: {type: log, message: Loaded, values: {file: in.name, orders: in.orders}}
  aside: {type: move_files, to: ./out/aside/, if_exists: replace}
  warn:
    type: log
    level: warning
    message: Set aside
    values: {file: in.name, rejected: in.rejected, unpriced: in.unpriced, error: in.error_message}
hops:
  - files -> profile
  - profile -> verdict
  - verdict.other -> load
  - load -> done
  - done -> loaded
  - verdict.broken -> aside
  - verdict.incomplete -> aside
  - profile.error -> aside
  - load.error -> aside
  - aside -> warn
