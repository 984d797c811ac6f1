"""Text that is probably numbers, dates or a misread file. It is reported, and never converted."""

import re
import unicodedata
from collections.abc import Hashable

import numpy as np

from .iso_text import looks_iso, parse_iso

_SAMPLE_SIZE = 32
_MANY_LABELS = 20  # Up to this many, numbers may well be the names of classes or grades.
_FEW_COLUMNS = 3
_LONGEST_CODE = 2  # In codes such as the genotypes "Aa" and "AA", case has a meaning.
_SEPARATORS = {";": "semicolons", "\t": "tabs", "|": "pipes"}
_MISSING = {"", "-", "--", ".", "?", "na", "n/a", "n.a.", "n.a", "#n/a", "nan", "null", "missing"}

_DIGIT = re.compile(r"\d", re.ASCII)
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}([,'’ \xa0\u202f])\d{3}(\1\d{3})*([.,]\d+)?")
_DOTTED_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}((\.\d{3})+,\d+|(\.\d{3}){2})", re.ASCII)
_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+", re.ASCII)
_AMOUNT = r"[-+]?\d+(?:[.,' \xa0\u202f]\d+)*"
_MONEY = re.compile(rf"-?(?:[$€£¥₹]|R\$|USD|EUR|GBP|CHF)\s?{_AMOUNT}|{_AMOUNT}\s?[$€£¥₹%]")
_QUANTITY = re.compile(rf"({_AMOUNT})\s?((?:°|[^\W\d_]){{1,10}}(?:/[^\W\d_]{{1,4}})?[23]?)")
_CODE = re.compile(r"\d+[A-Z]")  # Such as the seat "12B" or the network "4G".
_UNITS = re.compile(r"[kcmµμn]?[mgl]|°[cf]?|ms|sec|min|lbs?|oz|ft|mph|km/h|kwh?|[kmg](b|hz)", re.I)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_DAY = r"(?:0?[1-9]|[12]\d|3[01])"
_YEAR = r"(?:1[6-9]|2[01])\d\d"
_OTHER_DATE = re.compile(
    rf"(?:[a-z]{{3,9}},? )?(?:{_DAY}([-/.]){_DAY}\1{_YEAR}|{_DAY}/{_DAY}/\d\d"
    rf"|{_YEAR}([-/.]){_DAY}\2{_DAY}|{_DAY}(?:st|nd|rd|th)?[- /.]*{_MONTH}[- /,]*(?:{_YEAR}|\d\d)"
    rf"|{_MONTH} {_DAY}(?:st|nd|rd|th)?,? {_YEAR})(?:(?:T|,? +)\d\d?:\d\d.{{0,24}})?",
    re.I,
)
_AS_NUMBERS = "Convert it to numbers"


def suspicion(
    labels: np.ndarray, name: Hashable, n_columns: int, is_identifier: bool = False
) -> str | None:
    """A warning about a column with these sorted, distinct labels, if they deserve one."""
    if not len(labels):
        return None
    sample = [label.strip() for label in labels[:: -(-len(labels) // _SAMPLE_SIZE)].tolist()]
    finding = _separators(sample, name) if n_columns <= _FEW_COLUMNS else None
    if finding is None and _DIGIT.search("".join(sample)):
        sample = [label for label in sample if label.casefold() not in _MISSING]
        finding = (
            _broken_iso(sample, labels)
            or _other_dates(sample)
            or _formatted_numbers(sample, len(labels))
            or _plain_numbers(sample, labels)
        )
    if is_identifier:  # Its values are not stored, and no advice may change that.
        return finding and (
            f"Column {name!r} {finding}. As it stands the column is an identifier, which informs "
            'no other column. If it is one, set column_kinds="identifier" for it to silence this.'
        )
    finding = finding or _lookalikes(labels)
    if finding is None:
        return None
    return (
        f"Column {name!r} {finding}. To keep the labels as they are and silence this, set "
        'column_kinds="categorical" for that column.'
    )


def plain_label(text: str) -> str:
    """The text without its differences of case, spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def _most(found: list[str], sample: list[str]) -> bool:
    return 2 * len(found) > len(sample)


def _separators(sample: list[str], name: Hashable) -> str | None:
    for mark, marks in _SEPARATORS.items():
        if mark not in sample[0]:
            continue
        counts = {label.count(mark) for label in sample}
        # Lists of tags have marks too, but in varying numbers, and none in their header.
        unnamed = not isinstance(name, str) and len(counts) == 1 and min(counts) > 1
        if min(counts) and (unnamed or mark in str(name)):
            return (
                f"is full of {marks}, as in {sample[0][:80]!r}, so the file was probably read "
                f"with the wrong separator. Read it again with sep={mark!r}"
            )
    return None


def _broken_iso(sample: list[str], labels: np.ndarray) -> str | None:
    # Months alone are no evidence: "2011-12" and "2012-13" are seasons.
    dates = [label for label in sample if looks_iso(label) and len(label) != len("YYYY-MM")]
    if not _most(dates, sample):
        return None
    parsed = parse_iso(labels)
    if parsed.valid.sum() < len(labels) / 2:
        return None
    if not parsed.valid.all():
        return (
            f"holds mostly ISO dates or times, but beside {labels[parsed.valid.argmin()]!r}, which "
            "is not a valid one, so each is taken as a label. Correct it, or make it missing"
        )
    for flags, mixture, remedy in (
        (parsed.of_day, "times of day and dates", "Give each time its date"),
        (parsed.zoned, "dates with and without a time zone", "Give a zone to all or to none"),
    ):
        if flags.any() and not flags.all():
            return (
                f"mixes {mixture}, such as {labels[flags.argmax()]!r} and "
                f"{labels[flags.argmin()]!r}, so each is taken as a label. {remedy}"
            )
    return None


def _other_dates(sample: list[str]) -> str | None:
    dates = [label for label in sample if _OTHER_DATE.fullmatch(label)]
    others = [date for date in dates if not looks_iso(date)]
    if not others or not _most(dates, sample):
        return None
    return (
        f"holds dates that are not in ISO 8601, such as {others[0]!r}, so each is taken as a "
        "label. Convert them, for example with pandas.to_datetime and their format"
    )


def _formatted_numbers(sample: list[str], n_labels: int) -> str | None:
    plain = [label for label in sample if _NUMBER.fullmatch(label)]
    commas = list(filter(_DECIMAL_COMMA.fullmatch, sample))
    grouped = [x for x in sample if _THOUSANDS.fullmatch(x) or _DOTTED_THOUSANDS.fullmatch(x)]
    # "3,750" may be either, but beside "39,1" it has a decimal comma.
    if decimals := [label for label in commas if label not in grouped]:
        cause, found = "decimal commas", list(dict.fromkeys(decimals + commas + grouped))
        remedy = "Read the file with decimal=','"
    elif grouped:
        cause, found, remedy = "thousands marks", grouped, "Remove the marks and convert it"
    elif found := list(filter(_MONEY.fullmatch, sample)):
        cause, remedy = "a currency or percent sign", "Remove the sign and convert it"
    else:
        cause, found, remedy = "units", _quantities(sample, n_labels), "Convert it to one unit"
    if not found or not _most(found + plain, sample):
        return None
    return (
        f"holds numbers with {cause}, such as {found[0]!r}, so each is taken as a label. "
        f"{remedy}, so that it holds plain numbers"
    )


def _quantities(sample: list[str], n_labels: int) -> list[str]:
    """Labels such as "5more" and "1st" are numbers and letters too, so more is asked."""
    uncoded = (label for label in sample if not _CODE.fullmatch(label))
    matches = [match for label in uncoded if (match := _QUANTITY.fullmatch(label))]
    one_unit = len({match[2] for match in matches}) == 1 and _most([m[0] for m in matches], sample)
    if one_unit and (n_labels > _MANY_LABELS or any("." in match[1] for match in matches)):
        return [match[0] for match in matches]
    known = [m[0] for m in matches if _UNITS.fullmatch(m[2])]
    return known if len(known) > 1 else []


def _plain_numbers(sample: list[str], labels: np.ndarray) -> str | None:
    """One cell such as "n.a." makes a reader hand over a whole column of numbers as text."""
    numbers = [label for label in sample if _NUMBER.fullmatch(label)]
    if not _most(numbers, sample):
        return None
    strays = (label for label in labels.tolist() if not _NUMBER.fullmatch(label.strip()))
    stray = next(strays, None)
    many = len(labels) > _MANY_LABELS
    if stray is None:
        digits = all(map(str.isdigit, numbers))
        padded = any(len(number) > 1 and number[0] == "0" for number in numbers)
        if not many or (digits and (padded or len(set(map(len, numbers))) == 1)):
            return None
        return f"holds numbers as text, such as {numbers[0]!r}, so each is a label. {_AS_NUMBERS}"
    fractions = sum("." in number for number in numbers) > 1
    if not (many or fractions or (len(numbers) > 2 and plain_label(stray) in _MISSING)):
        return None
    return (
        f"holds mostly numbers, such as {numbers[0]!r}, but as text and beside {stray!r}, so each "
        f"is taken as a label. {_AS_NUMBERS}, with NaN for what is unknown"
    )


def _lookalikes(labels: np.ndarray) -> str | None:
    first_of: dict[str, str] = {}
    for label in labels.tolist():
        key = plain_label(label)
        if len(key) <= _LONGEST_CODE:
            key = unicodedata.normalize("NFKC", label).strip()
        if (first := first_of.setdefault(key, label)) != label:
            # The escapes show differences that the letters do not.
            same = unicodedata.normalize("NFC", first) == unicodedata.normalize("NFC", label)
            show = ascii if same else repr
            return (
                f"holds {show(first)} and {show(label)}, which differ only in case, spaces or "
                "Unicode form, but count as two labels. Give them one spelling"
            )
    return None
