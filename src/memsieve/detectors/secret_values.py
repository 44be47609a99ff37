"""Whether the value beside a label such as "password" is a secret, or only says something about one."""

from itertools import pairwise

from memsieve.detectors.patterns import Pattern

_PLACEHOLDER = Pattern(
    r"(?s)<.*>.*|<[a-zA-Z_-]+|\[.*\].*|\{.*|\$[{(].*|\$[A-Z_][A-Z0-9_]*|\$[a-z_:]+|%[\w()]*[%s]|#\{.*|"
    r".*(?:\*{3}|•{3}|\.{3}).*|(?:.*[^a-zA-Z0-9]|AKIA|AIza)?[xX]{4,}(?:[^a-zA-Z0-9].*)?|"
    r"[^\pL\pN]*|"
    r"(?i:(?:.*[_ -])?(?:your|insert|replace|enter)[_ -][a-z_ -]*|your[a-z]*|[a-z_ -]*[_ -]here|"
    r"(?:.*[_ -])?(?:redacted|placeholder|masked)|"
    r"(?:my|the|some)[_-](?:api[_-]?)?(?:key|token|secret)|[a-z]+_password)"
)
_REFERENCE = Pattern(
    r"[A-Z][A-Z0-9]*(?:_[A-Z][A-Z0-9]*)*_[A-Z]+(?:_V?\d)?|"  # an environment variable
    r"(?i:\w+://.*|(?:vault|env|arn|ssm|file|ref|secrets?|keychain|sha\d*)[:/].*|(?:~|"
    r"\.\.?)?/[\w.-]+/[\w./-]*|(?:os|process|env|self|settings|config|secrets|var|request|args)\.\S+|"
    r"[\w./-]+\.(?:txt|json|ya?ml|env|pem|key|py|js|ts|md|conf|cfg|ini|toml|kdbx|com|org|net|io|html))|"
    r"--[a-z].*|\]\(.*|\w+=(?:True|False|None)|[a-z][a-z_-]*(?:/[a-z_-]+)+|"
    r"[A-Za-z_][\w.]*[(\[].*|[\w.+-]+@[\w-]+(?:\.[a-z]{2,})+"
)
# Things with digits in them that are said of passwords: dates, sizes, algorithms, products, tickets.
_FIGURE = Pattern(
    r"\d{4}-\d\d(?:-\d\d(?:T.*)?)?|\d\d?[./]\d\d?[./]\d{2,4}|\d\d?-\d\d?-\d{4}|"
    r"\d\d?:\d\d.*|v?\d+(?:\.\d+)+|#\d+|"
    r"(?:INC|JIRA|SEC|OPS|IT|CVE|RFC|ISO|NIST|REQ)-?[\d-]+|"
    r"(?i:[\d+-]+(?:st|nd|rd|th|am|pm|[smhdx]|ms|"
    r"(?:char|digit|bit|byte|day|month|hour|min|word|year|stell)[a-z]*)|"
    r"(?:1password|argon2|sha-?[1235]|md5|pbkdf2|aes-?[12]|base(?:32|64)|utf-?8|oauth2|auth0|fido2|wpa[23]|"
    r"rsa-?\d|ed25519|[hre]s256|x\.?509|pkcs|2fa|(?:office|microsoft|[om])365)\d{0,3}(?:i?d|i|-[a-z0-9-]+)?)"
)
_DESCRIPTION = Pattern(
    r"(?i)[a-z-]*(?:[^e]ed|ing|able|ible|ly|less|ful|ive|ous|ary|ory|ent|ant|tion|ic|al)|"
    r"(?:in|un)?(?:valid|correct|secure|safe|known|set|clear|changed|available|defined)|"
    r"weak(?:er)?|strong(?:er)?|long(?:er)?|short(?:er)?|wrong|right|blank|empty|none|null|true|false|reset|"
    r"lost|stolen|hidden|forgotten|broken|written|given|taken|chosen|gone|unique|same|simple|complex|easy|"
    r"hard|good|fine|okay|ready|stale|fresh|random|private|secret|plaintext|text|string|bytes|bool|boolean|"
    r"number|here|there|above|below|elsewhere|over|overdue|live|dead|open|kept|sent|shown|held|read|built|"
    r"made|done|password|passwd|pass|token|value|default|yes|never|always|also|still|only|this|that|what|"
    r"mine|yours|hers|theirs|enough|common|poor|obsolete|old|new|later|today|tomorrow|safer|better|best|"
    r"worse|unsure|prompt|bitwarden|lastpass|keepass|dashlane|keychain|vault|bcrypt|scrypt|case-.*|(?:one|"
    r"read|single|non)-[a-z]+"
)
_FUNCTION_WORDS = frozenset(
    b"the a an is are was in on of to and or for with by at it its as that from be has her his their my not "
    b"too very only when must should will can every after before if but so you your we this than".split()
)


