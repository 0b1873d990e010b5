"""Parsing and syntax checks of BigQuery SQL. Importing sqlglot is slow, so compiling a spec never imports this
module.
"""

import logging
import re
from itertools import groupby, pairwise

from sqlglot import exp
from sqlglot.dialects.dialect import Dialect
from sqlglot.errors import ParseError, SqlglotError
from sqlglot.tokenizer_core import Token, TokenType

from stack.errors import FusionError, format_unknown_name

# Callers raise an error for what sqlglot would only log.
logging.getLogger("sqlglot").setLevel(logging.ERROR)

# sqlglot parses a call that is named like a type twice, so each nesting level doubles the parse time.
MAX_TYPE_CALL_DEPTH = 10

_BIGQUERY = Dialect.get_or_raise("bigquery")
_PARSE_ERROR_PREFIX = "invalid BigQuery SQL"
# The first keywords of statements. sqlglot supports only some forms of the second group, so those are not checked.
_QUERY_KEYWORDS = ("SELECT", "WITH", "FROM", "(", "INSERT", "UPDATE", "DELETE", "MERGE", "TRUNCATE")
_OTHER_KEYWORDS = (
    *("ALTER", "ASSERT", "BEGIN", "BREAK", "CALL", "CASE", "COMMIT", "CONTINUE", "CREATE", "DECLARE", "DROP", "ELSE"),
    *("ELSEIF", "END", "EXCEPTION", "EXECUTE", "EXPORT", "FOR", "GRANT", "GRAPH", "IF", "ITERATE", "LEAVE", "LOAD"),
    *("LOOP", "RAISE", "REPEAT", "RETURN", "REVOKE", "ROLLBACK", "SET", "UNDROP", "UNTIL", "WHEN", "WHILE"),
)
# Valid query syntax that sqlglot cannot parse, and names that only other dialects reserve.
_UNSUPPORTED_SYNTAX_PATTERN = re.compile(
    r"\|>|[(,] MODEL \w|SELECT WITH |WITH \(|LIKE \w+ UNNEST|\w \( (?!SELECT|WITH|FROM)[^()]* WHERE "
    r"|(?<!THEN) INSERT\b|(BY|,) OFFSET\b| (ALTER|ANTI|ASOF|CONNECT_BY_ROOT|CONSTRAINT|DESCRIBE|DROP|GLOB|ILIKE|LOCK"
    r"|NOTNULL|PARTITIONED_BY|REGEXP|RETURNING|REVOKE|RLIKE|ROLLBACK|SEMI|STRAIGHT_JOIN|UNCACHE|XOR)\b"
)


def parse_sql(text: str) -> list[exp.Expr]:
    return _parse_tokens(_tokenize_sql(text), text)


def check_syntax(text: str) -> None:
    token_groups = groupby(_tokenize_sql(text), lambda token: token.token_type is TokenType.SEMICOLON)
    statements = [list(group) for is_separator, group in token_groups if not is_separator]
    if not statements:
        raise FusionError("the SQL contains no statement")
    for statement in statements:
        _parse_tokens(_extract_query(statement), text)


def _tokenize_sql(text: str) -> list[Token]:
    try:
        tokens = _BIGQUERY.tokenize(text)
    except (SqlglotError, RecursionError) as error:
        raise FusionError(f"{_PARSE_ERROR_PREFIX}: a quote is not closed") from error
    depths = [0]
    for previous_token, token in pairwise(tokens):
        if token.token_type is TokenType.L_PAREN:
            depths.append(depths[-1] + (previous_token.token_type in _BIGQUERY.parser_class.TYPE_TOKENS))
        elif token.token_type is TokenType.R_PAREN and len(depths) > 1:
            depths.pop()
        if depths[-1] > MAX_TYPE_CALL_DEPTH:
            raise FusionError(
                f"the SQL nests calls such as STRUCT, ARRAY and DATE over {MAX_TYPE_CALL_DEPTH} levels deep"
            )
    return tokens


def _parse_tokens(tokens: list[Token], text: str) -> list[exp.Expr]:
    try:
        statements = _BIGQUERY.parser().parse(tokens, text)
    except ParseError as error:
        details = error.errors[0] if error.errors else {}
        location = f" at '{details['highlight']}'" if details.get("highlight") else ""
        raise FusionError(f"{_PARSE_ERROR_PREFIX}{location}: {details.get('description', error)}") from error
    except (SqlglotError, RecursionError) as error:
        raise FusionError(f"{_PARSE_ERROR_PREFIX}: it exceeds the maximum nesting depth") from error
    return [statement for statement in statements if statement and not isinstance(statement, exp.Semicolon)]


def _extract_query(statement: list[Token]) -> list[Token]:
    """Return the tokens of the part of `statement` that sqlglot can check, if any."""
    token_types = [token.token_type for token in statement]
    if token_types[1:2] == [TokenType.COLON]:  # a label
        return []
    keyword = statement[0].text.strip().partition(" ")[0]
    if keyword.upper() not in _QUERY_KEYWORDS + _OTHER_KEYWORDS:
        raise FusionError(format_unknown_name("SQL statement", keyword[:80], _QUERY_KEYWORDS + _OTHER_KEYWORDS))
    if _UNSUPPORTED_SYNTAX_PATTERN.search(" ".join(map(_normalize_token, statement))):
        return []
    if (
        keyword.upper() == "CREATE"
        and {TokenType.TABLE, TokenType.VIEW} & set(token_types[:5])
        and TokenType.ALIAS in token_types
    ):
        start_index = token_types.index(TokenType.ALIAS) + 1
        return (
            statement[start_index:]
            if token_types[start_index : start_index + 1] in ([TokenType.SELECT], [TokenType.WITH])
            else []
        )
    return statement if keyword.upper() in _QUERY_KEYWORDS else []


def _normalize_token(token: Token) -> str:
    is_quoted = token.token_type is TokenType.IDENTIFIER or token.token_type.name.endswith("STRING")
    return "_" if is_quoted else token.text.upper()
