"""The library's edge cases, as tables."""

from formula_support import agrees, cases, result


@cases(r"""
    strings.substring("añb😀c", 3, 4)  =>  "😀"
    strings.substring("abc", 2, 1)  =>  ""
    strings.substring("abc", -1)  =>  error: start cannot be negative
    strings.substring(nil, -1)  =>  nil
    strings.char_at("abc", -1)  =>  nil
    strings.index_of("😀é😀é", "é", 2)  =>  3
    strings.last_index_of("e\u0301e\u0301", "\u0301")  =>  3
    strings.last_index_of("abab", "ab", 1)  =>  0
    strings.split("", ",")  =>  [""]
    strings.split("a.b", ".")  =>  ["a","b"]
    strings.join(["a", nil], "$1")  =>  "a$1nil"
    strings.lower_case("ISI", "tr") == "\u0131s\u0131"  =>  true
    strings.pad_left("abc", 2)  =>  "abc"
    strings.pad_left("a", 3, "xy")  =>  error: one character
    strings.code_points("😀")  =>  [128512]
    strings.of_code_points([0xD800])  =>  error: is not a character's number
    strings.to_bytes("€", "ISO-8859-1")  =>  error: cannot be written in ISO-8859-1
    bin.to_hex(strings.to_bytes("a", "UTF-16"))  =>  "feff0061"
    strings.to_bytes("a", "rot13")  =>  error: there is no charset
    strings.comparator("en'); --")("a", "b")  =>  error: there is no language
    bin.from_hex("abc")  =>  error: is not pairs of hexadecimal digits
    bin.base64_encode(0bFBFF, "url")  =>  "-_8="
    bin.base64_decode("-_8=")  =>  error: is not Base64
    url.decode("100%")  =>  error: is not percent-encoded
    url.decode("%ff")  =>  error: is not percent-encoded
    sql.identifier('a"b')  =>  "\"a\"\"b\""
    sql.identifier("a]b", "sqlserver")  =>  "[a]]b]"
    sql.identifier(nil)  =>  error: cannot be a name in SQL
    hash.sha256(nil)  =>  nil
    json.write([NaN, "\u0001", 2024-01-31T as date])  =>  "[\"NaN\",\"\\u0001\",\"2024-01-31\"]"
    json.parse("[1.5, 9007199254740993]")[1] as long  =>  9007199254740993
    json.write(json.parse('[{"a": 1}, {"b": "x"}]'))  =>  "[{\"a\": 1}, {\"b\": \"x\"}]"
    json.parse("[1,]")  =>  error: is not JSON
    json.parse('{"a": 0.12345678901234567890123}')[:a] as decimal(38,23)  =>  0.12345678901234567890123
    json.parse('{"n": "x"}', like: {:n 0})  =>  error: "x" is not a long
    json.path("{}", "$..a")  =>  error: is not a path
    json.parse(strings.pad_left("", 41, "[") .. strings.pad_left("", 41, "]"))  =>  error: 40 deep at most
""")
def test_text(text, expected):
    assert agrees(found := result(text), expected), found


