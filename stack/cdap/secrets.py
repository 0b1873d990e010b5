"""Detects plaintext secrets in plugin properties, by property name and by value pattern."""

import re
from collections.abc import Callable

_SECRET_WORDS = (
    r"password|passwd|pwd|passphrase|secret|token|credentials?|authorization|serviceaccountjson"
    r"|(?:api|access|account|private|secret|shared|auth|encryption|subscription|license|consumer|storage|master"
    r"|signing|ssh|sas|app|client|developer)[ ._-]?key|accessid|private_key_id"
)
_SECRET_NAME_PATTERN = re.compile(
    rf"(?i)({_SECRET_WORDS}|(?<![a-z])pass|(?-i:Pass))[ ._-]?(value|json|id|string|text|content|base64|\d+)?$"
    r"|fs\.azure\.(account\.key|sas)\."
)
_MACRO_PATTERN = re.compile(r"\$\{(?:[^{}]|\{[^{}]*\})+\}")
# In each pattern, group 1 is the secret.
_EMBEDDED_SECRET_PATTERNS = (
    re.compile(r"(-----BEGIN [A-Z ]*PRIVATE KEY-----[^-]*-----END [A-Z ]*PRIVATE KEY-----)"),
    re.compile(r"://[^\s/:@;?]*:(?!\d+[;?])([^\s/]+)@"),
    re.compile(r"jdbc:oracle:\w+:\w+/(\S{1,200})@"),
    re.compile(r"s3[an]?://\w+:([\w+/]+)@"),
    re.compile(r"fs\.azure\.(?:account\.key|sas)\.[\w.-]{1,200}\"?\s?[:=]\s?\"?([^\s\"]+)"),
    re.compile(r"(?im)^cookie: ?(.+)"),
    re.compile(rf"(?i)<(?:\w+:)?(?:{_SECRET_WORDS})>([^<]+)<"),
    # Keys with a well-known prefix: Google, AWS, GitHub, Slack, Stripe and JSON web tokens.
    re.compile(r"\b(AIza[\w-]{35}|ya29\.[\w.-]{20,}|AKIA[A-Z0-9]{16}|gh[pousr]_\w{30,}|xox[a-z]-[\w-]{10,})"),
    re.compile(r"\b([sr]k_live_\w{16,}|eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]+)"),
    re.compile(r"hooks\.slack\.com/services/([\w/]+)"),
    re.compile(r"(?i)\b(?:identified by|(?:with|encrypted) password) '([^'\n]+)'"),
    re.compile(r"(?:\s-u|--user) ['\"]?[^\s:]+:([^\s'\"]+)"),
    re.compile(rf"(?i)--(?:{_SECRET_WORDS}) ['\"]?([^\s'\"-][^\s'\"]*)"),
    re.compile(r"(?i)\b(?:bearer|authorization\"?\s?[:=]\s?\"?basic) ([\w.~+/=-]{8,})"),
    re.compile(rf"(?i)(?:{_SECRET_WORDS})\\?[\"']?\s?[:=]\s?\\?[\"'](?!bearer |basic )([^\"'\n]+?)\\?[\"']"),
)
# These match unquoted values, so they are not applied to code. A password between semicolons may contain any other
# character.
_ASSIGNMENT_PATTERNS = (
    re.compile(r"(?i)(?:^|;\s?)(?:password|pwd)=(\{[^{}]*\}|[^;\n]+)"),
    re.compile(
        rf"(?i)(?:{_SECRET_WORDS}|[?&]sig|[?&]key|[?&]code(?==[\w%/=-]{{30}}))(?:=|: ?)(?!bearer |basic )([^\s;&,\"']+)"
    ),
)
# These properties contain column names or code, where `token:Count(id)` or `password=x` is not a secret.
_COLUMN_PROPERTY_PATTERN = re.compile(
    r"(?i)schema|aggregates|selectedFields|joinKeys|rename|convert|filterOperation|.*(fields?|columns?|mappings?)"
)
_CODE_PROPERTY_PATTERN = re.compile(r"(?i)directives|script|.*sql|.*query|.*code|filter")


def is_secret(name: str, value: str) -> bool:
    return "PRIVATE KEY-----" in value or replace_secrets(name, value, lambda: "${secret}") != value


def replace_secrets(name: str, value: str, create_reference: Callable[[], str]) -> str:
    """Return `value` with each secret replaced by a macro from `create_reference`."""

    def replace_match(match: re.Match[str]) -> str:
        if "${" in match[1]:
            return match[0]
        return (
            match.string[match.start() : match.start(1)] + create_reference() + match.string[match.end(1) : match.end()]
        )

    if _MACRO_PATTERN.sub("", value).strip().lower() in ("", "true", "false", "auto-detect", "bearer", "basic"):
        return value
    if _SECRET_NAME_PATTERN.search(name):
        return create_reference()
    if _COLUMN_PROPERTY_PATTERN.fullmatch(name):
        return value
    for pattern in (
        _EMBEDDED_SECRET_PATTERNS
        if _CODE_PROPERTY_PATTERN.fullmatch(name)
        else _EMBEDDED_SECRET_PATTERNS + _ASSIGNMENT_PATTERNS
    ):
        value = pattern.sub(replace_match, value)
    return value
