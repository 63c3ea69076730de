headrace: 1
name: Validate movies
description: Checks the year and the score of Robert De Niro's films, and logs each invalid row with the reason.
parameters:
  source: {type: path, default: ./movies.csv}
  last_year: {type: long, default: 2050}
steps:
  movies:
    type: read_csv
    path: $(source)
    fields: {year: long, score: long, title: string}
  checks:
    type: calculate
    fields:
      # A comparison with nil is false, so a missing value needs a test of its own.
      year_check: |
        if in.year == nil then "missing year"
        else if in.year < 1960 || in.year > params.last_year then "invalid year: " .. in.year
        else "ok"
      score_check: |
        if in.score == nil then "missing score"
        else if in.score < 0 || in.score > 100 then "invalid score: " .. in.score
        else "ok"
  is_valid:
    type: filter
    condition: in.year_check == "ok" && in.score_check == "ok"
  valid: {type: dummy}
  report:
    type: log
    message: Invalid movie
    values: {title: in.title, year: in.year_check, score: in.score_check}
hops:
  - movies -> checks
  - checks -> is_valid
  - is_valid.true -> valid
  - is_valid.false -> report