def is_placeholder(value: bytes) -> bool:
    return _PLACEHOLDER.spans(value)


def _stands_for_something_else(value: bytes) -> bool:
    return is_placeholder(value) or _REFERENCE.spans(value) or _FIGURE.spans(value)


def _kind(char: bytes) -> bytes:
    if char.isalnum():
        return b"9" if char.isdigit() else b"A" if char.isupper() else b"a"
    return b"a" if not char.isascii() else b"-" if char in b"-_./' " else b"!"


_KIND_OF_BYTE = b"".join(_kind(bytes([code])) for code in range(256))


def _kinds(value: bytes) -> bytes:
    """The value with each digit as 9, capital as A, other letter as a, joiner as - and other sign as !."""
    return value.translate(_KIND_OF_BYTE)


def looks_random(value: bytes) -> bool:
    """Letters with a few digits, or letter case that changes more often than in a name."""
    kinds = _kinds(value)
    if kinds.count(b"9") >= 3 and (b"a" in kinds or b"A" in kinds):
        return True
    changes = sum(first != second and ord("-") not in (first, second) for first, second in pairwise(kinds))
    return changes * 5 >= len(value) * 2


def is_password(value: bytes) -> bool:
    """Has a form that words in a sentence don't, so it needs no more context than a label nearby."""
    kinds = _kinds(value)
    if len(value) < 5 or _stands_for_something_else(value):
        return False
    if b"9" in kinds:
        return True
    return b"!" in kinds.rstrip(b"!") or (
        kinds.count(b"-") >= 2 and b"_" not in value and not _is_prose(value)
    )


def is_stated_password(value: bytes) -> bool:
    """Stands where only a value or a description can: in quotes, or alone after "password is"."""
    if len(value) < 4 or _stands_for_something_else(value):
        return False
    return is_password(value) or not (_DESCRIPTION.spans(value) or _is_prose(value))


def _is_prose(value: bytes) -> bool:
    return not _FUNCTION_WORDS.isdisjoint(value.lower().replace(b"-", b" ").split())


def is_word_list(value: bytes, least: int) -> bool:
    """Words with no grammar between them, as in a passphrase."""
    words = [word for word in value.lower().replace(b",", b" ").split() if word.isalpha()][:least]
    if len(words) < least or (words[0].endswith(b"ed") and not words[0].endswith(b"eed")):
        return False
    # Wallets' word lists have a few function words, and a long list has room for them.
    is_prose = sum(word in _FUNCTION_WORDS for word in words) > least // 5
    return not is_prose and sum(map(_DESCRIPTION.spans, words)) * 2 < least + least // 5


def is_key(value: bytes) -> bool:
    if len(value) < 8 or b" " in value or _stands_for_something_else(value):
        return False
    return looks_random(value) or (len(value) >= 12 and b"9" in _kinds(value))


_IDENTIFIER = Pattern(r"(?i)[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|0x[0-9a-f]{40}|\d+")


def is_opaque_token(value: bytes) -> bool:
    """The higher bar for labels with other meanings, such as a bare "token"."""
    return len(value) >= 14 and looks_random(value) and is_key(value) and not _IDENTIFIER.spans(value)


_DIGITS = Pattern(r"\d(?:[ -]?\d){2,11}[#*]?")
_CODE = Pattern(r"(?i)[a-z0-9]{3,}(?:(?:[ -]|, ?)[a-z0-9]{3,})*")


def is_card_code(value: bytes) -> bool:
    return _DIGITS.spans(value) and not _FIGURE.spans(value)


def is_pin(value: bytes) -> bool:
    return len(value) >= 4 and is_card_code(value)


def is_code(value: bytes) -> bool:
    if len(value) < 6 or not _CODE.spans(value) or _stands_for_something_else(value):
        return False
    return b"9" in _kinds(value) or (value.isupper() and len(value) >= 14) or value.count(b"-") >= 3


def is_login(value: bytes) -> bool:
    """The password in "login is admin / ...", where a user name or an id could stand as well."""
    kinds = _kinds(value)
    has_symbol_or_word = b"!" in kinds or (b"9" in kinds and (b"aaaa" in kinds or b"Aa" in kinds))
    return len(value) >= 7 and has_symbol_or_word and is_password(value)
