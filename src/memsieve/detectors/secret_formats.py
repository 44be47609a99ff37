"""Secrets that can be told by their form alone. The first group of each pattern is the secret."""

from collections.abc import Callable

from memsieve.detectors.patterns import Pattern
from memsieve.detectors.secret_values import is_placeholder, looks_random

# Lengths are lower bounds, below what vendors issue: formats grow, and a cut-off token still leaks.
_VENDOR_TOKENS = (
    r"(?:AKIA|ASIA|ABIA|ACCA)[A-Z0-9]{16}\b",  # AWS
    r"gh[pousr]_[A-Za-z0-9]{20}|github_pat_\w{22}",  # GitHub
    r"xox[abeoprs][-.][\w.-]{16}|xapp-\d-[\w-]{16}",  # Slack
    r"[sr]k_(?:live|test|prod)_[A-Za-z0-9]{10}|whsec_[A-Za-z0-9+/]{16}",  # Stripe
    r"AIza[\w-]{30}|GOCSPX-[\w-]{20}|ya29\.[\w.-]{20}",  # Google
    r"SG\.[\w-]{16,}\.[\w-]{16}",  # SendGrid
    r"(?:hf|npm|gsk|r8|sbp|pcsk|ntn|dckr_pat|lin_api|nfp|figd)_[A-Za-z0-9]{26}",
    r"pypi-AgE[\w-]{20}",
    r"shp(?:at|ca|pa|ss)_[a-fA-F0-9]{24}",  # Shopify
    r"do[opr]_v1_[a-f0-9]{32}",  # DigitalOcean
    r"dapi[a-f0-9]{32}",  # Databricks
    r"sq0(?:atp|csp)-[\w-]{20}",  # Square
    r"ATATT3[\w=-]{20}",  # Atlassian
    r"AGE-SECRET-KEY-1[A-Z0-9]{30}",
    r"SK[a-f0-9]{32}\b",  # Twilio
    r"key-[a-f0-9]{32}\b|[a-f0-9]{32}-us\d{1,2}\b",  # Mailgun, Mailchimp
    r"(?:bot)?\d{8,10}:AA[\w-]{30}",  # Telegram
    r"[MNO][\w-]{23,25}\.[\w-]{6}\.[A-Za-z0-9][\w-]{2}\w*\d[\w-]{12}",  # Discord
    r"eyJ[\w-]{8,}\.[\w-]{2,}\.[\w-]{4}",  # JWT
)
# Prefixes that also begin ordinary names ("sk-learn-compatible-estimators"), so the rest must look random.
_SHORT_PREFIXES = (
    r"sk-|sk_|gl(?:pat|dt|rt|cbt|ptt|ft|oas|agent|soat|imt)-|hv[sbr]\.|xai-|pplx-|nvapi-|tvly-|m0-|lsv2_|"
    r"glsa_|glc_|sntry[su]_|PMAK-|NRAK-|dp\.(?:pt|st|sa)\.|tskey-|xkeysib-|sb_secret_|pat-(?:na|eu)\d-|"
    r"dckr_pat_|pscale_(?:pw|tkn)_|rubygems_|pcsk_"
)
_CARD_ISSUERS = Pattern(
    r"4\d{15}(?:\d{3})?|(?:5[1-5]|2[2-7])\d{14}|3[47]\d{13}|3[068]\d{12}|(?:35|6[0245])\d{14}"
)
_OTHER_NUMBER = Pattern(
    r"(?i)(?:order|tracking|invoice|imei|serial|ticket|iban|sku|parcel|reference|ref|transaction|id|"
    r"timestamp|barcode|shipment)(?: number| no\.?| code)?(?: is)?[\s\"':#=]*\z"
)

Check = Callable[[bytes, bytes], bool]


def _is_filled_in(value: bytes, _before: bytes) -> bool:
    return not is_placeholder(value)


def _is_random(value: bytes, _before: bytes) -> bool:
    return looks_random(value) and not is_placeholder(value)


def _is_url_password(value: bytes, _before: bytes) -> bool:
    return value.lower() not in (b"password", b"pass", b"passwd", b"pwd", b"pw") and not is_placeholder(value)


def _is_header_value(value: bytes, _before: bytes) -> bool:
    is_words = value[1:].replace(b"-", b"").replace(b"/", b"").isalpha() and value[1:].islower()
    return not is_words and not is_placeholder(value)


def _is_card(value: bytes, before: bytes) -> bool:
    digits = value.translate(None, b" -")
    if not _CARD_ISSUERS.spans(digits) or _OTHER_NUMBER.compiled.search(before):
        return False
    luhn = (sum(divmod((digit - 48) << (place % 2), 10)) for place, digit in enumerate(reversed(digits)))
    return sum(luhn) % 10 == 0


_FORMATS: tuple[tuple[str, Check], ...] = (
    (rf"\b((?:{'|'.join(_VENDOR_TOKENS)})(?:[\w+/=.-]*[\w=])?)", _is_filled_in),
    (rf"\b((?:{_SHORT_PREFIXES})[\w-]{{16}}(?:[\w.-]*\w)?)", _is_random),
    (
        r"(-----BEGIN [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----(?:\s|\\[rn])*"
        r"(?:[A-Za-z0-9+/]{8}|(?:Proc-Type|Version|Comment):)(?:[^-]|-[^-])*(?:-----END [A-Z0-9 ]*-----)?)",
        lambda _value, _before: True,
    ),
    (r"Private-Lines: \d+\s+((?:[A-Za-z0-9+/=]{16,}\s*)+)", _is_filled_in),  # PuTTY
    (r"://[^\s:/\[\]]*:([^\s/]+|[^\s/@\d][^\s@]*)@[\w\[]", _is_url_password),
    (r"hooks\.slack\.com/(?:services|workflows|triggers)/([\w/]{20,})", _is_filled_in),
    (r"discord(?:app)?\.com/api/webhooks/\d+/([\w-]{20,})", _is_filled_in),
    (r"[?&;](?:sig|X-Amz-Signature|X-Goog-Signature)=([\w%+/=-]{20,})", _is_random),
    (
        r"(?i:authorization)[\"']?\s*[:=]\s*[\"']?(?i:bearer|basic|token|bot) ([\w.~+/-]{7,}[\w=]=*)",
        _is_header_value,
    ),
    (r"\b(?i:bearer) ([\w.~+/-]{15,}[\w=]=*)", _is_random),
    (r"\s(?:-u|--user)[ =][\"']?[\w.@-]+:([^\s\"']*[^\s\"'\d][^\s\"']{3,})", _is_url_password),
    (r"\b(?:mysql|mysqldump|mariadb)\s(?:[^\n]*?\s)?-p[\"']?([^\s\"']{4,})", _is_url_password),
    (
        r"\b(?:sshpass -p ?|redis-cli (?:-\w \S+ )*-a |(?i:identified by) ')[\"']?([^\s\"']{4,})",
        _is_url_password,
    ),
    (
        r"(?:^|[^\w.-]|\D[.-])([2-6]\d{3}(?:[ -]\d{4}[ -]\d{4}[ -]\d{4}|[ -]\d{6}[ -]\d{4,5}|\d{10,15}))\b",
        _is_card,
    ),
)
FORMATS = tuple((Pattern(source), check) for source, check in _FORMATS)
