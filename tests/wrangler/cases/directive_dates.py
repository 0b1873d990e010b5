from tests.support.wrangler.golden import RecipeCase
from tests.support.wrangler.samples import TYPED_COLUMNS, TYPED_ROWS, repeat_for_columns

INVALID_VALUES = [None, "", " ", "é"]
STRICT_PATTERNS = {
    "dd-MM-yyyy H:mm": [
        *[
            "04-03-2021 5:06",
            "31-02-2021 1:00",
            "31-04-2021 001:00",
            "32-01-2021 1:00",
            "00-01-2021 1:00",
            "01-13-2021 1:00",
        ],
        *[
            "4-3-2021 5:06",
            "31-12-2021 24:00",
            "31-12-2021 24:01",
            "01-01-0000 0:00",
            "01-01-0001 0:00",
            "01-01-21 0:00",
        ],
        *[
            "29-02-2020 23:59",
            "01-01-2021 1:60",
            "01-01-2021 1:00 ",
            "01-01-+12021 1:00",
            "٠١-01-2021 1:00",
            "01-01-2021  1:00",
        ],
    ],
    "d-M-yyyy H:mm[:ss]": [
        "4-3-2021 5:06",
        "4-3-2021 5:06:07",
        "30-2-2021 5:06:59",
        "4-3-2021 5:06:60",
        "4-3-2021 5:06:",
    ],
    "yyyy-MM-dd": ["2021-03-04"],
    "yyyy-MM-dd hh:mm": ["2021-03-04 05:06"],
    "YYYY-MM-dd HH:mm": ["2021-03-04 05:06"],
    "yyyy-mm-dd HH:mm": ["2021-03-04 05:03"],
    "yyyy-MM-DD HH": ["2021-01-04 05", "2021-02-04 05", "2021-02-35 05"],
    "uuuu-MM-dd HH:mm:ss.SSSSSS": ["2021-03-04 05:06:07.000123", "0000-03-04 05:06:07.999999", "2021-03-04 05:06:07.1"],
    "yyyy-MM-dd'T'HH:mm:ss[.SSS]XXX": [
        *[
            "2021-03-04T05:06:07Z",
            "2021-03-04T05:06:07.120+05:30",
            "2021-03-04T05:06:07+0530",
            "2021-03-04T05:06:07+19:00",
        ],
        *["2021-03-04t05:06:07Z", "2021-03-04T05:06:07-00:00"],
    ],
    "yyyy-MM-dd HH:mm Z": ["2021-03-04 05:06 +0100", "2021-03-04 05:06 +0000", "2021-03-04 05:06 Z"],
    "yyyy-MM-dd'T'HH:mm:ssX'['z']'": [
        f"2021-03-04T05:06:07{z}" for z in ["Z[UTC]", "+01[Europe/Paris]", "-0500[EST]", "Z[No/Where]"]
    ],
    "M/d/yy h:mm a": [
        "3/4/21 12:06 AM",
        "3/4/99 12:06 PM",
        "3/4/21 0:06 PM",
        "3/4/21 13:06 PM",
        "3/4/21 5:06 pm",
        "3/4/2021 5:06 PM",
    ],
    "MM/dd/yyyy hh:mm:ss a": [
        "03/04/2021 12:06:07 AM",
        "03/04/2021 00:06:07 AM",
        "03/04/2021 11:06:07 PM",
        "03/04/2021 13:06:07 PM",
    ],
    "yyyy-MM-dd HH:mm a": ["2021-03-04 17:06 PM", "2021-03-04 17:06 AM"],
    "EEE, d MMM yyyy kk:mm": [
        "Thu, 4 Mar 2021 24:06",
        "Fri, 4 Mar 2021 05:06",
        "Thu, 4 MAR 2021 05:06",
        "Thu, 4 March 2021 00:06",
    ],
    "EEEE MMMM d, y K a": [
        "Thursday March 4, 2021 11 PM",
        "Thursday March 4, 2021 12 PM",
        "Tuesday May 4, 21 0 AM",
        "Tuesday May 4, 21 -6 PM",
        "Tuesday May 4, 21 -6 AM",
    ],
    "yyyyMMddHHmmss": ["20210304050607", "2021030405060", "202103040506078", "20210231050607"],
    "yyyyMMddHHmmssSSS": ["20210304050607890"],
    "ddMMyyyy Hmm": ["04032021 506", "04032021 1506", "04032021 56"],
    "dMMyyyy HH": ["4032021 05"],
    "yyyy-MM-dd[ HH:mm]": ["2021-03-04", "2021-03-04 05:06"],
    "yyyy年M月d日 H時 'o''clock'": ["2021年3月4日 5時 o'clock"],
    "yyyy-MM-ddTHH": [],
    "yyyy-MM-ddd HH": [],
    "yyyy 'x": [],
}
LENIENT_PATTERNS = {
    "yyyy-MM-dd": [
        *[
            "2021-03-04",
            "2021-13-01",
            "2021-02-31",
            "2021-3-4",
            "21-03-04",
            "0000-00-00",
            "2021-03-04 05:06",
            "2021-03-04x",
        ],
        *[
            " 2021- 03-\t04",
            "2021/03/04",
            "2021-03",
            "2021--3--4",
            "1582-10-10",
            "0001-01-01",
            "9999-12-32",
            "04-03-2021",
        ],
        *["٢٠٢١-٠٣-٠٤", "+2021-03-04", "2021 -03-04", "2021-03-04.5", "2,021-03-04"],
    ],
    "MM/dd/yy": ["03/04/21", "03/04/99", "03/04/2021", "03/04/5", "03/04/005", "03/04/-1", "13/32/30", "03/04/60"],
    "yyyyMMdd": ["20210304", "2021034", "202103", "20210", "202103045", "2021-03-04", "20211304", "2021-1-1"],
    "dd-MMM-yyyy": [
        "04-Mar-2021",
        "04-MARCH-2021",
        "4-mar-21",
        "04-Marc-2021",
        "04-03-2021",
        "31-Sept-2021",
        "04- Mar-2021",
    ],
    "yyyy-MM-dd HH:mm:ss.SSS": [
        "2021-03-04 05:06:07.890",
        "2021-03-04 25:61:61.5",
        "2021-03-04 05:06:07.123456",
        "2021-03-04 05:06:07",
    ],
    "M/d/yyyy h:mm a": [
        "3/4/2021 12:06 AM",
        "3/4/2021 12:06 pm",
        "3/4/2021 13:06 PM",
        "3/4/2021 0:06 AM",
        "3/4/2021 5:06",
    ],
    "yyyy-MM-dd hh:mm": ["2021-03-04 12:06", "2021-03-04 17:06"],
    "yyyy-MM-dd HH:mm a": ["2021-03-04 05:06 PM"],
    "yyyy-mm-dd": ["2021-03-04"],
    "YYYY-MM-dd": ["2021-03-04", "2023-12-31", "2022-01-01"],
    "yyyy-MM-DD": ["2021-03-04", "2021-03-400"],
    "yyyy-MM-dd'T'HH:mm:ssXXX": [
        f"2021-03-04T05:06:07{zone}" for zone in ["Z", "+05:30", "-08:00", "+0530", "+24:00", ""]
    ],
    "yyyy-MM-dd'T'HH:mm:ss'Z'": ["2021-03-04T05:06:07Z", "2021-03-04T05:06:07"],
    "EEE MMM dd HH:mm:ss z yyyy": [
        f"Mon Mar 04 05:06:07 {zone} 2021"
        for zone in ["UTC", "GMT", "PST", "PDT", "est", "CEST", "GMT+5:30", "-0800", "+05:30"]
    ],
    "yyyy-MM-dd HH:mmZ": [
        "2021-03-04 05:06+0100",
        "2021-03-04 5:6+0100",
        "2021-03-04 05:06Z",
        "2021-03-04 05:06 -0100",
    ],
    "HH:mm": ["05:06", "24:00"],
    "MMMM yyyy": ["March 2021", "Mar 2021"],
    "yyyy-MM-ddTHH": [],
}
DATETIMES = [
    *INVALID_VALUES,
    "2021-01-03 00:00:00.000",
    "2020-12-31 12:05:09.120",
    "0001-02-28 23:59:59.999",
    "2021-07-04 13:00:00.001",
]
DATETIMES += ["2021-03-14 02:30:00.000", "2021-11-07 01:30:00.000", "1890-01-01 00:00:00.000"]
PARSE_DIRECTIVE = "parse-as-datetime :body 'yyyy-MM-dd HH:mm:ss.SSS'\n"
OUTPUT_PATTERNS = ["yyyy-MM-dd'T'HH:mm:ss.SSS", "y yy yyy yyyyy u uu YYYY YY", "M MM MMM MMMM MMMMM L d dd D DDD", "DD"]
OUTPUT_PATTERNS += [
    "E EEEE EEEEE e ee eee c",
    "w ww W F Q QQ QQQ QQQQ G",
    "H h hh K k kk a m s S SS SSSSSSSSS n",
    "'%d''' é[ X]",
    "X",
    "b",
]
EPOCH_VALUES = [*INVALID_VALUES, "0", "-1", "1614834367", "1614834367890", "1.5", " 1", "99999999999999999999"]

