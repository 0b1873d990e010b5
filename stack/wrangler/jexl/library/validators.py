"""Commons Validator 1.6, for common values. A rare form, for which its result is unknown, aborts the run."""

import re

from stack.errors import UnsupportedLocallyError
from stack.sql.duckdb import quote_literal
from stack.wrangler.codegen.recipe_builder import RecipeBuilder
from stack.wrangler.codegen.values import join_and, join_or
from stack.wrangler.java import strings
from stack.wrangler.jexl.operands import Operand, bind_guarded

_BYTE = r"(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
IPV4 = rf"({_BYTE}\.){{3}}{_BYTE}"

_LABEL = r"[[:alnum:]]([[:alnum:]-]{0,61}[[:alnum:]])?"
_DOMAIN = rf"(?:{_LABEL}\.)+[[:alpha:]]([[:alnum:]-]{{0,61}}[[:alnum:]])?\.?"
# All country-code TLDs, and the most common of the 1,200 generic ones.
_VALID_TLDS = (
    "a[cdefgilmoqrstuwxz]|b[abdefghijmnorstvwyz]|c[acdfghiklmnoruvwxyz]|d[ejkmoz]|e[cegrstu]|f[ijkmor]"
    "|g[abdefghilmnpqrstuwy]|h[kmnrtu]|i[delmnoqrst]|j[emop]|k[eghimnprwyz]|l[abcikrstuvy]"
    "|m[acdeghklmnopqrstuvwxyz]|n[acefgilopruz]|om|p[aefghklmnrstwy]|qa|r[eosuw]|s[abcdeghijklmnortuvxyz]"
    "|t[cdfghjklmnortvwz]|u[agksyz]|v[aceginu]|w[fs]|y[et]|z[amw]"
    "|com|org|net|edu|gov|mil|int|info|biz|name|pro|app|dev|xyz|online|site|tech|shop|store|cloud|blog|email"
)
_INVALID_TLDS = "..?|example|test|invalid|local|localhost|localdomain|con|comm|lan|internal|corp|home"
_WORD = r"((\\.|[^\x00- \x7f()<>@,;:\\\x22.\[\]])+|\x22(\\\x22|[^\x22])*\x22)"
_LINE_BREAK = r"[\n\r\x{85}\x{2028}\x{2029}]"
_UNSUPPORTED_EMAIL_REASON = "an e-mail address holds a line break or a network address"
_SPACES = r"[\t-\r ]*"
_FIELDS = {"y": "year", "M": "month", "d": "day", "H": "hour", "m": "minute", "s": "second"}


def is_ip_address(builder: RecipeBuilder, text: Operand) -> str:
    builder.abort_if(f"regexp_matches({text}, ':.*:')", "dq:isIP is given what may be an IPv6 address")
    return f"regexp_full_match({text}, '{IPV4}')"


def is_domain(builder: RecipeBuilder, sql: str) -> str:
    name = bind_guarded(builder, sql)
    builder.abort_if(f"NOT {strings.is_ascii(name)} AND regexp_matches({name}, '[.。．｡]')", "a domain is not in ASCII")
    is_well_formed = f"length({name}) <= 253 AND regexp_full_match({name}, '{_DOMAIN}')"
    tld = bind_guarded(builder, f"CASE WHEN {is_well_formed} THEN lower(split_part(rtrim({name}, '.'), '.', -1)) END")
    is_known = f"regexp_full_match({tld}, '{_VALID_TLDS}|{_INVALID_TLDS}')"
    builder.abort_if(f"NOT {is_known}", "a domain has a rare top-level domain, which Wrangler may or may not know")
    return f"(regexp_full_match({tld}, '{_VALID_TLDS}') IS TRUE)"


def is_email(builder: RecipeBuilder, text: Operand) -> str:
    builder.abort_if(
        rf"regexp_matches({text}, '(?s)@\[|{_LINE_BREAK}.*@|@.*[\x{{85}}\x{{2028}}\x{{2029}}]')",
        _UNSUPPORTED_EMAIL_REASON,
    )
    parts = bind_guarded(builder, f"regexp_extract({text}, '^(.+)@(.+?){_SPACES}$', ['user', 'domain'])")
    words = rf"regexp_full_match({parts}.user, '{_SPACES}{_WORD}(\.{_WORD})*')"
    user = f"{strings.get_length(f'{parts}.user')} <= 64 AND {words}"
    return is_domain(builder, f"CASE WHEN {user} AND NOT ends_with({text}, '.') THEN {parts}.domain END")


