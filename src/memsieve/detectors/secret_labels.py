"""Secrets that are told by the label beside them, in prose, assignments and metadata keys."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from memsieve.detectors import secret_values as values
from memsieve.detectors.patterns import Pattern

Span = tuple[int, int]

# How far from its label a value is looked for, in bytes. It keeps the work for each label constant.
_REACH = 200


class Label(NamedTuple):
    names: Pattern
    is_value: Callable[[bytes], bool]
    # Whether a plain word can be the value, and how many words in a row can.
    takes_words: bool = False
    least_words: int = 0


def _names(words: str, unspaced: str = "") -> Pattern:
    """`words` stand alone or end an identifier; `unspaced` are found anywhere. A space is any joiner."""
    source = rf"(?:\b|_)(?:{words})\b" + (f"|{unspaced}" if unspaced else "")
    return Pattern("(?i)" + source.replace(" ", "[ _-]?"))


LABELS = (
    Label(
        _names(
            r"pwd?|psk|pword|(?:db|admin|user|smtp|root|wi fi) pass|wi fi (?:key|code)|wpa2? key|senha|parola|"
            r"mot de passe|mdp|contrase(?:ñ|n)a|clave de acceso|palavra passe|has(?:ł|l)o|heslo|salasana|"
            r"kata sandi|m(?:ậ|a)t kh(?:ẩ|a)u|security answer|secret answer|answer to (?:\w+ )?security question",
            r"pass(?:words?|wd|wort|ord|code)\b|kennwort|wachtwoord|lösenord|adgangskode|[şs]ifre(?:si|m)?\b|"
            r"парол[ьяюе]|κωδικός|密码|密碼|口令|パスワード|비밀번호|비번|암호|पासवर्ड|পাসওয়ার্ড|"
            r"كلمة (?:ال)?(?:مرور|سر)|رمز عبور|סיסמ[הת]|รหัสผ่าน",
        ),
        values.is_password,
        takes_words=True,
    ),
    Label(_names("pass phrase"), values.is_password, takes_words=True, least_words=4),
    Label(
        _names(
            r"(?:access|secret|private|signing|encryption|master|auth|license|licence|account|app|admin|"
            r"subscription|service|role|hmac|deploy|consumer) keys?|secret key base|"
            r"(?:access|auth|refresh|bearer|session|bot|api|oauth|admin|deploy|vault|security) tokens?|"
            r"(?:client|app|api|signing|webhook|shared|jwt|totp|2fa|mfa|consumer|session) secret|"
            r"(?:totp|2fa|mfa) (?:seed|key)|session cookie|cl(?:é|e) (?:d')?api|(?:clave|chave|chiave) (?:d[ea] )?(?:la )?api",
            r"api keys?\b|api schlüssel|api ключ|ключ api|токен|密钥|金鑰|令牌|apiキー|トークン|api 키|토큰|مفتاح api|"
            r"(?-i:[a-z](?:Secret|(?:Access|Auth|Refresh)Token|(?:Secret|Private|Access)Key)\b)",
        ),
        values.is_key,
    ),
    Label(_names(r"token|secret|credentials?|(?-i:PAT)|(?:\w+ai|stripe|aws|anthropic|sendgrid) key"), values.is_opaque_token),
    Label(
        _names(
            r"pin(?: code| number)?|nip|geheimzahl|code (?:secret|confidentiel)|clave|otp|one time (?:pass)?code|"
            r"(?:door|gate|alarm|garage|safe|lock|lockbox|unlock|entry|access|keypad|verification|2fa|mfa|"
            r"voicemail|disarm) (?:code|combination|combo)|(?:code|combination) (?:for|to) (?:the|my|her|his|their) "
            r"(?:\w+\s)?(?:door|gate|alarm|garage|safe|lock|lockbox|keypad)",
            r"пин код|пин|暗証番号|验证码|인증번호|पिन|الرقم السري|الرمز السري",
        ),
        values.is_pin,
    ),
    Label(_names(r"cv[vc]2?|security code"), values.is_card_code),
    Label(
        _names(
            r"(?:recovery|backup|scratch) (?:codes?|key)|codes? de (?:récupération|secours)|"
            r"c(?:ó|o)digos? de (?:recupera\pL+|respaldo)|wiederherstellungscode",
            r"恢复码|リカバリーコード|복구 코드|код восстановления",
        ),
        values.is_code,
    ),
    Label(
        _names(
            r"(?:seed|recovery|backup|secret|wallet) (?:phrase|words)|mnemonic(?: phrase)?|wallet seed|"
            r"frase (?:semilla|semente|de recupera\pL+)|phrase de récupération|wiederherstellungsphrase",
            r"助记词|シードフレーズ|сид фраза|시드 문구",
        ),
        lambda _value: False,
        least_words=8,
    ),
    Label(_names(r"log in|logs in|signs? in|credentials|creds|zugangsdaten|identifiants|credenciales|pass"),
          values.is_login),
)  # fmt: skip

_UNSPACED = r"\x{0900}-\x{0e7f}\x{3000}-\x{9fff}\x{ac00}-\x{d7af}\x{060c}"
_VALUE = (
    r"(?:\"(?P<double>[^\"\n]+)\"|'(?P<single>[^'\n]+)'\B|`(?P<tick>[^`\n]+)`|\*\*(?P<bold>[^*\s]+)\*\*|"
    rf"(?P<bare>\d{{1,4}}(?: \d{{1,4}})+\b|[^\s{_UNSPACED}]+))"
)
_IS = r"is|was|are|'s|lautet"
_LINKS = r"to|from|as|be|remains|ist|auf|es|era|est|é|è|e|a|à|para|por|jest|är|er|je|adalah|là|это|на|هي|هو|היא|[-\x{2013}\x{2014}]"
_ADVERBS = r"(?:(?:now|still|just|currently|simply|actually|always|jetzt|ahora|agora|maintenant)\s+)?"
_ADJACENT = Pattern(rf"(?i)[\"'*]*\s*(?P<link>:=|=>|[:=>]|(?:{_IS})\b:?)?\**\s*{_ADVERBS}\(?{_VALUE}")
_LINKED = Pattern(
    rf"(?i)(?:(?P<link>[:=]\s|\s(?:{_IS}):?\s)|\s(?:{_LINKS}):?\s|[{_UNSPACED}]:?)\s*{_ADVERBS}{_VALUE}"
)
_BEFORE = Pattern(
    rf"(?i)(?:^|\s){_VALUE}\s(?:is|as|for|als|como|comme|ist|es|est)\s(?:the|my|our|her|his|their|an?|das|mein|mi|la|le|mon)?"
    r"\s?(?:[\w'-]+\s){0,3}\z"
)
_SENTENCE_END = Pattern(r"[^\s:][.?]\s|[^\s:=]\r?\n|。")
_CLAUSE_END = Pattern(r"\s*(?:\z|[\r\n]|(?:and|but|for)\s)")
_WORDS = Pattern(
    r"(?i)(?:[:=]|\s(?:is|are|es|est|ist|lautet)\b:?|[是は])\s*[\"']?((?:(?:\d+[.)] ?)?[a-z]+(?:,? +|\b)){4,})"
)
_REST_OF_VALUE = Pattern(r"\S*")
_MORE_CODES = Pattern(r"(?:(?:,? and |,? ?\s)(?:[A-Za-z-]*\d[\w-]*|[A-Z]{4,}\b))*")
_LOGIN_PAIR = Pattern(r"\s[\w.@+-]+(?: / |/|:)([^\s/]+)")
# What follows or precedes a label and makes it the name of something else: "password reset", "page token".
_OTHER_NOUN = Pattern(
    r"(?i)[ -](?:polic|reset|manager|hash|length|rule|field|page|expir|rotation|requirement|hint|prompt|protect|"
    r"strength|histor|file|id\b|name|count|limit|usage|budget|santa|prefix|fingerprint|ending|ends|ticket|link|"
    r"attempt|vault|auth|pad|format|version|complexity|type|address|contract)"
)
_NOT_A_CREDENTIAL = Pattern(
    r"(?i)(?:page|next|pagination|continuation|cursor|sync|idempotency|resume|public|publishable|design|"
    r"rolling|gpio|postal|boarding|bus|season)[ _-]?(?:token|key|api[ _-]?key|pin|pass)\z"
)


_KEY_SUFFIX = Pattern(
    r"(?i)(?:[ _.-](?:value|plain|plaintext|raw|prod|production|staging|dev|old|new)|[ _-]?\d+)\z"
)


def label_of_key(key: bytes) -> Label | None:
    """The label that ends a metadata key: `db_password` has one, `password_policy` has none."""
    key = _KEY_SUFFIX.compiled.sub(b"", key)
    if _NOT_A_CREDENTIAL.compiled.search(key):
        return None
    if key.lower() in (b"authorization", b"auth", b"cookie"):
        key = b"token"
    for label in LABELS:
        if any(name.end() == len(key) for name in label.names.compiled.finditer(key)):
            return label
    return None


def labelled_values(label: Label, data: bytes) -> Iterator[Span]:
    done = 0
    for name in label.names.compiled.finditer(data):
        start, end = name.span()
        if start < done or _OTHER_NOUN.compiled.match(data[end : end + 16]):
            continue
        if _NOT_A_CREDENTIAL.compiled.search(data[max(0, start - 16) : end]):
            continue
        for first, last in _after(label, data[end : end + _REACH]):
            done = end + last
            if last >= _REACH - 4:
                done = _REST_OF_VALUE.compiled.match(data, done).end()
            yield end + first, done
        origin = max(0, start - _REACH // 2)
        before = _BEFORE.compiled.search(data[origin:start].removesuffix(b"_"))
        if before:
            (first, last), value, _ = _value_of(before)
            if label.is_value(value) and not (len(value) == 4 and value.startswith(b"20")):
                yield origin + first, origin + last


def _value_of(match: Any) -> tuple[Span, bytes, bool]:
    """The span to mask, the value without the sentence's punctuation, and whether it was in quotes."""
    group = match.lastindex
    start, end = match.span(group)
    value: bytes = match.group(group)
    if group != match.re.groups:
        return (start, end), value, True
    value = value.rstrip(b".,;")
    return (start, start + len(value)), value.partition(b";")[0].strip(b"\"'`):?") or value, False


