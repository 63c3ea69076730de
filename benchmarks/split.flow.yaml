headrace: 1
description: Checks two fields of every film, and writes the valid and the invalid ones to a file each.
parameters:
  source: {type: path}
  folder: {type: path}
steps:
  films: {type: read_csv, path: $(source)}
  checks:
    type: calculate
    fields:
      year_check: |
        if in.year >= 1960 && in.year <= 2050 then "ok" else "invalid year: " .. in.year
      score_check: |
        if in.score >= 0 && in.score <= 100 then "ok" else "invalid score: " .. in.score
  is_valid:
    type: filter
    condition: in.year_check == "ok" && in.score_check == "ok"
  valid: {type: write_csv, path: $(folder)/valid.csv}
  invalid: {type: write_csv, path: $(folder)/invalid.csv}
  rejected: {type: write_csv, path: $(folder)/rejected.csv}
hops:
  - films.error -> rejected
  - films -> checks
  - checks -> is_valid
  - is_valid.true -> valid
  - is_valid.false -> invalid