@cases(r"""
    regex.matching('\d')("٣")  =>  false
    regex.matching('(?U)\d')("٣")  =>  true
    regex.matching('a|ab')("ab")  =>  true
    regex.matching('a$')("a\n")  =>  false
    regex.replacing('(?m)^(\w+)$', '<$1>')("a\r\nb\nc\rd")  =>  "<a>\r\n<b>\n<c>\r<d>"
    regex.replacing('(?m)^(?=\w)(\w+)$', '<$1>')("a\r\nb\nc\rd")  =>  "<a>\r\n<b>\n<c>\r<d>"
    regex.replacing('(?m)^|$', '|')("a\r\nb")  =>  "|a|\r\n|b|"
    regex.replacing('(?md)$', '|')("a\r\nb")  =>  "a\r|\nb|"
    regex.matching('[a-z&&[^b]]+')("ab")  =>  false
    regex.matching('(?x) a b # both')("ab")  =>  true
    regex.matching('(?<c>.)\k<c>')("zz")  =>  true
    regex.matching('\p{Punct}+')("[~]")  =>  true
    regex.matching('a{,2}')("a")  =>  error: starts no count
    regex.matching('a)(b')("ab")  =>  error: is not a pattern
    regex.matching('((a{999}){999}){999}')("a")  =>  error: 100,000 at most
    regex.matching('(?i)(?=.)ß')("SS")  =>  false
    regex.matching('(?=a)a{99999}b{99999}')("a")  =>  error: 100,000 at most
    regex.matching(nil)("a")  =>  error: pattern cannot be nil
    regex.capturing('(a)|(b)')("b")  =>  ["b",null,"b"]
    regex.scanning('(?<=#)\w')("#a b #c")  =>  [["a"],["c"]]
    regex.splitting(',')(",a,,")  =>  ["","a"]
    regex.splitting(',', -1)(",a,,")  =>  ["","a","",""]
    regex.splitting('')("ab")  =>  ["a","b"]
    regex.replacing('a', '[$0\$]')("ab")  =>  "[a$]b"
    regex.replacing('(a)', '$11')("a")  =>  "a1"
    regex.replacing('a', '$2')("a")  =>  error: no group of the pattern
    regex.replacing('x*', '-')("axb")  =>  "-a--b-"
""")
def test_regex(text, expected):
    assert agrees(found := result(text), expected), found


@cases(r"""
    math.round(0.49999999999999994)  =>  0
    math.round(9007199254740993)  =>  9007199254740993
    [math.round(-2.5d), math.round(-2.51d), math.round(2.5d)]  =>  [-2,-3,3]
    math.round(NaN)  =>  error: does not fit in a long
    math.abs(math.min_long)  =>  error: overflow
    math.abs("1")  =>  error: a string is not a number
    math.max(for x <- [1, NaN], x)  =>  nil
    math.min([])  =>  nil
    math.sum([])  =>  0
    math.sum([math.max_long, 1, -1])  =>  9223372036854775807
    math.sum([math.max_long, 1])  =>  error: overflow
    math.sum(data.repeat(4, 9e37d))  =>  error: overflow
    math.sum([1, nil])  =>  nil
    math.factorial(34)  =>  error: from 0 to 33
    math.rands(2, nil)  =>  [0.730967787376657,0.24053641567148587]
    math.formatter("#,###")(1e21)  =>  "1,000,000,000,000,000,000,000"
    math.formatter("#.##")(0.5)  =>  "0.5"
    math.formatter(".00")(0.5)  =>  ".50"
    math.formatter("0")(2.5)  =>  "2"
    math.formatter("0", rounding_mode: "half_up")(2.5)  =>  "3"
    math.formatter("$0.00;($0.00)")(-3)  =>  "($3.00)"
    math.formatter("0.##E0")(-0.000999999)  =>  "-1E-3"
    math.formatter("##0.#E0")(12345)  =>  "12.34E3"
    math.formatter("0 'o''clock'")(5)  =>  "5 o'clock"
    math.formatter("0.0", {:decimal_separator ",", :zero_digit "\u0966"})(12) == "\u0967\u0968,\u0966"  =>  true
    math.formatter()(-Infinity)  =>  "-∞"
    math.formatter("0.0.0")(1)  =>  error: is not a number pattern
    math.parser("#,##0.0;(#,##0.0)")("(1,234.5)")  =>  -1234.5
    math.parser("#,##0", locale.decimal_symbols("fr"))("12 345")  =>  12345
    math.parser("#,##0")("12,34,567")  =>  1234567
    math.parser("0%")("12.5%")  =>  0.125
    math.parser()("")  =>  error: does not match
    decimals.with_scale(1.25d, 1, "unnecessary")  =>  error: would have to be rounded
    decimals.with_scale(1d, 38)  =>  error: overflow
    decimals.with_scale(1d, 39)  =>  error: a decimal has 38
    decimals.with_scale(1d, 1, "halfup")  =>  error: Did you mean "half_up"?
    decimals.with_scale(1d, nil)  =>  error: scale cannot be nil
    decimals.with_scale("1e-400", 2, "up")  =>  0.01
    decimals.round(2.345d, 2)  =>  2.3
    decimals.round(999.5d, 3)  =>  1000
    decimals.divide(10.0, 4)  =>  2.5
    decimals.scale("1.50")  =>  2
    decimals.divide(1, 0)  =>  error: division by zero
    decimals.divide(1e30d, 3e30d, 30)  =>  0.333333333333333333333333333333
    decimals.from_double_exact(0.1)  =>  error: 38 digits at most
""")
def test_numbers(text, expected):
    assert agrees(found := result(text), expected), found


