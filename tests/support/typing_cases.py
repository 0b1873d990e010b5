"""Input cells and their expected values by column type, for both the local engine and the real Wrangler."""

import random
from datetime import UTC, date, datetime, time
from decimal import Decimal

REJECTED = "(rejected)"


def expect_rejects(*texts):
    return dict.fromkeys(texts, REJECTED)


def generate_number_texts(count):
    generator = random.Random(2)
    fragments = [*"0019.,,.-+()e%$ ", "000", "123", "50", "E+1", "e-2", "e11", "1.5", "1,5"]
    texts = {"".join(generator.choices(fragments, k=generator.randint(1, 5))) for _ in range(count)}
    return sorted(filter(str.strip, texts))


NUMBER_COLUMNS = [
    {"type": "long"},
    {"type": "int", "decimal_mark": ",", "currency": "$"},
    {"type": "double"},
    {"type": "double", "decimal_mark": ",", "percent": True},
    {"type": "decimal", "precision": 14, "scale": 2, "currency": "$"},
    {"type": "decimal", "precision": 8, "scale": 3, "decimal_mark": ".", "percent": True},
]

EMPTY_CELLS = {None: None, " ": None, "\u00a0 ": None}
NON_NUMERIC_CELLS = expect_rejects(
    "NaN", "Infinity", "12d", "0x1F", "1_000", "NA", "-", ".", "1 2", "١٢", "?", "5%", "--1", "1\n"
)