def _after(label: Label, window: bytes) -> Iterator[Span]:
    if label.least_words:
        words = _WORDS.compiled.search(window)
        if words and values.is_word_list(words.group(1), label.least_words):
            yield words.span(1)
            return
    sentence_end = _SENTENCE_END.compiled.search(window)
    limit = sentence_end.end() if sentence_end else len(window)
    if label.is_value is values.is_login:
        pair = _LOGIN_PAIR.compiled.search(window, 0, limit)
        if pair and values.is_login(pair.group(1).rstrip(b".,;")):
            yield pair.span(1)
            return
    adjacent = _ADJACENT.compiled.match(window)
    if adjacent:
        yield from _if_secret(label, window, adjacent, is_adjacent=True)
    if label.is_value is values.is_login:
        return
    for linked in _LINKED.compiled.finditer(window):
        if linked.start() >= limit - 1:
            break
        yield from _if_secret(label, window, linked, is_adjacent=linked.start() == 0)


_QUALIFIER = Pattern(r"(?i)\s(?:for|to|of|on|at|für|zum|zur)\s[\pL\d' -]{1,50}")
_UNIT = Pattern(
    r"(?i)\s?(?:char|digit|bit|byte|second|minute|day|time|iteration|user|round|euro|dollar|年|位|桁)"
)


def _if_secret(label: Label, window: bytes, match: Any, *, is_adjacent: bool) -> Iterator[Span]:
    (start, end), value, is_quoted = _value_of(match)
    link = match.group(1)
    if value.isdigit() and _UNIT.compiled.match(window, end):
        return
    # "was changed in March to ..." may go on to a year, but "is 2019" is a PIN.
    if not (is_adjacent or link) and len(value) == 4 and value.startswith((b"19", b"20")):
        return
    if label.takes_words and (is_adjacent or _QUALIFIER.spans(window[: match.start()]) or is_quoted):
        stands_alone = end < match.end() or _CLAUSE_END.compiled.match(window, end)
        is_stated = (is_quoted and (link or not is_adjacent or b" " not in value)) or (link and stands_alone)
        if is_stated and values.is_stated_password(value):
            yield start, end
            return
    if label.is_value(value) and not (is_quoted and label.takes_words and b" " in value):
        if label.is_value is values.is_code:
            end = _MORE_CODES.compiled.match(window, end).end()
        yield start, end
