"""Units, totals, balances and footnotes. In these tables `/` ends a line, and `!` marks a row that must be rejected."""

import random
from dataclasses import replace

import pytest

from fusion_runtime.contract.staged_schema import FileField, FileLayout
from tests.support.ingestion import collect_records, get_refusal_reason, ingest_bytes, read_records, write_xlsx

NON_DATA = {
    "label with a count": "item,weight,note/Nut,1,x/Bolt,2,y/!Total (2 items),3,",
    "Polish": "miasto,sztuk,kwota/Łódź,3,12.50/Gdańsk,9,40.25/!Razem,12,52.75",
    "Korean, one column of round numbers": "지점,금액/서울,100/부산,400/대구,200/!합계,700",
    "Russian, decimal commas": 'город,сумма/Омск,"1.200,50"/Тула,"300,25"/!Итого,"1.500,75"',
    "currency and parentheses": 'account,amount/Sales,"$1,200.50"/Refunds,($200.25)/!Net,"$1,000.25"',
    "no label": "day,visits,orders/2026-01-01,210,4/2026-01-02,333,9/!,543,13",
    "a date and a label": "day,shop,amount/2026-01-01,Kiel,120.50/2026-01-02,Ulm,33.25/!2026-01-31,Yhteensä,153.75",
    "an average beside the sum": "shop,orders,mean/Kiel,12,3.5/Ulm,31,4.5/Jena,7,1.5/!Yhteensä,50,3.8",
    "rounded values": "region,people/North,10400/South,7300/East,5100/!Kokku,22801",
    "negative sums": "item,amount/Rent,-900.50/Power,-80.25/!Ukupno,-980.75",
    "several, of which some are not the sum": (
        "term,campaign,currency,clicks,cost/pan,Home,USD,8,4.10/pot,Home,USD,3,2.25/lid,Garden,USD,6,1.00/"
        "!Total: Removed,--,USD,0,0.00/!Total: Terms,--,USD,17,7.35/!Total: Account,,USD,40,19.80"
    ),
    "twice": "branch,amount/Graz,20/Linz,50/Wels,10/!Celkem,80/!Celkem za rok,80",
    "an average under the total": "shop,orders,cost/Kiel,12,30.50/Ulm,31,44.25/!Toplam,43,74.75/!Ortalama,21.5,37.38",
    "a total of more rows than are shown": "page,views/home,500/shop,300/help,120/!Total,1410",
    "a total of one row": "shop,orders/Kiel,12/!Total,12",
    "subtotals": (
        "area,shop,amount/Nord,Kiel,100/Nord,Stade,250/!Nord Ergebnis,,350/Süd,Ulm,70/Süd,Hof,20/!Süd Ergebnis,,90/"
        "West,Trier,5/!West Ergebnis,,5/!Gesamtergebnis,,445"
    ),
    "subtotals with no empty cell": "店,金額/東京,300/大阪,450/!小計,750/福岡,120/札幌,200/!小計,320/!合計,1070",
    "subtotals after a group of one row": (
        "area,shop,amount/Nord,Kiel,100/!Delsumma,,100/Syd,Lund,70/Syd,Ystad,20/!Delsumma,,90/!Slutsumma,,190"
    ),
    "subtotals with no label": "area,shop,amount/N,Kiel,10/N,Ulm,35/!N,,45/S,Hof,70/S,Jena,20/!S,,90",
    "subtotals that are all copies of one row": (
        "area,shop,amount/N,Kiel,76.25/!N,Delsumma,76.25/S,Hof,19.10/!S,Delsumma,19.10/!Razem,,95.35"
    ),
    "nested subtotals": (
        "shop,units,amount/a,3,10.25/b,4,20.50/!小计,7,30.75/c,1,5.10/d,5,1.05/!小计,6,6.15/!地区,13,36.90/"
        "e,2,2.20/f,7,3.35/!小计,9,5.55/!地区,9,5.55/!总计,22,42.45"
    ),
    "on top": "video,views,hours/!Итого,1753,60.5/Intro,1200,40.25/Tour,500,15/FAQ,53,5.25",
    "on top, of more rows than are shown": "id,title,views/!Total,,9000/ab,Intro,1200/cd,Tour,500/ef,FAQ,53",
    "closing balance": "day,text,amount,ref/2026-01-02,Rent,-700,a/2026-01-03,Pay,900,b/!,Endsaldo,1234.56,",
    "closing balance with one empty cell": "day,text,amount/2026-01-02,Rent,-70/2026-01-03,Pay,90/!,Solde,1234.56",
    "opening and closing balance": (
        "day,text,amount,ref/!,Opening,1000,/2026-01-02,Rent,-700,a/2026-01-03,Pay,900,b/!,Closing,1200,"
    ),
    "closing balance with a date": (
        "day,text,debit,credit,balance/2026-01-02,Rent,700,,300/2026-01-03,Pay,,950,1250/!2026-01-31,Closing,,,1250"
    ),
    "footnotes": "country,year,rate/Peru,2025,3.1/Chad,2025,4.4/!* Provisional,,/!Source: Statistics office,,",
    "a footnote that is a sentence": "country,rate/Peru,3.1/Chad,4.4/!Rates may differ from earlier releases,",
    "a footnote after an empty row": "country,rate/Peru,3.1/Chad,4.4//!Confidential,",
    "a footnote under dates": "day,rate/2026-01-01,3.1/2026-01-02,4.4/!End,",
    "a footnote under one column": "name/Al/Bea/Cy//!Exported on: Monday",
    "a total, then a footnote": "shop,orders/Kiel,120/Ulm,311/!Skupaj,431//!Draft,",
    "an unknown label under two round numbers": "name,units/Kiel,20/Ulm,30/!Razem,50",
    "a currency after the number": "name,amount/Al,120 kr/Bea,35 kr/Cy,70 kr/!Totalt,225 kr",
    "a currency before the number": 'name,amount/Al,"R$ 1.120,50"/Bea,"-R$ 35,10"/!Soma,"R$ 1.085,40"',
    "a rarer currency symbol": "имя,сумма/Аня,120.50 ₽/Боря,30.25 ₽/!Итого,150.75 ₽",
    "mostly missing values": "name,units/Al,120/Bea,NA/Cy,NA/Di,NA/Ed,NA/Flo,35/!Razem,155",
    "exponents": "name,mass/Al,1.5E+3/Bea,2.25E+3/!Razem,3.75E+3",
    "a currency code": "name,amount/Al,CHF 1'120.50/Bea,CHF 35.10/!Total,CHF 1'155.60",
    "full-width digits": "店,金額/東京,１２０/大阪,３５/福岡,７０/!合計,２２５",
    "durations": "name,hours/Al,1:30/Bea,2:45/!Total,4:15",
    "a count": "name,city/Al,Rome/Bea,Oslo/!Total,2",
    "two labels": "area,shop,units/North,Kiel,120/South,Ulm,35/West,Hof,71/!All areas,All shops,226",
    "one for each currency": "name,currency,amount/a,EUR,120/b,USD,35/c,EUR,71/d,USD,8/!Total,EUR,191/!Total,USD,43",
    "on top, one round number": "店,金額/!全国,600/東京,310/大阪,200/福岡,90",
    "footnotes under a heading": "name,units/Al,120/Bea,35/!Notes,/!1 Provisional,/!p = preliminary,",
    "a footnote without spaces": "店,金額/東京,120/大阪,35/!数値は速報値である。,",
    "an address as a footnote": "name,units/Al,120/Bea,35/!www.statistics.example.org,",
    "an average": "name,units/Al,12/Bea,18/Cy,34/!Average,21.33",
    "means with no label": "day,low,high/2026-01-01,3,12/2026-01-02,4,9/!,3.5,10.5",
    "a tax between two totals": (
        "item,units,amount/Pen,2,3.00/Ink,1,12.00/Pad,4,9.25/!Subtotal,,24.25/!VAT,,4.85/!Total,,29.10"
    ),
    "a header in a second language": "name,city,amount/!Nom,Ville,Montant/Al,Rome,4/Bea,Oslo,9",
    "years under the header": "region,sales,cost/!,2024,2025/North,14.5,17.2/South,9.1,8.4",
    "quarters under the header": "region,sales,cost/!Area,Q1,Q2/North,14.5,17.2/South,9.1,8.4",
    "a scale and a unit": "region,people,output/!,1000,EUR m/North,145,172/South,91,84",
    "units": "time,temperature,wind/!UTC,°C,m s-1/2026-01-01,3.5,12/2026-01-02,4.5,9",
    "units in brackets": "item,weight,note/!(text),,(text)/Nut,1,x/Bolt,2,y",
    "one unit": "item,note,weight/!,,kg/Nut,x,3/Bolt,y,4",
    "the same unit twice": "item,net,gross/!Artikel,kg,kg/Nut,3,4/Bolt,5,9",
    "a symbol": "town,heat/!Name,°C/Ulm,3.5/Hof,4.5",
    "tags": "district,people/!#adm1,#affected/D1,10/D2,25",
    "a pattern with a label": "name,units/Al,100/Bea,200/!Razem,300",
    "a single digit with a label": "店,数/東京,1/大阪,4/福岡,2/!合計,7",
    "a pattern with no label": "name,units/Al,100/Bea,200/!,300",
    "a single digit under dates": "day,units/2026-01-01,1/2026-01-02,4/!All,5",
    "a row count": "name/Al/Bea/Cy/!(3 rows)",
    "a row count under one row": "name/Al/!(1 row)",
    "a row count in a sparse table": "name,city/Al,/Bea,Oslo/!2 rows selected.,",
    "an underline and a row count": "name/!----/Al/Bea/!(2 rows affected)",
    "a second header that repeats names": "name,city,mail/!Name,City,E-mail address/Al,Rome,x/Bea,Oslo,y",
    "type names": "name,city/!string,varchar(20)/Al,Rome/Bea,Oslo",
    "two rows of units": "time,volts,heat/!TS,Volts,Deg C/!,Min,Avg/1,3.5,12/2,4.5,9/3,4.0,8",
}
DATA = {
    "a firm named Total": "firm,sites,closed/Agip,14,1/Total,35,/Aral,30,2",
    "last": "firm,sites,closed/Agip,14,1/Aral,30,2/Total,35,",
    "last, with a sum by chance": "firm,sites,closed/Agip,14,1/Aral,30,2/Total,35,3",
    "first": "firm,sites,closed/Total,90,/Aral,30,2/Agip,14,1",
    "the department Somme": "name,code,prefecture/Ain,01,Bourg/Aube,10,Troyes/Somme,80,Amiens",
    "a category named Total": (
        "year,sex,people/2024,Male,10412/2024,Female,12007/2024,Total,22419/"
        "2025,Male,10500/2025,Female,12111/2025,Total,22611"
    ),
    "a counter": "name,rank,note/Al,1,x/Bea,2,y/Cy,3,",
    "multiples": "name,units,amount/Al,10,125.25/Bea,20,250.50/Cy,30,375.75",
    "doubling": "name,size/a,1/b,1/c,2/d,4/e,8/f,16/g,32",
    "Fibonacci numbers": "name,size/a,2/b,3/c,5/d,8/e,13",
    "small numbers": "name,units/Al,1/Bea,1/Cy,1/Di,3",
    "an open-ended class": "age,people/0,120/1,35/2,71/85 and over,900",
    "a firm named Total in two countries": "firm,country,sites/Agip,IT,14/Aral,FR,30/Total,IT,9/Total,FR,35",
    "a mean by chance": "name,units/Al,10/Bea,30/Cy,20",
    "a label before numbers": "grade,teacher/K,Al/1,Bea/2,Cy/3,Di",
    "a house number with a letter": "name,house/Al,12a/Bea,14/Cy,9/Di,31",
    "unknown values in the first row": "name,height,weight/Al,unknown,n.a./Bea,170,60/Cy,180,75",
    "years above years": "name,born,died/,1901,1980/Bea,1920,1999/Cy,1931,2004",
    "exponents in the first row": "name,low,high/,1e-5,2E-5/Bea,0.5,0.7/Cy,0.1,0.3",
    "descending": "name,units/Al,60/Bea,30/Cy,20/Di,10",
    "zeros": "name,units,cost/Al,0,0/Bea,0,0/Cy,0,0",
    "one value among zeros": "name,cost/Al,0/Bea,123.45/Cy,0/Di,123.45",
    "equal values": "name,cost,note/Al,19.99,x/Bea,19.99,/Cy,19.99,",
    "alternating rows with equal values": "name,side,cost/Al,in,25/Al,out,25/Bea,in,40/Bea,out,40/Cy,in,7/Cy,out,7",
    "a running total": "name,new,so_far/Al,125,125/Bea,310,435/Cy,125,560",
    "a sum in the middle": "name,units/Al,10/Bea,20/Cy,30/Di,60/Ed,15/Flo,25",
    "a row with its own id": "id,name,units/1,Al,10/2,Bea,20/3,Cy,30/4,Di,60",
    "a row with all its texts": "name,city,units/Al,Rome,10/Bea,Oslo,20/Cy,Riga,30/Di,Bern,60",
    "entries that cancel": "account,amount/Cash,123.45/Sales,-123.45/Cash,50.25/Bank,50.25/Sales,-100.50",
    "a last row with no id": "id,name,units/1,Al,1/2,Bea,2/,Cy,3",
    "a last row with only an id": "id,name,units/1,Al,1/2,Bea,2/3,,",
    "a last row with only a name": "name,city,units/Al,Rome,1/Bea,Oslo,2/Mary Ann,,",
    "missing measurements": "ozone,sun,wind,heat/41,190,7.4,67/36,118,8,72/,,14.3,56",
    "a sum and an empty cell in the middle": "name,city,units/Al,Rome,10/Bea,Oslo,40/Cy,Riga,50/Di,,100/Ed,Bern,20",
    "nulls last": "day,name,note,units/2026-01-01,Al,x,5/2026-01-02,Bea,y,7/,Cy,,4/,Di,,6/,Ed,,5/,Flo,,3/,Gus,,4",
    "an empty row after every row": "name,city,units/Al,Rome,5//Bea,Oslo,7//Cy,,4/",
    "missing values in the first row": "name,height,weight/Al,NA,NA/Bea,170,60/Cy,180,75",
    "a wrong cell in the first row": "id,name,units/one,Al,5/2,Bea,7/3,Cy,4",
    "row counts as data": "size/3 rows/5 rows/2 rows",
    "a name that means total": "name,units/Al,10/Bea,20/Soma,25",
    "a data dictionary": "name,type/name,string/city,text",
    "type names as data": "source,target/string,text/text,string/char,text",
    "hashtags": "tag,uses/#rain,5/#sun,7/#fog,4",
}


