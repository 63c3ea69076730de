headrace: 1
name: Quality gate
description: Profiles each file that lands in the inbox, loads the good ones, and moves the others aside.
parameters:
  most_unpriced: {type: double, default: 0.1, description: The share of orders that may lack a price.}
steps:
  files: {type: watch_files, path: ./out/inbox/*.csv}
  claim: {type: move_files, to: ./out/work/, if_exists: rename, into: claimed}
  profile:
    type: run_profile
    phase: 1
    job: ./profile.flow.yaml
    source: {formula: in.claimed}
    executors: 2
    stop_on_fail: false
    output:
      claimed: in.claimed
      name: in.name
      report: run.run_id
      orders: info.input_record_count
      rejected: info.rejected_record_count
      unpriced: results.price.null_count
  verdict:
    type: validate
    phase: 1
    rules:
      has_orders: in.orders > 0
      is_readable: in.rejected == 0
      is_priced: in.unpriced <= params.most_unpriced * in.orders
  load:
    type: run_flow
    phase: 1
    flow: ./load.flow.yaml
    parameters: {source: {formula: in.claimed}}
    stop_on_fail: false
  done: {type: move_files, phase: 1, path: {formula: in.claimed}, to: ./out/loaded/, if_exists: rename}
  aside: {type: move_files, phase: 1, path: {formula: in.claimed}, to: ./out/aside/, if_exists: rename}
  warn:
    type: log
    phase: 1
    level: warning
    message: Set aside
    values: {file: in.name, rules: in.failed_rules, report: in.report, error: in.error_message}
hops:
  - files -> claim
  - claim -> profile
  - profile -> verdict
  - verdict.valid -> load
  - load -> done
  - profile.error -> aside
  - verdict.invalid -> aside
  - load.error -> aside
  - aside -> warn