@cases(r"""
    time.add_period(2024-02-29T, 1, 1)  =>  2025-03-28T00:00:00Z
    time.add_period(2024-10-28T02:30:00@Europe/Berlin, days: -1)  =>  2024-10-27T02:30:00+01:00
    time.add_period(2024-10-26T02:30:00@Europe/Berlin, days: 1)  =>  2024-10-27T02:30:00+02:00
    time.add_period(time.epoch, math.max_long)  =>  error: years 1 to 9999
    time.add_duration(time.epoch, 0, 1)  =>  error: exact to the microsecond
    time.days_between(2024-03-30T12:00:00@Europe/Berlin, 2024-03-31T12:00:00@Europe/Berlin)  =>  1
    time.hours_between(2024-03-30T12:00:00@Europe/Berlin, 2024-03-31T12:00:00@Europe/Berlin)  =>  23
    time.years_between(2020-02-29T, 2021-02-28T)  =>  0
    time.period_between(2024-03-10T, 2020-01-15T)  =>  {"years":-4,"months":-1,"days":-26}
    time.with_month(nil, 13)  =>  nil
    time.with_hour(time.epoch, 24)  =>  error: hour must be from 0 to 23, not 24
    time.with_zone(time.epoch, "../UTC")  =>  error: there is no time zone
    time.year("2024-12-31T23:30:00Z")  =>  2024
    time.formatter()(2024-07-01T12:00:00+05:30)  =>  "2024-07-01T12:00:00+05:30@`UTC+05:30`"
    time.formatter("h:mm a z, O, X, ZZ")(2024-07-01T00:05:00@America/New_York)  =>  "12:05 AM EDT, GMT-4, -04, -0400"
    time.formatter("zzzz")(2024-01-01T00:00:00@Europe/Berlin)  =>  "Central European Standard Time"
    time.formatter("YYYY-ww-e", "de-DE")(2021-01-03T)  =>  "2020-53-7"
    time.formatter("YYYY-ww-e", "en-US")(2021-01-03T)  =>  "2021-02-1"
    time.formatter("QQQ yy ''D'' SS")(2024-12-31T00:00:00.129)  =>  "Q4 24 '366' 12"
    time.formatter("%Y")(time.epoch)  =>  error: is a strftime pattern
    time.formatter("uuuu-MM-ddTHH")(time.epoch)  =>  error: T has no meaning
    time.parser()("2024-07-01T12:00:00+02:00@`Asia/Tokyo`")  =>  2024-07-01T19:00:00+09:00
    time.parser("uuuuMMdd")("20240229") as date  =>  2024-02-29
    time.parser("M/d/yy h:mm a")("2/9/24 12:05 am")  =>  2024-02-09T00:05:00Z
    time.parser("MMMM uuuu", "de")("März 2024")  =>  2024-03-01T00:00:00Z
    time.parser("YYYY-'W'ww", "de-DE")("2020-W53")  =>  2020-12-28T00:00:00Z
    time.parser("EEE uuuu-MM-dd")("Mon 2024-02-29")  =>  error: not a date and time that exists
    time.parser("uuuu-MM-dd HH:mm:ss")("2016-12-31 23:59:60")  =>  error: not a date and time that exists
    time.parser("uuuu-MM-dd", lenient: true)("2023-13-32")  =>  2024-02-01T00:00:00Z
    time.parser("uuuu-MM-dd")("0000-01-01")  =>  error: not a date and time that exists
    time.parser("uuuu-MM-dd")("24-01-01")  =>  error: does not match
    time.parser("uuuu-MM-dd z")("2024-01-01 CST")  =>  error: does not match
    time.parser("uuuu SSSSSSSSS")("2024 000000001")  =>  error: exact to the microsecond
    time.parser("YYYY-MM-dd")("2024-12-30")  =>  error: For the year, write uuuu.
    time.parser("uuuu-mm-dd")("2024-12-30")  =>  error: For the month, write MM.
    time.parser("uuuu-MM-dd hh:mm")("2024-12-30 12:00")  =>  error: For 24 hours, write HH.
    time.parser("HH:mm")("12:00")  =>  error: has no year
""")
def test_time(text, expected):
    assert agrees(found := result(text), expected), found