def build_layout(table, **keys):
    return FileLayout(tuple(map(FileField, table.partition("/")[0].split(","))), **keys)


def write_csv(table):
    return table.replace("!", "").replace("/", "\n") + "\n"


def list_rejected_rows(rows):
    return [row for row in rows if isinstance(row, str)]


def list_marked_rows(table):
    return [line[1:] for line in table.split("/") if line.startswith("!")]


@pytest.mark.parametrize("table", [*NON_DATA.values(), *DATA.values()], ids=[*NON_DATA, *DATA])
def test_only_non_data_rows_are_rejected(table):
    rows = read_records(write_csv(table), build_layout(table))

    assert list_rejected_rows(rows) == list_marked_rows(table)
    assert len(rows) == len(list(filter(None, table.split("/")))) - 1


@pytest.mark.parametrize("name", ["Polish", "subtotals", "a footnote after an empty row", "units"])
def test_workbook_has_same_non_data_rows(name):
    table = NON_DATA[name]
    workbook = write_xlsx(A=[[cell or None for cell in line.split(",")] for line in write_csv(table).splitlines()])

    assert list_rejected_rows(read_records(workbook, build_layout(table))) == list_marked_rows(table)


def test_undeclared_columns_are_used_in_detection():
    assert read_records(write_csv(NON_DATA["Polish"]), FileLayout((FileField("miasto"),)))[-1] == "Razem,12,52.75"
    assert read_records(write_csv(NON_DATA["one unit"]), FileLayout((FileField("item"),)))[0] == ",,kg"


