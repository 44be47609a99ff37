"""Values that are known by their place in a sentence: "uses X for payments", "is on the X team"."""

from collections.abc import Iterator

from memsieve.core.statements import NO_WORDS
from memsieve.detectors.updates import lexicon
from memsieve.detectors.updates.choices import ONE_OF_SEVERAL, Found
from memsieve.detectors.updates.grammar import words
from memsieve.detectors.updates.phrases import Subject, after, content, first_phrase, names, root, with_values
from memsieve.detectors.updates.tokens import at
from memsieve.detectors.updates.verbs import Clause


def _sort(clause: Clause) -> Iterator[Found]:
    """One may have several sorts of milk or insurance, until one switches to a sort."""
    switches = clause.verb in ("switch", "upgrade", "downgrade", "change") and at(clause.rest, 0).text == "to"
    if clause.adds or not (switches or clause.kind in ("use", "have", "consume", "prefer")):
        return
    nouns = [token for token in first_phrase(clause.rest) if token.tag == "word" and token.text != "new"]
    if len(nouns) > 1 and not nouns[-1].name and (switches or clause.kind == "prefer" or not clause.cue):
        sort = frozenset([root(token.stem) for token in nouns[:-1]])
        yield f"sort of {nouns[-1].stem}{ONE_OF_SEVERAL}", sort, NO_WORDS


def by_frame(clause: Clause, subject: Subject) -> Iterator[Found]:
    """The same sentence with another name in it."""
    kind, rest = clause.kind, clause.rest
    yield from _sort(clause)
    if clause.adds or kind not in _FRAMED or clause.verb in _MANY_VALUED:
        return
    phrase = first_phrase(rest)
    nouns = [token for token in phrase if token.tag == "word" and token.text not in ("new", "same")]
    if (
        (len(nouns) > 1 and kind not in ("want", "prefer") and at(phrase, 0).tag != "a")
        or kind == "change"
        or clause.verb == "follow"
    ):
        for noun, others in ((at(nouns, len(nouns) - 1), nouns[:-1]), (at(nouns, 0), nouns[1:])):
            if noun.stem in lexicon.KINDS and (noun is nouns[-1] or names(others)) and clause.verb in _WITHIN:
                yield f"kind {noun.stem}", content(others) - {root("pay")}, NO_WORDS
                break
    if kind == "change" and at(rest, 0).text != "to":
        return
    tongues = [token for token in rest if token.text in lexicon.LANGUAGES]
    if (tongues and kind in ("want", "prefer")) or (tongues and clause.wanted and clause.verb != "learn"):
        yield "language", names(tongues), NO_WORDS
        return
    named = names(rest)
    if not named or kind == "be":
        return
    topic = content([token for token in rest if not token.name])
    purpose = after(rest, "for", "as")
    if kind in ("use", "prefer", "want", "change") and purpose and not clause.wanted:
        value = names(rest[: -len(purpose)])
        if value:
            yield "means", value, with_values(purpose)
        elif topic and kind != "use" and any(token.text == "as" for token in rest):
            yield "form", named, topic
    elif clause.verb in _TOOLED and not clause.passive and topic and names(after(rest, "with")):
        yield f"{clause.verb} with", names(after(rest, "with")), topic
    elif kind in ("want", "prefer") and after(rest, "in") and content(first_phrase(rest)) & _OUTPUTS:
        yield "form", named, topic
    elif kind in ("act", "use", "prefer", "consume") and not clause.past:
        sure = subject.thing and clause.passive and at(rest, 0).text in ("with", "in", "on", "via", "through")
        sure = sure and clause.verb not in ("use", "host", "sell")
        yield f"{clause.verb} what{'' if sure else ONE_OF_SEVERAL}", named, topic


_OUTPUTS = frozenset(map(root, words("example code response report output invoice price snippet")))
_TOOLED = words("build format deploy track host store index process test")
_FRAMED = words("act use prefer want change be work consume")
_WITHIN = words("be use follow work run switch move migrate change transfer upgrade downgrade")
_MANY_VALUED = words(
    "support speak play learn study read watch listen visit attend meet collect travel volunteer serve talk "
    "cook practice practise help review list book"
)
