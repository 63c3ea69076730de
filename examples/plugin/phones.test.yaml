headrace: 1
tests:
  only a number with the right check digit is valid:
    given:
      phones: [{imei: "0 18"}, {imei: "019"}, {imei: "18x"}, {imei: null}]
    expect:
      check.valid: [{imei: "0 18"}]
      check.invalid: {count: 3}
