"""Words such as "tomorrow", whose meaning moves with the day on which they are read."""

from memsieve.detectors.normalise import plain
from memsieve.detectors.patterns import Pattern, PatternSet

_DAYS = "(?:mon|tues|wednes|thurs|fri|satur|sun)day"
_MONTHS = (
    r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
    r"(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?"
)
_SOME = r"(?:\d{1,3}|an?|one|two|three|four|five|six|seven|eight|nine|ten|a few|a couple of|several)"
# "Refunds arrive in 5 days" is a rule, so "in" counts only after words that point at one occasion.
_AHEAD = r"(?:will|'ll|going to|is due|is in|starts|begins|leaves|ends|(?:is|am|are|'m) \w+ing)\b[^.;]{0,60}?"
_SEASONS = "summer|winter|spring|autumn|fall|semester|term"


def _spans(unit: str) -> str:
    span = f"{_SOME} {unit}s?"
    return f"(?:this|last) {unit}|{span} (?:ago|from now)|{_AHEAD}in {span}|is in {span}"


# Each with the days for which a reader won't be misled.
_PHRASES: tuple[tuple[float, str], ...] = (
    (1, "today|tonight|yesterday|this (?:morning|afternoon|evening)|last night"),
    (
        1,
        f"{_SOME} (?:hour|minute)s? ago",
    ),
    (1, "hoy|ayer|anoche|aujourd'hui|ce soir|heute|gestern|oggi|ieri|hoje|ontem|vandaag|gisteren"),
    (2, f"tomorrow|demain|domani|{_SOME} days? (?:ago|from now)|pasado mañana"),
    (7, f"(?:this|last) (?:weekend|{_DAYS})|this coming {_DAYS}|{_spans('week')}"),
    (7, f"{_AHEAD}in {_SOME} days?|is in {_SOME} days?"),
    (14, f"next (?:week|weekend|{_DAYS})|semaine prochaine|próxima semana|semana que viene|nächste woche"),
    (31, f"{_spans('month')}"),
    (62, "next month|mois prochain|próximo mes|nächsten monat"),
    (92, f"(?:this|last|next) quarter|this (?:{_SEASONS})"),
    (366, f"(?:this|last|next) year|(?:last|next) (?:{_SEASONS})"),
)
_UNSPACED: tuple[tuple[float, str], ...] = (
    (1, "今天|昨天|今夜|昨日|오늘|어제|сегодня|вчера"),
    (2, "明天|明日|내일|завтра[^к]|amanhã"),
    (14, "下周|来週|다음 주"),
)
_SHELF_LIVES = [days for days, _ in (*_PHRASES, *_UNSPACED)]
_RELATIVE = PatternSet(
    lambda: [*(rf"(?i)\b(?:{one})\b" for _, one in _PHRASES), *(f"(?i){one}" for _, one in _UNSPACED)]
)
# Relative to something other than the day of writing, a figure of speech, a title, or a word in quotes.
_NOT_A_DATE = Pattern(
    r"(?i:\b(?:the|every|each|its|their|his|her|my|our) (?:last|next) \w+|\b(?:until|to) this day"
    r"""|\b(?:today|tomorrow|yesterday)'s (?:world|standards|market|youth|leaders)|["'`](?:\w+ )?\w+["'`])"""
    r"|\w (?:Today|Tomorrow|Yesterday|Tonight)\b"
    r"|(?:Tomorrow|Yesterday|Today|Tonight|Last Week) [A-Z]\w+ [A-Z]"
)
_ANCHOR = Pattern(
    rf"(?i)\b(?:\d{{4}}-\d\d-\d\d|\d\d?[/.]\d\d?[/.]\d{{2,4}}"
    rf"|{_MONTHS}\.? (?:\d\d?(?:st|nd|rd|th)?\b|\d{{4}})"
    rf"|\d\d?(?:st|nd|rd|th)? (?:of )?{_MONTHS}\b)|\d+月\d+日"
)


def shelf_life_days(text: str) -> float | None:
    """How long the text's relative dates stay readable. `None` if it has none, or gives the date as well."""
    data = " ".join(plain(text).split()).encode()
    if not _RELATIVE.found_in(data) or _ANCHOR.compiled.search(data):
        return None
    found = _RELATIVE.found_in(_NOT_A_DATE.compiled.sub(b" ", data))
    return min((_SHELF_LIVES[position] for position in found), default=None)