COLUMNS = [
    (
        {"type": "long"},
        EMPTY_CELLS
        | NON_NUMERIC_CELLS
        | {"7": 7, "-7": -7, "+7": 7, " 007 ": 7, "−7": -7, "12.0": 12, "1,234": 1234, "1 234 567": 1234567}
        | {"9223372036854775807": 2**63 - 1, "-9223372036854775808": -(2**63)}
        | expect_rejects("1.5", "1.000", "1,5", "12,34", "5.00326E+11", "9223372036854775808", "9" * 60),
    ),
    (
        {"type": "long"},
        {"(40)": -40, "( 1,250 )": -1250, "1,250-": -1250, "- 5": -5, "\u20135": -5, "12'345": 12345, "\t7\t": 7}
        | {
            "1,23,456": 123456,
            "500.325.510.411": 500325510411,
            "1.234.567": 1234567,
            "-1.234.567.890.123": -1234567890123,
        }
        | {"１２３": 123, "－１，２３４": -1234, "\u3000": None, "12345678901.0": 12345678901, "-0": 0}
        | {"1e3": 1000, "1e+05": 100000, "-1.5E+07": -15000000, "1.2345678901e+10": 12345678901, "1.50E1": 15}
        | {"5.00325510411E+11": 500325510411, "0E-18": 0, "0.000e+00": 0, "7e-00": 7, "0.15e2": 15, "(1e2)": -100}
        | {"-9.223372036854775808E18": -(2**63), "9.9E+10": 99_000_000_000}
        | expect_rejects(
            "1.55e1", "1e-1", "1e11", "5.0032551041E+11", "9.223372036854775808E18", "1e19", "1e400", "e5", "1e"
        )
        | expect_rejects(
            "(5", "5)", "(-5)", "-(5)", "-5-", "+5-", "(5)-", "5+", "1-2", "()", "1.2.10", "1.234", "1,2,345"
        )
        | expect_rejects(
            "1.234.56", "1.234.567.8", "0.123.456", "123,45,678", "1'2", "'123", "1\t234", "~", "x", "1:2", "$5"
        ),
    ),
    (
        {"type": "long", "currency": "¥"},
        {"¥1,200": 1200, "-¥５": -5, "¥-5": -5, "5 ¥": 5, "5": 5} | expect_rejects("$5", "¥", "¥¥5", "1¥234", "¥1.000"),
    ),
    (
        {"type": "int"},
        {"2147483647": 2**31 - 1, "-2147483648": -(2**31), "2,139,999,999.0": 2139999999, "0" * 20 + "1": 1}
        | expect_rejects("2147483648", "-2147483649", "+02147483648", "2,150,000,000", "1.5", "!"),
    ),
    ({"type": "long", "decimal_mark": ","}, {"1.234": 1234, "12,00": 12} | expect_rejects("1,234", "1.5", "1,000")),
    (
        {"type": "long", "decimal_mark": ","},
        {"1,234,567": 1234567, "1,5e2": 150, "1.250-": -1250} | expect_rejects("1.5e2"),
    ),
    (
        {"type": "int"},
        {"2.147.483.647": 2**31 - 1, "2e9": 2 * 10**9} | expect_rejects("3e9", "1e10", "(2,147,483,649)"),
    ),
    (
        {"type": "double"},
        EMPTY_CELLS
        | NON_NUMERIC_CELLS
        | {"1.5": 1.5, "-0.25": -0.25, ".5": 0.5, "+2": 2.0, "1e3": 1000.0, "1.5E-3": 0.0015, "2e+2": 200.0}
        | {
            "1,234.5": 1234.5,
            "1,234,567": 1234567.0,
            "1 234.5": 1234.5,
            "1.7976931348623157e308": 1.7976931348623157e308,
        }
        | expect_rejects("7,25", "7,925", "1.234,56", "1e309", "-1e999", "9" * 400, "1.2.3", "$5"),
    ),
    ({"type": "double", "decimal_mark": "."}, {"7,925": 7925.0} | expect_rejects("7,25", "0,925")),
    (
        {"type": "double", "decimal_mark": ","},
        {"129,26": 129.26, "1.234,56": 1234.56, "1.234": 1234.0, "-1 234,5": -1234.5, "150": 150.0, "1,5e2": 150.0}
        | {"1\u202f234,5": 1234.5}
        | expect_rejects("12.5", "1,234.56", "0.125", "1.23,4", "1,2,3"),
    ),
    (
        {"type": "double"},
        {"(40.50)": -40.5, "40.50-": -40.5, "12'345.50": 12345.5, "1,23,456.78": 123456.78, "１２．５": 12.5}
        | {"500.325.510.411": 500325510411.0, "(1.5e-3)": -0.0015, "\t1e+20\t": 1e20, "1.234": 1.234, "-.5e1": -5.0}
        | expect_rejects("(7,925)", "7,925-", "1,234e3", "1.234,567.8", "1.5e3e3", "-Infinity"),
    ),
    (
        {"type": "double", "decimal_mark": ","},
        {"1.250,00-": -1250.0, "12'345,5": 12345.5} | expect_rejects("1.23.456,78"),
    ),
    (
        {"type": "double", "percent": True},
        {"2.5%": 0.025, "7.3 %": 0.073, "-100%": -1.0, "(12%)": -0.12, "1,250.5%": 12.505, "５％": 0.05}
        | {"0.025": 0.025, "2.5e-05": 0.000025}
        | expect_rejects("%", "%5", "5%%", "1,250%", "1e2%", "5‰"),
    ),
    (
        {"type": "decimal", "precision": 5, "scale": 4, "percent": True, "decimal_mark": ","},
        {"2,5%": Decimal("0.025"), "999,99 %": Decimal("9.9999"), "-0,010%": Decimal("-0.0001"), "0%": Decimal(0)}
        | {"0,1234": Decimal("0.1234")}
        | expect_rejects("1000%", "0,001%", "10", "0,00001", "2.5%"),
    ),
    (
        {"type": "decimal", "precision": 3, "scale": 1, "percent": True},
        {"250%": Decimal("2.5"), "10.0%": Decimal("0.1")} | expect_rejects("25%", "10.5%"),
    ),
    (
        {"type": "decimal", "precision": 12, "scale": 2, "currency": "$"},
        dict.fromkeys(("-$1,250.00", "$-1,250.00", "($1,250.00)", " $ (1,250.00) ", "1,250.00 $-"), Decimal(-1250))
        | {"$5": Decimal(5), "5": Decimal(5), "+$.5": Decimal("0.5"), " $ -   ": Decimal(0)}
        | expect_rejects("€5", "US$5", "$", "-", "$5$", "1$234", "$1.005", "$7,925", "$5%", "$5 CR"),
    ),
    (
        {"type": "decimal", "precision": 12, "scale": 2, "currency": "EUR", "decimal_mark": ","},
        {"1.250,50\u00a0EUR": Decimal("1250.5"), "EUR -3": Decimal(-3), "1,00- EUR": Decimal(-1)}
        | expect_rejects("3 USD"),
    ),
    (
        {"type": "double", "currency": "Rs.", "decimal_mark": "."},
        {"Rs.500": 500.0, "Rs. 1,23,456.5": 123456.5} | expect_rejects("Rs 500"),
    ),
    ({"type": "double", "currency": "R$", "decimal_mark": ","}, {"R$ 1.234,5": 1234.5, "-R$ 2": -2.0}),
    (
        {"type": "decimal"},
        {"0E-9": Decimal(0), "0E-18": Decimal(0), "0." + "0" * 18: Decimal(0), "1E-9": Decimal("1e-9")}
        | {"-1.5e-07": Decimal("-1.5e-7"), "1.234567890123e12": Decimal(1234567890123), "1.0E-9": Decimal("1e-9")}
        | expect_rejects("1E-10", "1.5E-9", "5.00326E+11", "1e29"),
    ),
    ({"type": "json"}, {' {"a": 1} ': ' {"a": 1} ', None: None}),
    ({"type": "float"}, {"1.5": 1.5, "-0.25": -0.25} | expect_rejects("3.5e38", "NaN", "1f")),
    (
        {"type": "decimal", "precision": 7, "scale": 2},
        EMPTY_CELLS
        | NON_NUMERIC_CELLS
        | {"19.99": Decimal("19.99"), "5": Decimal(5), "-.5": Decimal("-0.5"), "1.500": Decimal("1.5")}
        | {"99,999.99": Decimal("99999.99"), "000001.5": Decimal("1.5")}
        | {"1e2": Decimal(100), "9.999999E4": Decimal("99999.99"), "(40.50)": Decimal("-40.5"), "5e-2": Decimal("0.05")}
        | expect_rejects("1.005", "100000", "100,000.00", "1e5", "1.5e-2", "1.000.000"),
    ),
    (
        {"type": "decimal", "precision": 3, "scale": 0},
        {"999": Decimal(999), "5.0": Decimal(5)} | expect_rejects("1000", "1.5"),
    ),
    (
        {"type": "decimal", "precision": 2, "scale": 2},
        {"0.25": Decimal("0.25"), "0": Decimal(0)} | expect_rejects("1.25"),
    ),
    (
        {"type": "decimal", "decimal_mark": ","},
        {"1.234,56": Decimal("1234.56"), "9" * 29 + "," + "9" * 9: Decimal("9" * 29 + "." + "9" * 9)}
        | expect_rejects("9" * 30),
    ),
    (
        {"type": "boolean"},
        EMPTY_CELLS
        | {"true": True, "TRUE": True, " Yes ": True, "1": True, "false": False, "n": False, "0": False}
        | expect_rejects("maybe", "2", "tru", "?"),
    ),
    ({"type": "string"}, {None: None, "NA": "NA", " a  b ": "a  b", " ": None, "?": "?"}),
    ({"type": "string", "trim": False}, {" a ": " a ", " ": " "}),
    ({"type": "string", "required": True}, {"NA": "NA"} | expect_rejects(None, " ")),
    ({"type": "long", "required": True}, {"0": 0} | expect_rejects(None, " ")),
    (
        {"type": "datetime", "format": "dd-MM-yyyy H:mm"},
        EMPTY_CELLS
        | {"03-05-2021 3:01": datetime(2021, 5, 3, 3, 1), " 3-5-2021 03:01 ": datetime(2021, 5, 3, 3, 1)}
        | {"29-02-2024 0:00": datetime(2024, 2, 29), "29-02-2000 23:59": datetime(2000, 2, 29, 23, 59)}
        | {"31-12-9999 1:00": datetime(9999, 12, 31, 1), "30-04-2021 1:00": datetime(2021, 4, 30, 1)}
        | {"2021-05-03T03:01:02": datetime(2021, 5, 3, 3, 1, 2), "2021-05-03 03:01": datetime(2021, 5, 3, 3, 1)}
        | {"2021-05-03": datetime(2021, 5, 3), "2021-05-03T03:01:02.1234567": datetime(2021, 5, 3, 3, 1, 2, 123456)}
        | {"03-05-2021 03:01:02": datetime(2021, 5, 3, 3, 1, 2)}
        | expect_rejects("31-02-2021 1:00", "30-02-2024 1:00", "29-02-2023 1:00", "29-02-1900 1:00", "31-04-2021 1:00")
        | expect_rejects("01-13-2021 1:00", "01-01-2021 24:00", "01-01-2021 1:60", "00-01-2021 1:00", "01-01-21 1:00")
        | expect_rejects(
            "05/03/2021 3:01", "2021-02-30T00:00:00", "2021-05-03T03:01:02Z", "?", "01-01-0000 1:00", "0000-01-01"
        ),
    ),
    (
        {"type": "date"},
        {"2024-02-29": date(2024, 2, 29), "2024/02/29": date(2024, 2, 29), "2021-05-03 00:00:00": date(2021, 5, 3)}
        | {"0001-01-01": date(1, 1, 1), "1582-10-10": date(1582, 10, 10)}
        | expect_rejects("2021-13-01", "2021-02-29", "01/02/2024", "2021-05-03 10:00", "44319"),
    ),
    (
        {"type": "date", "format": "M/d/yy"},
        {"5/3/21": date(2021, 5, 3), "02/29/00": date(2000, 2, 29), "\t5/3/21 \t": date(2021, 5, 3)}
        | {"12/31/68": date(2068, 12, 31), "1/1/69": date(1969, 1, 1), "2/29/96": date(1996, 2, 29)}
        | {"2085-12-25": date(2085, 12, 25), "2021-05-03 \t": date(2021, 5, 3), None: None}
        | expect_rejects("13/1/21"),
    ),
    (
        {"type": "timestamp", "format": ["d MMM yy H:mm", "d.M.yyyy H:mm"]},
        {"1 Sept 99 9:00 -01:00\t": datetime(1999, 9, 1, 10, tzinfo=UTC), None: None}
        | {"1.9.2099 9:00Z\t": datetime(2099, 9, 1, 9, tzinfo=UTC)},
    ),
    ({"type": "date", "format": "yyyyMMdd"}, {"20210503": date(2021, 5, 3)} | expect_rejects("2021053", "20210230")),
    ({"type": "date", "format": "d-MMM'of'yyyy"}, dict.fromkeys(("3-Marof2021", "3-Marchof2021"), date(2021, 3, 3))),
    ({"type": "date", "format": "yyyy-MM"}, {"2021-05": date(2021, 5, 1)} | expect_rejects("2021-13")),
    ({"type": "date", "format": "yyyy-dd-MM"}, {"2021-03-05": date(2021, 5, 3)} | expect_rejects("2021-05-31")),
    (
        {"type": "date", "format": ["dd-MMM-yyyy", "EEEE, MMMM d, yyyy", "dd.MM.yyyy"]},
        dict.fromkeys(("03-May-2021", "03-MAY-2021", "Monday, May 3, 2021", "03.05.2021"), date(2021, 5, 3))
        | {"Wednesday, September 1, 2021": date(2021, 9, 1)}
        | expect_rejects("31-Jun-2021", "03-Mai-2021", "03x05x2021"),
    ),
    (
        {"type": "datetime", "format": "M/d/yyyy h:mm:ss a"},
        {"5/3/2021 12:05:00 AM": datetime(2021, 5, 3, 0, 5), "5/3/2021 1:05:09 pm": datetime(2021, 5, 3, 13, 5, 9)}
        | expect_rejects("5/3/2021 13:05:00 PM", "5/3/2021 0:05:00 AM"),
    ),
    (
        {"type": "datetime", "format": "dd.MM.yyyy'T'HH:mm:ss.SSS"},
        {"03.05.2021T01:02:03.450": datetime(2021, 5, 3, 1, 2, 3, 450000)},
    ),
    (
        {"type": "time"},
        EMPTY_CELLS
        | {
            "09:05": time(9, 5),
            "\t9:05\t": time(9, 5),
            "9:05:01": time(9, 5, 1),
            "23:59:59.5": time(23, 59, 59, 500000),
        }
        | expect_rejects("24:00"),
    ),
    ({"type": "time", "format": "HHmm"}, {"1820": time(18, 20), "0005": time(0, 5)} | expect_rejects("820", "2400")),
    (
        {"type": "timestamp"},
        EMPTY_CELLS
        | dict.fromkeys(
            (
                "2021-05-03T03:01:00Z",
                "2021-05-03 03:01",
                "2021-05-03 03:01:00 UTC",
                "2021-05-03T08:31:00+05:30",
                "2021-05-02T23:31:00.000-0330",
                "2021-05-03 05:01:00+02",
                " 2021/05/03 12:10 +0909 ",
                "2021-05-03 02:31:00.000000999 -00:30",
            ),
            datetime(2021, 5, 3, 3, 1, tzinfo=UTC),
        )
        | {"2021-05-03": datetime(2021, 5, 3, tzinfo=UTC)}
        | {"9999-12-31 23:59:59.999999": datetime.max.replace(tzinfo=UTC), "0001-01-01": datetime(1, 1, 1, tzinfo=UTC)}
        | expect_rejects("9999-12-31T23:00:00-01:00", "0001-01-01T00:59:59.5+01:00")
        | expect_rejects("2021-02-31T00:00:00Z", "2021-05-03T03:01:00+25:00", "2021-05-03T03:01:00 CET", "1620010860"),
    ),
    (
        {"type": "timestamp", "format": "dd.MM.yyyy HH:mm", "time_zone": "Europe/Paris"},
        {
            "03.05.2021 05:01": datetime(2021, 5, 3, 3, 1, tzinfo=UTC),
            "03.01.2021 05:01": datetime(2021, 1, 3, 4, 1, tzinfo=UTC),
        }
        | {"2021-05-03T03:01:00Z": datetime(2021, 5, 3, 3, 1, tzinfo=UTC)}
        | expect_rejects("01.01.0001 00:00"),
    ),
    (
        {"type": "timestamp", "time_zone": "America/New_York"},
        {"9999-12-31 18:59:59": datetime(9999, 12, 31, 23, 59, 59, tzinfo=UTC)} | expect_rejects("9999-12-31 19:00:00"),
    ),
]