def test_second_header_of_declared_aliases_is_rejected():
    layout = FileLayout((FileField("name", ("Nom",)), FileField("city", ("Ville",))))

    assert read_records("name,city\nNom,Ville\nAl,Rome\n", layout) == ["Nom,Ville", ("Al", "Rome")]


def test_null_values_in_first_row_are_not_units():
    layout = FileLayout(tuple(FileField(name, null_values=("absent", "void")) for name in "abc"))

    assert read_records("a,b,c\nAl,void,absent\nBea,1,2\nCy,5,9\n", layout)[0] == ("Al", None, None)


def test_warning_reports_reason_per_record():
    ingested = ingest_bytes(
        write_csv("a,b,c/,kg,m/Al,12,7/short/Bea,31,9/Razem,43,16/* Draft,,"), build_layout("a,b,c")
    )
    collect_records(ingested)

    assert [sentence.partition(" (")[0] for sentence in ingested.note.split(". ")] == [
        "Rejected record 1 of a.csv: units or a second header",
        "Rejected record 5 of a.csv: totals of other rows",
        "Rejected record 6 of a.csv: a note or a balance, unlike the other rows",
    ]


@pytest.mark.parametrize("decimal_mark", [".", ","])
@pytest.mark.parametrize("trailing_rows", ["", ";;;\n" * 50_000], ids=["", "many empty rows"])
def test_total_is_rejected_across_blocks(decimal_mark, trailing_rows, monkeypatch):
    monkeypatch.setattr("fusion_runtime.ingest.input_stream.CHUNK_BYTES", 30_000)
    monkeypatch.setattr("fusion_runtime.ingest.formats.delimited.reader._HEAD_BYTES", 30_000)
    cents = random.Random(1).choices(range(-9000, 10_000), k=10_000)
    lines = [f"shop {index};{index};{value / 100:.2f};NaN" for index, value in enumerate(cents)]
    lines += ["Razem;0;%.2f;NaN" % (sum(cents) / 100)]
    text = "\n".join(["shop;id;amount;rate", *lines, trailing_rows]).replace(".", decimal_mark)

    rows = read_records(text, build_layout("shop,amount"))

    assert list_rejected_rows(rows) == [lines[-1].replace(".", decimal_mark)] == rows[10_000:]


