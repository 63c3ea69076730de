headrace: 1
name: Fetch the server's metrics
parameters:
  token_url: {type: string, description: A service account's parameter set gives all five.}
  client_id: {type: string}
  client_secret: {type: string}
  username: {type: string}
  password: {type: string}
steps:
  fetch:
    type: http_request
    url:
      formula: |
        strings.replace(params.token_url, "/api/token", "/metrics")
    auth: backend
  lines:
    type: calculate
    fields:
      line: |
        strings.split(in.body, "\n")
  each: {type: explode, field: line}
  samples:
    type: filter
    condition: strings.starts_with?(in.line, "headrace_")
  show:
    type: log
    values: {sample: in.line}
hops:
  - fetch -> lines
  - lines -> each
  - each -> samples
  - samples.true -> show
