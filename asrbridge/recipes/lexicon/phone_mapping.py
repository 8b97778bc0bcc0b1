"""Map a dictionary to another phone set, or onto the phones of an acoustic model."""

import unicodedata
from collections.abc import Collection, Mapping, Sequence

from asrbridge.core.arguments import reject_string
from asrbridge.core.errors import InputError, format_truncated_list
from asrbridge.core.files import PathLike
from asrbridge.core.lexicon import Lexicon
from asrbridge.core.phone_sets import PHONE_SETS, detect_phone_set, is_non_speech
from asrbridge.core.phones import guess_silence_phone, map_lexicon_phones, strip_position
from asrbridge.formats.dictionary.phone_table import read_phone_table
from asrbridge.language.phone_mapping import Inventory, MappedLexicon, map_lexicon
from asrbridge.recipes.objects import LexiconLike, ModelLike, load_object


def map_phones(
    lexicon: LexiconLike,
    target_set: str | None = None,
    *,
    source_set: str | None = None,
    model: ModelLike | None = None,
    phones: Collection[str] | None = None,
    table: PathLike | Mapping[str, Sequence[str]] | None = None,
    stress: bool = True,
    encoding: str = "utf-8",
) -> MappedLexicon:
    """Convert the phones of a dictionary.

    Args:
        lexicon: A dictionary in any format, or a `Lexicon`.
        target_set: `arpabet`, `ipa`, `x-sampa` or `sphinx-fr`. The default is the set of `model`
            or `phones`, or else the dictionary's.
        source_set: The dictionary's phone set. By default it is detected.
        model: An acoustic model. Only its phones are used in the result.
        phones: The allowed phones, in place of `model`.
        table: Replacements for phones, which take precedence, or the path of their file.
        stress: Keep stress marks, where the target has them.

    Returns:
        The new `lexicon`, and the `approximations` of phones that the target lacks.

    Raises:
        InputError: A phone set cannot be detected, or a phone has no replacement.

    Example:
        >>> asrbridge.map_phones("words.dic", "ipa").lexicon["the"][0].phones
        ('ð', 'ʌ')
    """
    reject_string(phones, "phones")
    for name, value in (("source_set", source_set), ("target_set", target_set)):
        if value is not None and value not in PHONE_SETS:
            raise InputError(f"`{name}` must be one of {', '.join(PHONE_SETS)}, got {value!r}")
    if model is not None and phones is not None:
        raise InputError("give either `model` or `phones`, not both")
    entries: Lexicon = load_object(lexicon, "dictionary", encoding)
    if any(strip_position(phone) != phone for phone in entries.phones) and all(
        strip_position(phone) != phone or is_non_speech(phone) for phone in entries.phones
    ):
        entries = map_lexicon_phones(entries, lambda names: tuple(map(strip_position, names)))
    if model is not None:
        phones = load_object(model, "model", encoding).phones
    replacements = _load_table(table, entries.phones, phones, encoding)
    is_table_only = table is not None and not target_set and phones is None and stress
    for phone in filter(is_non_speech, entries.phones - replacements.keys()):
        replacements[phone] = _map_non_speech(phone, phones)
    other_phones = entries.phones - replacements.keys()
    if is_table_only or not other_phones:
        return map_lexicon(entries, None, None, replacements, stress)

    source_set = source_set or detect_phone_set(entries.phones)
    target_set = target_set or (source_set if phones is None else detect_phone_set(phones))
    if not (source_set and target_set):
        if missing_phones := sorted(other_phones.difference(phones or ())):
            owner, name = ("model", "target_set") if source_set else ("dictionary", "source_set")
            raise InputError(
                f"cannot detect the {owner}'s phone set; specify `{name}`, or map "
                f"{format_truncated_list(missing_phones)} with `table`"
            )
        return map_lexicon(entries, None, None, replacements, stress)
    return map_lexicon(entries, source_set, Inventory(target_set, phones), replacements, stress)


def _load_table(
    table: PathLike | Mapping[str, Sequence[str]] | None,
    source_phones: Collection[str],
    target_phones: Collection[str] | None,
    encoding: str,
) -> dict[str, tuple[str, ...]]:
    """Return the replacement for each of `source_phones` that `table` has, in any Unicode form."""
    if table is None:
        return {}
    rows = table if isinstance(table, Mapping) else read_phone_table(table, encoding=encoding)
    normalized = {
        unicodedata.normalize("NFC", phone): tuple(row.split() if isinstance(row, str) else row)
        for phone, row in rows.items()
    }
    replacements = {
        phone: normalized[key]
        for phone in source_phones
        if (key := unicodedata.normalize("NFC", phone)) in normalized
    }
    if not replacements:
        raise InputError("`table` has none of the dictionary's phones in its first column")
    used_phones = {phone for row in replacements.values() for phone in row}
    if target_phones is not None and (unknown := sorted(used_phones.difference(target_phones))):
        raise InputError(
            f"`table` has phones that the target lacks: {format_truncated_list(unknown)}"
        )
    return replacements


def _map_non_speech(phone: str, target_phones: Collection[str] | None) -> tuple[str, ...]:
    """Return the target's phone of the same name, or else its silence. HTK's `sp` is dropped."""
    if target_phones is None or phone in target_phones:
        return (phone,)
    by_name = {name.strip("+_").lower(): name for name in target_phones}
    name = by_name.get(phone.strip("+_").lower()) or guess_silence_phone(target_phones) or phone
    return () if phone == "sp" else (name,)