CASES = [
    *(
        RecipeCase(f'parse-as-datetime :body "{pattern}"', [*INVALID_VALUES, *values])
        for pattern, values in STRICT_PATTERNS.items()
    ),
    *(
        RecipeCase(f'parse-as-simple-date :body "{pattern}"', [*INVALID_VALUES, *values])
        for pattern, values in LENIENT_PATTERNS.items()
    ),
    *(RecipeCase(f'{PARSE_DIRECTIVE}format-datetime :body "{pattern}"', DATETIMES) for pattern in OUTPUT_PATTERNS),
    RecipeCase(
        f"{PARSE_DIRECTIVE}datetime-to-timestamp :body\nformat-date body yyyy-MM-dd HH:mm X XX XXX x xxx Z ZZZZZ z VV",
        DATETIMES,
    ),
    *(
        RecipeCase(
            f"{PARSE_DIRECTIVE}datetime-to-timestamp :body '{zone}'\n"
            "copy body text\nformat-date text HH X xx XXX XXXXX VV\n"
            "copy body clock\ntimestamp-to-datetime :clock\ncopy clock utc\n"
            "datetime-to-timestamp :utc\ndiff-date body utc gap",
            DATETIMES,
        )
        for zone in ["America/New_York", "Asia/Kolkata", "+02:00", "GMT-3", "Z", "PST", "utc"]
    ),
    RecipeCase(f"{PARSE_DIRECTIVE}datetime-to-timestamp :body 'Europe/Paris'", DATETIMES, output={"body": "timestamp"}),
    *(
        RecipeCase(f"parse-timestamp :body {unit}", EPOCH_VALUES)
        for unit in ["", "'SECONDS'", "'microseconds'", "'days'"]
    ),
    *(
        RecipeCase(repeat_for_columns(template, [name]), TYPED_ROWS[:2], TYPED_COLUMNS)
        for template, names in {
            "parse-timestamp :@": ["i", "l", "ts"],
            "parse-as-simple-date @ yyyy": ["i", "day", "ts"],
            "parse-as-datetime :@ \"yyyy-MM-dd'T'HH:mm:ss.SSSX'['z']'\"": ["dt", "ts", "day"],
            "format-date @ dd/MM/yyyy HH": ["s", "day", "dt", "ts", "missing"],
            "format-datetime :@ 'yyyy'": ["s", "ts"],
            "datetime-to-timestamp :@": ["s", "ts"],
            "timestamp-to-datetime :@": ["s", "dt", "ts"],
            "diff-date ts @ gap": ["day", "missing"],
        }.items()
        for name in names
    ),
    RecipeCase(
        "current-datetime :now\ncurrent-datetime :body 'Asia/Tokyo'", [*INVALID_VALUES, "a"], is_nondeterministic=True
    ),
    RecipeCase(
        "parse-as-simple-date body yyyy\ndiff-date now body age", [*INVALID_VALUES, "2021"], is_nondeterministic=True
    ),
    RecipeCase("parse-as-simple-date body yyyy-ww", ["2021-05"], is_unsupported=True),
    RecipeCase("parse-as-simple-date body yyyy z", ["2021 IST"], is_unsupported=True),
]
