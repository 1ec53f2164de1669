"""Byte-pair encoding (BPE), the subword vocabulary of GPT-2.

A text is split into words, each with the space before it, and a word starts as its UTF-8 bytes. Then, again and again,
the two neighbours that come first in a learnt list of merges become one token. So a common word is one token, a rare
word is several, and no text is unknown. The `tokenizers` library does the splitting and the merging.

Source: Sennrich, Haddow and Birch (2016); on bytes, Radford et al. (2019), section 2.2.
"""

import functools
from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from deeplearn import checks
from deeplearn.data.vocabulary import Vocabulary, require_text

END_OF_TEXT = "<|endoftext|>"

# GPT-2's files spell each byte as one visible character. Most stand for themselves, and the space becomes "Ġ".
_VISIBLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_HIDDEN = [byte for byte in range(256) if byte not in _VISIBLE]
BYTE_OF = {chr(byte): byte for byte in _VISIBLE} | {chr(256 + place): byte for place, byte in enumerate(_HIDDEN)}


class BytePairVocabulary(Vocabulary):
    r"""The 256 bytes, then one token for each merge, then "<|endoftext|>". `merges` are spelt as in GPT-2's files.

    A symbol is its token's text. Bytes that are only a part of a character are written as "\xe2".

    >>> tokens = BytePairVocabulary([("h", "e"), ("Ġ", "t"), ("Ġt", "he")])
    >>> tokens.symbols[256:], tokens.merges[2]
    (('he', ' t', ' the', '<|endoftext|>'), (' t', 'he'))
    """

    def __init__(self, merges: Iterable[Iterable[str]]) -> None:
        self.words, self.unknown = False, "error"
        self._spelt_merges = [(left, right) for left, right in merges]
        self.spellings = {spelling: number for number, spelling in enumerate(BYTE_OF)}  # each token's number
        self._bytes = [bytes([byte]) for byte in BYTE_OF.values()]
        for left, right in self._spelt_merges:
            if left not in self.spellings or right not in self.spellings or left + right in self.spellings:
                raise ValueError(f"A merge must make a new token of two earlier ones, but one is {(left, right)}.")
            self.spellings[left + right] = len(self._bytes)
            self._bytes.append(self._bytes[self.spellings[left]] + self._bytes[self.spellings[right]])
        self.spellings[END_OF_TEXT] = len(self._bytes)
        self._bytes.append(END_OF_TEXT.encode())
        self.symbols = tuple(map(_readable, self._bytes))
        self._numbers = {symbol: number for number, symbol in enumerate(self.symbols)}

    @property
    def unit(self) -> str:
        return "tokens"

    @functools.cached_property
    def merges(self) -> tuple[tuple[str, str], ...]:
        """The pairs of symbols, in the order in which they are merged. Merge k makes the token 256 + k."""
        symbol = dict(zip(self.spellings, self.symbols, strict=True))
        return tuple((symbol[left], symbol[right]) for left, right in self._spelt_merges)

    def split(self, text: str) -> list[str]:
        return [self.symbols[number] for number in self.encode(text)]

    def join(self, symbols: Iterable[str]) -> str:
        return self.decode(map(self.number_of, symbols))

    def encode(self, text: str, name: str = "The text") -> np.ndarray:
        require_text(text)
        try:
            text.encode()
        except UnicodeEncodeError as error:
            raise ValueError(
                f"{name} has {text[error.start]!r} at position {error.start}, which is not a character and has no "
                "UTF-8 bytes. Take it out, or read the text's file with the right encoding."
            ) from None
        return np.array(self._tokenizer.encode(text).ids, np.int32)

    def decode(self, numbers: Iterable[int]) -> str:
        """Return the text with these numbers. A character that lacks some bytes becomes the replacement character."""
        return b"".join(self._bytes[number] for number in self._checked(numbers)).decode(errors="replace")

    def description(self) -> dict[str, Any]:
        return {"merges": "\n".join(map(" ".join, self._spelt_merges))}

    @classmethod
    def from_description(cls, tree: dict[str, Any]) -> "BytePairVocabulary":
        return cls(line.split(" ") for line in tree["merges"].splitlines())

    def __deepcopy__(self, memo: dict) -> Self:
        return self  # it never changes, so copies of a network can share it

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._spelt_merges,)

    @functools.cached_property
    def _tokenizer(self) -> Any:
        try:
            import tokenizers
        except ImportError as error:
            raise checks.missing_extra("GPT-2's vocabulary", error.name, "pretrained") from error
        tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(self.spellings, self._spelt_merges))
        tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
        tokenizer.add_special_tokens([END_OF_TEXT])
        return tokenizer


def _readable(token: bytes) -> str:
    """The zero byte is written out too, because NumPy drops it from the end of a text."""
    return token.decode(errors="backslashreplace").replace("\0", r"\x00")
