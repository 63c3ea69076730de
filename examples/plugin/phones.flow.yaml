headrace: 1
name: Check the serial numbers of phones
steps:
  phones:
    type: rows
    rows:
      - {imei: 35-209900-176148-1}
      - {imei: 35-209900-176148-2}
  check: {type: check_luhn, number: in.imei}
  report: {type: log, message: Mistyped number}
hops:
  - phones -> check
  - check.invalid -> report