@cases(r"""
    data.size("abc")  =>  error: a string is not a list or a dict
    data.get([nil], 0, 1)  =>  nil
    data.get(nil, 0, 1)  =>  nil
    data.put([1], -1, 2)  =>  error: cannot be negative
    data.put([1], 0, "a")  =>  error: one item is a string and another a long
    data.put_in([], [0, :a, 1], 5)  =>  [{"a":[null,5]}]
    data.delete({:a 1, :b 2}, :a)  =>  {"b":2}
    data.head([])  =>  error: the list is empty
    data.range(math.max_long, math.min_long)  =>  []
    data.take(-1, [1])  =>  []
    data.concat([[1], nil])  =>  nil
    data.flatten([[1], nil, []])  =>  [1,null]
    data.unique([NaN, NaN, 0.0, nil, nil])  =>  ["NaN","NaN",0.0,null]
    data.unique([{:a 1, :b 2}, {:b 2, :a 1}, {:c 3}])  =>  [{"a":1,"b":2},{"c":3}]
    data.size(data.unique([2020-01-01T00:00:00@Europe/London, 2020-01-01T]))  =>  2
    data.contains?([1], 1.0)  =>  false
    data.contains?([1, nil], nil)  =>  true
    data.index_of([NaN], NaN)  =>  -1
    data.filter({:a 1, :b 2}, (x, key) -> key == "b")  =>  {"b":2}
    data.map([1, "a"], (x) -> typeof x)  =>  ["long","string"]
    data.sort(["bb", "a", "cc", "d"], (a, b) -> strings.length(a) - strings.length(b))  =>  ["a","d","bb","cc"]
    data.sort([1.5, NaN, nil, -1])  =>  [null,"NaN",-1.0,1.5]
    data.sort([2, 1], (a, b) -> a > b)  =>  error: must give a number
    data.reduce(["a", "b"], {}, (d, x, i) -> data.put(d, x, i))  =>  {"a":0,"b":1}
    data.reduce([1.5d], 1, (a, x) -> a * x)  =>  error: decimals.with_scale
    data.zip_dict(["a", nil], [1, 2])  =>  error: key cannot be nil
    data.shuffle([1, 2, 3, 4, 5, 6], "foo")  =>  [1,5,2,4,3,6]
    data.choice([], 1)  =>  nil
    data.filter([1], nil)  =>  error: needs a function
""")
def test_data(text, expected):
    assert agrees(found := result(text), expected), found


@cases(r"""
regex.replacing('\s*$', '')("a b  ")  =>  "a b"
regex.replacing('\d*', '')("1a22b")  =>  "ab"
regex.replacing('\d*', '-')("1a")  =>  "--a-"
""")
def test_a_pattern_that_can_match_nothing_is_replaced(text, expected):
    assert result(text) == expected
