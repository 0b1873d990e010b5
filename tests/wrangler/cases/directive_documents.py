from tests.support.wrangler.golden import RecipeCase
from tests.support.wrangler.samples import PAIR_COLUMNS, PAIRS, STRINGS, TYPED_COLUMNS, TYPED_ROWS

OBJECTS = [
    None,
    "",
    " ",
    "{}",
    '{"a":1,"b":"é","c":true,"d":null}',
    '{"b":1.50,"a":"x"}',
    '{"a":{"b":{"c":1},"e":{}},"a_b":2}',
]
OBJECTS += ['{"a":[1.50,{"x":"\\u00e9\\n\\u001f<\\/"},null]}', '{"a":1e2,"b":-0,"c":9223372036854775808,"d":-0.0}']
OBJECTS += [
    '{"a b":1,"":2,"x.y/\'\\"":3}',
    ' { "a" : [ 1 , 2 ] } ',
    '{"a":0.1,"b":12345678.9,"c":[0.00001,12345678.9,100.0]}',
]
MALFORMED = [
    '{"a":1,"a":2}',
    "{a:b}",
    "{'a':'b';c=>1}",
    '{"a":1,}',
    '{"a":[1,,2,]}',
    '{"a":NaN}',
    '{"a":01}',
    '{"a":TRUE} // c',
    '{"a":1} x',
    "{",
]
MALFORMED += [
    '{"a":"\\q\t"}',
    '{"a":"\\u12"}',
    "word",
    "two words",
    "1",
    '"a"',
    "null",
    "{1:2}",
    '{"a"}',
    "[,]",
    '{"a":1.}',
    "é",
]
ARRAYS = [None, "", "[]", '[1,"é",2.5,true,null]', '[{"a":1},{"a":2,"b":[3]}]', "[[1,2],[]]", '{"a":1}']
ORDERS = [
    None,
    "",
    '{"id":1,"items":[{"n":"é","p":1.50},{"n":"b"}],"tags":["x","y","z"]}',
    '{"id":2,"items":[],"tags":[]}',
]
ORDERS += ['{"id":3,"items":null,"tags":"x"}', '{"id":4}', '{"items":[{"p":2}],"tags":[null]}']
XML = [
    None,
    "",
    "é",
    "<a>1</a>",
    "<a/>",
    "<a></a>",
    '<?xml version="1.0"?><!-- c --><a x="1" y=\'é\'><b>t</b><c><d>true</d></c></a>',
]
XML += [
    "<a><b>1</b><b>2.50</b><b>x</b></a>",
    '<a x="1">t</a>',
    "<a>t<b/>u</a>",
    "<a><![CDATA[<1>]]></a>",
    "<a>&lt;&#233;&foo;</a>",
]
XML += [
    "<a><b></a>",
    "<a>",
    "</a>",
    "<a>x & y</a>",
    "<a>007</a><b>1.0</b><c>-1e9</c><d>null</d><e>1d</e>",
    "<n:a n:b=c> x </n:a>",
]
XML += [
    '<r><i id="1"><name>a</name><zip>1</zip></i><i id="2"><name>b</name></i></r>',
    "<!DOCTYPE a><a>1</a>",
    "<a>12345678.0</a>",
]
CELLS = [*PAIRS, ("a,b", 'q"q'), ("#a", "#b"), ("-1", "-1"), ("a\nb", "a\\b"), ("<&='>", "\u2028\x1f"), ("~", "a ")]

CASES = [
    *(RecipeCase(f"parse-as-json body {depth}", OBJECTS) for depth in ["", "1", "2", "0"]),
    RecipeCase("parse-as-json :body", MALFORMED),
    RecipeCase("parse-as-json body", ARRAYS),
    RecipeCase("parse-as-json body 1\nparse-as-json body 1", ARRAYS),
    RecipeCase(
        "parse-as-json body 1\nflatten body_items\nparse-as-json body_items 1\ncolumns-replace s/^body_//", ORDERS
    ),
    RecipeCase("parse-as-json body\nflatten body_items,body_tags", ORDERS),
    RecipeCase(
        "parse-as-json body\nset-type body_a string\nfill-null-or-empty body_d -\nwrite-as-csv line", OBJECTS[:5]
    ),
    RecipeCase("parse-as-json i", TYPED_ROWS, TYPED_COLUMNS),
    RecipeCase("flatten-record :body,:missing", STRINGS),
    RecipeCase(
        "flatten a\nflatten-record :a\nkeep a_x,a_y",
        [([{"x": "é", "y": 1}, {"x": None, "y": 2}],), ([],), (None,)],
        {"a": "array<{x:string y:long}>"},
    ),
    RecipeCase("flatten body,missing", STRINGS),
    RecipeCase("flatten a", [(["é", ""],), ([],), (None,)], {"a": "array<string>"}),
    RecipeCase("json-path body x $.id", ORDERS),
    *(
        RecipeCase(f"parse-as-json body 0\njson-path body x {path}", ORDERS)
        for path in ["$.id", "$.items[0].p", "$['tags']", "items[5]", "$.id.x", "$[0]"]
    ),
    *(
        RecipeCase(f"parse-as-json body 0\njson-path body body {path}", ORDERS[:4])
        for path in ["$.items[*].n", "$.tags[*]"]
    ),
    *(
        RecipeCase(
            f"parse-as-json body 0\njson-path body x {path}",
            [f'{{"a":{n},"b":[{n}]}}' for n in [1, 1.0, 3 * 10**9, -3 * 10**9]],
        )
        for path in ["$.a", "$.b[0]"]
    ),
    RecipeCase("parse-as-json body", ['{"a":[{"b":1,"b":2}]}'], is_unsupported=True),
    RecipeCase("json-path body x $..a", ORDERS, is_unsupported=True),
    *(RecipeCase(f"parse-xml-to-json body {options}", XML) for options in ["", "1", "9 true"]),
    RecipeCase("write-as-csv c", CELLS, PAIR_COLUMNS),
    RecipeCase("write-as-csv c", TYPED_ROWS, TYPED_COLUMNS),
    RecipeCase("write-as-json-map c", CELLS, PAIR_COLUMNS),
    RecipeCase("write-as-json-map s", TYPED_ROWS, TYPED_COLUMNS),
    RecipeCase(
        "parse-as-csv body ,\nwrite-as-json-map c\nkeep c",
        ["a,b", "1,2,3,4,5,6,7,8,9,10,11", "1,2,3,4,5,6,7,8,9,10,11,12"],
    ),
    RecipeCase("hash a MD5\nwrite-as-json-map c", CELLS, PAIR_COLUMNS, is_unsupported=True),
    RecipeCase("write-as-json-object c a,b,missing", CELLS, PAIR_COLUMNS),
    RecipeCase("write-as-json-object c a", CELLS, PAIR_COLUMNS),
    RecipeCase(f"write-as-json-object c {','.join(TYPED_COLUMNS)}", TYPED_ROWS, TYPED_COLUMNS),
]
