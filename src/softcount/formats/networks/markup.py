"""XML is read into elements that know their line. Entities are refused, so nothing can expand."""

import itertools
from dataclasses import dataclass, field
from typing import NoReturn
from xml.parsers import expat

from softcount.errors import SoftcountError
from softcount.formats.networks.nodes import check_size
from softcount.formats.networks.reading import LineError

HEAD = '<?xml version="1.0" encoding="UTF-8"?>'


@dataclass(slots=True, eq=False, repr=False)
class Element:
    """Tags and attribute names are in lower case: programs differ in which they write."""

    line: int
    tag: str
    attributes: dict[str, str]
    children: list["Element"] = field(default_factory=list)
    pieces: list[str] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "".join(self.pieces)

    def every(self, tag: str) -> list["Element"]:
        return [child for child in self.children if child.tag == tag]

    def texts(self, tag: str) -> tuple[str, ...]:
        return tuple(child.text.strip() for child in self.every(tag))

    def only(self, tag: str) -> "Element":
        found = self.every(tag)
        if len(found) != 1:
            owner = f" {self.attributes['id']!r}" if "id" in self.attributes else ""
            raise LineError(
                self.line, f"<{self.tag}>{owner} needs one <{tag}> element, and has {len(found)}."
            )
        return found[0]


def root(data: bytes, tag: str, title: str) -> Element:
    """Parse the outermost element, which in a file of the format `title` has this tag."""
    parser = expat.ParserCreate()
    parser.buffer_text = True
    parser.specified_attributes = True  # a DTD's defaults would be copied into every element
    stack, count = [Element(1, "", {})], itertools.count(1)

    def start(name: str, attributes: dict[str, str]) -> None:
        check_size(next(count), "XML elements")
        lowered = {key.lower(): value for key, value in attributes.items()}
        element = Element(parser.CurrentLineNumber, name.lower(), lowered)
        stack[-1].children.append(element)
        stack.append(element)

    def refuse(name: str, *_: object) -> NoReturn:
        raise LineError(
            parser.CurrentLineNumber,
            f"The XML entity {name!r} is refused, since entities can expand without limit. "
            "Write out its text in its place.",
        )

    parser.StartElementHandler = start
    parser.EndElementHandler = lambda _: stack.pop()
    parser.CharacterDataHandler = lambda text: stack[-1].pieces.append(text)
    parser.EntityDeclHandler = parser.SkippedEntityHandler = refuse
    try:
        parser.Parse(data, True)
    except expat.ExpatError as error:
        raise LineError(
            error.lineno,
            f"The XML is broken: {expat.ErrorString(error.code)}. "
            "Check this line, and the encoding that the file declares.",
        ) from error
    except SoftcountError:
        raise
    except (LookupError, ValueError) as error:
        raise LineError(
            1, f"The declared encoding cannot be read ({error}). Save the file as UTF-8."
        ) from error
    top = stack[0].children[0]
    if top.tag != tag:
        raise LineError(
            top.line,
            f"{title} starts with <{tag}>, and this file with <{top.tag}>. Check its extension.",
        )
    return top