@pytest.mark.usefixtures("any_block_size")
@pytest.mark.parametrize("label", ["Mezisoučet", "g{}"])
def test_subtotals_are_rejected_throughout_long_report(label):
    generator, lines = random.Random(2), []
    for group in range(60):
        values = generator.choices(range(100, 9999), k=generator.randint(2, 6))
        lines += [*(f"g{group},item,{value}" for value in values), f"!{label.format(group)},,{sum(values)}"]
    table = "/".join(["group,item,amount", *lines])

    assert list_rejected_rows(read_records(write_csv(table), build_layout(table))) == list_marked_rows(table)


@pytest.mark.usefixtures("any_block_size")
@pytest.mark.parametrize(("count", "expected_count"), [(0, 23), (1, 22), (3, 20), (12, 11)])
def test_skip_footer_drops_records_and_disables_total_detection(count, expected_count):
    text = "name,amount\n" + "Al,5\n" * 20 + "Total,100\n\nshort\n* Note,\n,\n"
    expected = [*[("Al", "5")] * 20, ("Total", "100"), "short", ("* Note", None)]

    assert read_records(text, build_layout("name,amount", skip_footer=count)) == expected[:expected_count]


def test_skip_footer_may_exceed_record_count():
    assert read_records("name\nAl\n", build_layout("name", skip_footer=5)) == []


@pytest.mark.parametrize("rows_above", [0, 2, 300])
@pytest.mark.parametrize("is_workbook", [False, True])
def test_header_row_skips_rows_and_disables_unit_detection(rows_above, is_workbook):
    lines = [*(["name,amount", "", "Zed,9"] * 100)[:rows_above], "name,amount", "(text),(kg)", "Al,5", "Bea,7"]
    data = write_xlsx(A=[line.split(",") if line else [] for line in lines]) if is_workbook else "\n".join(lines)

    rows = read_records(data, build_layout("name,amount", header_row=rows_above + 1))

    assert rows == [("(text)", "(kg)"), ("Al", "5"), ("Bea", "7")]


@pytest.mark.parametrize("header_row", [2, 9])
def test_wrong_header_row_is_refused(header_row):
    layout = replace(build_layout("name,amount"), header_row=header_row)

    assert f"row {header_row}, the source's `header_row`, names no column" in get_refusal_reason(
        "name,amount\nAl,5\n", layout
    )
