"""The words that name a credential in prose, assignments and metadata keys, and the value that each takes."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from memsieve.detectors import secret_values as values
from memsieve.detectors.patterns import Pattern


class Label(NamedTuple):
    names: Pattern
    is_value: Callable[[bytes], bool]
    # One value near the label; a user name and then the value; or several values in a row.
    layout: Literal["single", "pair", "list"] = "single"
    # Whether one plain word can be the value, and how many words in a row make one.
    takes_a_word: bool = False
    least_words: int = 0


def _names(words: str, anywhere: str = "") -> Pattern:
    """`words` stand alone or end an identifier. In both, a space is any joiner or none."""
    source = rf"(?:\b|_)(?:{words})\b" + (f"|{anywhere}" if anywhere else "")
    return Pattern("(?i)" + source.replace(" ", "[ _-]?"))


_PASSWORD = _names(
    r"pwd?|psk|pword|(?:db|admin|user|smtp|root|mail|redis|wi fi) pass|wi fi (?:key|code)|wpa2? key|"
    r"pass phrase|(?:security|secret) answer|answer to (?:\w+\s)?security question|"
    r"senha|parola|mot de passe|mdp|contrase[ñn]a|clave de acceso|palavra passe|has[łl]o|heslo|salasana|"
    r"kata sandi|m[ậa]t kh[ẩa]u",
    r"pass(?:words?|wd|wort|ord|code)\b|kennwort|wachtwoord|lösenord|adgangskode|[şs]ifre(?:si|m)?\b|"
    r"парол[ьяюе]|κωδικός|密码|密碼|口令|パスワード|비밀번호|비번|암호|पासवर्ड|পাসওয়ার্ড|"
    r"كلمة (?:ال)?(?:مرور|سر)|رمز عبور|סיסמ[הת]|รหัสผ่าน",
)
_KEY = _names(
    r"(?:access|secret|private|signing|encryption|master|auth|licen[sc]e|account|app|admin|subscription|"
    r"service|role|hmac|deploy|consumer) keys?|secret key base|key for (?:the\s)?\w+ api|"
    r"(?:access|auth|refresh|bearer|session|bot|api|oauth|admin|deploy|vault|security) tokens?|"
    r"(?:client|app|api|signing|webhook|shared|jwt|totp|2fa|mfa|consumer|session) secret|"
    r"(?:totp|2fa|mfa) (?:seed|key)|session cookie|cl[ée] (?:d')?api|"
    r"(?:clave|chave|chiave) (?:d[ea]\s)?(?:la\s)?api",
    r"api keys?\b|api schlüssel|api ключ|ключ api|токен|密钥|金鑰|令牌|apiキー|トークン|api 키|토큰|"
    r"مفتاح api|(?-i:[a-z](?:Secret|(?:Access|Auth|Refresh)Token|(?:Secret|Private|Access)Key)\b)",
)
_TOKEN = _names(r"token|secret|credentials?|(?-i:PAT)|(?:openai|stripe|aws|anthropic|sendgrid) key")
_PIN = _names(
    r"pin(?: code| number)?|geheimzahl|code (?:secret|confidentiel)|clave|otp|one time (?:pass)?code|"
    r"(?:door|gate|alarm|garage|safe|lock|lockbox|padlock|unlock|entry|access|keypad|verification|2fa|mfa|"
    r"voicemail|disarm|authenticator) (?:code|combination|combo)|"
    r"(?:safe|lock|door|gate) (?:opens|unlocks) with|"
    r"(?:code|combination) (?:for|to) (?:the|my|our|her|his|their) (?:\w+\s)?"
    r"(?:door|gate|alarm|garage|safe|lock|lockbox|padlock|locker|keypad)",
    r"пин код|暗証番号|验证码|인증번호|पिन\s|الرقم السري|الرمز السري",
)
_RECOVERY_CODE = _names(
    r"(?:recovery|backup|scratch) (?:codes?|key)|codes? de (?:récupération|secours)|"
    r"c[óo]digos? de (?:recuperaci[óo]n|recuperação|respaldo)|wiederherstellungscode",
    r"恢复码|リカバリーコード|복구 코드|код восстановления",
)
_SEED_PHRASE = _names(
    r"(?:seed|recovery|backup|secret|wallet) (?:phrase|words)|mnemonic(?: phrase)?|wallet seed(?: phrase)?|"
    r"frase (?:semilla|semente|de recuperaci[óo]n)|phrase de récupération|wiederherstellungsphrase",
    r"助记词|シードフレーズ|сид фраза|시드 문구",
)
_LOGIN = _names(r"logs? in|signs? in|credentials|creds|zugangsdaten|identifiants|credenciales")

LABELS = (
    Label(_PASSWORD, values.is_password, takes_a_word=True, least_words=4),
    Label(Pattern(r"(?i)\bpass(?: is |[\"']? ?[:=])|\bclave\b"), values.is_login),
    Label(_KEY, values.is_key),
    Label(_TOKEN, values.is_opaque_token),
    Label(_PIN, values.is_pin),
    Label(_names(r"cv[vc]2?|security code"), values.is_card_code),
    Label(_RECOVERY_CODE, values.is_code, "list"),
    Label(_SEED_PHRASE, lambda _value: False, least_words=10),
    Label(_LOGIN, values.is_login, "pair"),
)

# What goes before a label and makes it the name of something else.
OTHER_SENSE = Pattern(
    r"(?i)(?:page|next|pagination|continuation|cursor|sync|idempotency|resume|public|publishable|design|"
    r"rolling|gpio|postal)[ _-]?(?:token|key|api[ _-]?key|pin)\z"
)
_KEY_SUFFIX = Pattern(
    r"(?:[ _.-](?:value|plain|plaintext|raw|prod|production|staging|dev|old|new)|[ _-]?\d+)\z"
)
_CAMEL_HUMP = Pattern(r"([a-z])([A-Z])")
# Too common in prose to be labels there.
_KEY_SYNONYMS = {b"authorization": b"token", b"auth": b"token", b"cookie": b"token", b"pass": b"password"}


def label_of_key(key: bytes) -> Label | None:
    """The label that ends a metadata key: `db_password` has one, `password_policy` has none."""
    key = _KEY_SUFFIX.compiled.sub(b"", _CAMEL_HUMP.compiled.sub(rb"\1_\2", key).lower())
    key = _KEY_SYNONYMS.get(key, key)
    if OTHER_SENSE.compiled.search(key):
        return None
    for label in LABELS:
        ends = (name.end() for name in label.names.compiled.finditer(key))
        if label.layout != "pair" and len(key) in ends:
            return label
    return None
