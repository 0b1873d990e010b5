"""Calls that need a literal argument, calls with arguments of the wrong type, and calls that read the clock."""

from decimal import Decimal

from tests.support.wrangler.jexl_values import NAN, VALUES, build_expression_case

LISTS = [None, "", "a,b,,c,,", ",é", "abc", "a\n"]
DAYS = [None, "", "2020-02-29", "2021-02-29", "2021-2-3", " 1999-12-31 ", "1500-02-29", "20200229", "2021-02-03x", "é"]
CLOCKS = ["CurrentDate", "CurrentTime", "CurrentDateTime", "CurrentTimestamp", "CurrentTimestampMS", "EpochSeconds"]

CASES = [
    *(build_expression_case("format('%s|%6s|%-6s|%1$s%%', a, a, a)", kind) for kind in ("string", "double", "date")),
    *(build_expression_case("format('%d %05d %+,d', a, a, a)", kind) for kind in ("long", "string")),
    *(build_expression_case("format('%.2f %,012.1f %.0f', a, a, a)", kind) for kind in ("decimal", "int")),
    build_expression_case("format('%.2f %f', a, a)", "double", rows=[None, 0.125, 1.005, -0.001, 1e7, 2.5e-7]),
    build_expression_case("format('%s %s', a)"),
    build_expression_case("a.matches('[a-c,]*')", rows=LISTS),
    build_expression_case("a.replaceAll(',+', '<$0>') + a.replaceFirst('(.)(.)', '$2$1')", rows=LISTS),
    *(build_expression_case(f"string:join(a.split(','{limit}), '|')", rows=LISTS) for limit in ("", ", -1", ", 2")),
    *(build_expression_case(f"a.split(',')[{index}]", rows=LISTS) for index in ("0", "3", "size(a.split(',')) - 1")),
    build_expression_case("this.getValue('A')"),
    build_expression_case("dq:hascolumn(this, 'a') && !dq:hascolumn(this, 'b')"),
    build_expression_case("a.getMonth().getValue() * 10 + a.getDayOfWeek().getValue()", "date"),
    build_expression_case("a.getDayOfWeek() == 'SUNDAY'", "date"),
    *(build_expression_case(f"a.setScale({arguments})", "decimal") for arguments in ("0, 4", "0, 6", "1", "3")),
    *(build_expression_case(f"decimal:{name}(a, b)", "decimal", "int") for name in ("add", "subtract", "multiply")),
    *(
        build_expression_case(f"decimal:{call}", "decimal")
        for call in ("multiply(a, 1.5)", "divideq(a, 4)", "divideq(a, -1.7)")
    ),
    build_expression_case("number:Mantissa(a)", "double", rows=[None, 43.2534, -1.5, -0.0, 1e-4, NAN]),
    *(build_expression_case("number:Mantissa(a)", kind) for kind in ("long", "string")),
    build_expression_case("number:Mantissa(a / 1000)", "decimal"),
    build_expression_case("datetime:DateFromJulianDay(a)", "long", rows=[2454614, 2440588, 1721426]),
    build_expression_case("datetime:NthWeekdayFromDate(a, 'thu', -2)", "date"),
    build_expression_case("{ n = 5.0; number:AsDouble(n / 2) }"),
    build_expression_case("{ n = size(a); n * 2 }"),
    build_expression_case("math:pow(a, 2)", "double"),
    build_expression_case(
        "math:pow(a, b)", "double", "double", rows=[(1.5, 3.0), (-2.25, 5.0), (16.0, 0.5), (-1.0, 0.5), (2.0, -3.0)]
    ),
    *(
        build_expression_case(text)
        for text in ("string:join([a, 'x', a], '-')", "['12', a].contains(null)", "['a', a][1]")
    ),
    build_expression_case("['12', ''].contains(a)"),
    build_expression_case("a.contains(b)", "string", "string"),
    *(build_expression_case("new('java.math.BigDecimal', a)", kind) for kind in ("int", "long", "string")),
    build_expression_case("new('java.math.BigDecimal', a * 2)", "int"),
    build_expression_case("new('java.math.BigDecimal', a)", "double", is_unsupported=True),
    build_expression_case("a.plusNanos(a.getNano())", "datetime"),
    build_expression_case("a.plusNanos(1)", "datetime", is_unsupported=True),
    build_expression_case("math:pow(10, a)", "int", rows=[None, 0, 1, 15]),
    build_expression_case("math:log10(a)", "double", rows=[None, 0.0, -1.0, 1.0, 1000.0, NAN]),
    build_expression_case("dq:isDate(a, 'yyyy-MM-dd')", rows=DAYS),
    build_expression_case("dq:isDate(a)", rows=[None, "", "2/29/20", "2/29/21", "12/31/1999", "13/1/20", "é"]),
    build_expression_case(
        "datetime:DateFromDaysSince(a, datetime:GetDate('2020-02-28'))", "int", rows=[None, 0, 2, -365]
    ),
    build_expression_case("datetime:DateFromDaysSince(1) > datetime:CurrentDate()", rows=["x"]),
    build_expression_case("date:DAYS_BETWEEN_NOW(a) > 700", "timestamp"),
    *(build_expression_case(f"datetime:{name}()", rows=["x"], is_nondeterministic=True) for name in CLOCKS),
    # JEXL retries with each number narrowed to its smallest type.
    *(
        build_expression_case(text, kind)
        for text in ("'abcdefgh'.substring(a)", "math:round(a)")
        for kind in ("long", "decimal")
    ),
    build_expression_case("datetime:TimeFromMidnightSeconds(a)", "long", rows=[None, 5, 40000, 2**31]),
    build_expression_case(
        "datetime:TimeFromMidnightSeconds(a)",
        "decimal",
        rows=[Decimal(n) for n in ("1.00", "1.50", "40000.50", "-2.00")],
    ),
    build_expression_case("string:startsWithAny(a, string:split(b))", "string", "string"),
    # A null argument matches a parameter of any type.
    build_expression_case("string:length(a)", "int"),
    build_expression_case("datetime:DateFromComponents(a, 1, 1)"),
    build_expression_case("date:YEAR(a)", "datetime"),
    build_expression_case("padAtStart(a, 5, '0')"),
    build_expression_case("coalesce(a, b, 0.5)", "int", "string"),
    build_expression_case("coalesce(a)"),
    *(
        build_expression_case(text)
        for text in ("empty(a) ? 1 : (upper(a))", "if (a == '12') { return string:trim(a) } else { 2 }")
    ),
    # JEXL falls back to its own methods if the receiver has no method of that name.
    *(
        build_expression_case(text, "int", "string")
        for text in ("a.startsWith(b)", "b.endsWith(a)", "a.contains(b)", "a.matches('1.')")
    ),
    build_expression_case("a.charAt(0) == 'H'"),
    *(build_expression_case("a.toString() + a.toInteger()", kind) for kind in VALUES),
    build_expression_case("a.substring(1) + a.indexOf('b') + string:right(a, 3)", rows=["a😀b", "é"]),
    build_expression_case("a.substring(1)", rows=["😀"], is_unsupported=True),
    build_expression_case("string:repeat(a, 2000000)", rows=["x"], is_unsupported=True),
    build_expression_case("math:pow(a, 0.3)", "double", rows=[2.0], is_unsupported=True),
    build_expression_case("dq:isEmail(a)", rows=["a@example.museum"], is_unsupported=True),
    *(
        build_expression_case(text, is_unsupported=True)
        for text in ("math:sin(1)", "json:Parse(a)", "a.split(',')", "a.hashCode()")
    ),
]