def is_url(builder: RecipeBuilder, text: Operand) -> str:
    path, query = r"(?:/[-\w:@&=+,!~*%$;()][-\w:@&=+,.!~*%$;()]*)*/?", r"(?:\?[!-~]*)?(?:#[ -~]*)?"
    host = bind_guarded(
        builder, rf"regexp_extract({text}, '^(?i:https?|ftp)://([[:alnum:].-]+)(?::\d{{1,4}})?{path}{query}$', 1)"
    )
    has_space_in_path = f"regexp_matches({text}, '^[^/]*//[^/?#]*/[^?#]* ')"
    is_candidate = f"regexp_matches({text}, '^(?i:https?|ftp)://[^/]') AND NOT {has_space_in_path}"
    builder.abort_if(f"{host} = '' AND {is_candidate}", "dq:isUrl is given an address of a rare form")
    return join_or([f"regexp_full_match({host}, '{IPV4}') IS TRUE", is_domain(builder, host)])


def is_date(builder: RecipeBuilder, text: Operand, pattern: str) -> str:
    """Return SQL for whether a strict SimpleDateFormat with the numeric `pattern` parses `text`.

    A field may have any number of digits.
    """
    pieces = [match[0] for match in re.finditer(r"(?s)(.)\1*", pattern)]
    letters = [piece[0] for piece in pieces if piece[0] in _FIELDS]
    is_plain = len(pattern) <= 40 and re.fullmatch("[-/.: ,yMdHms]+", pattern) and "MMM" not in pattern
    if not is_plain or not 0 < len(letters) == len(set(letters)):
        raise UnsupportedLocallyError("dq:isDate with a pattern that is not made of y, M, d, H, m, s and punctuation")
    common_regex = lenient_regex = ""
    for piece, next_piece in zip(pieces, [*pieces[1:], " "], strict=True):
        if piece[0] in _FIELDS:
            common_regex += rf"(\d{{{len(piece)}}})" if next_piece[0] in _FIELDS else r"(\d{1,9})"
            lenient_regex += r"[ \t]*-?(\p{Nd}+(E-?\p{Nd}+)?|[∞\x{FFFD}])"
        else:
            common_regex, lenient_regex = common_regex + re.escape(piece), lenient_regex + re.escape(piece)
    value = bind_guarded(builder, strings.trim_string(text.sql))
    is_match = bind_guarded(builder, f"regexp_full_match({value}, {quote_literal(common_regex)})")
    builder.abort_if(
        f"NOT {is_match} AND regexp_full_match({value}, {quote_literal(lenient_regex)})",
        "dq:isDate is given numbers in an unusual format",
    )
    groups = bind_guarded(
        builder,
        f"regexp_extract({value}, {quote_literal(f'^{common_regex}$')}, {[_FIELDS[letter] for letter in letters]})",
    )
    year, month, day, hour, minute, second = (
        f"TRY_CAST({groups}.{name} AS INTEGER)" if letter in letters else str(default)
        for (letter, name), default in zip(_FIELDS.items(), (1970, 1, 1, 0, 0, 0), strict=True)
    )
    if "y" in letters and "yyy" not in pattern:
        year = f"({year} + CASE WHEN length({groups}.year) = 2 THEN 2000 ELSE 0 END)"
    builder.abort_if(f"{year} = 1582 OR {year} > 99999999", "dq:isDate is given the year 1582, or one above 99999999")
    # Before 1582, every fourth year is a leap year.
    equivalent_year = f"2000 + {year} % CASE WHEN {year} < 1582 THEN 4 ELSE 400 END"
    is_real_date = f"try(make_date({equivalent_year}, {month}, {day})) IS NOT NULL"
    return (
        join_and([is_match, f"{year} > 0", is_real_date, f"{hour} < 24", f"{minute} < 60", f"{second} < 60"])
        + " IS TRUE"
    )
