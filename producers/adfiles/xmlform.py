"""`-xml` output. Each `<c>` element is parsed alone, so no document type or entity is ever read."""

import math
import re
from typing import Any
from xml.etree import ElementTree

from condorbus.common.classad import language
from condorbus.common.classad.complexity import count_values
from condorbus.common.classad.raw import TOO_MANY_VALUES, RawAd, expression, unescape, unparse
from condorbus.common.errors import RejectedError
from condorbus.common.system.jsonsize import MAX_VALUES

from .bracketed import Syntax


def _parse(text: str) -> RawAd:
    is_large = len(text) > MAX_VALUES
    if is_large and max(text.count("<") // 2, text.count("=")) > MAX_VALUES:
        raise RejectedError(TOO_MANY_VALUES)
    try:
        root = ElementTree.fromstring(text)
        if is_large and sum(count_values(each.text or "") for each in root.iter("e")) > MAX_VALUES:
            raise RejectedError(TOO_MANY_VALUES)
        raw: RawAd = _value(root)
    except ElementTree.ParseError as error:
        raise RejectedError(f"it is not valid XML ({str(error).partition(':')[0]})") from error
    except RecursionError as error:
        raise RejectedError("it is nested too deeply") from error
    except (ValueError, LookupError) as error:
        raise RejectedError("an attribute has no name, or no value of its type") from error
    return raw


def _value(element: ElementTree.Element) -> Any:
    text = element.text or ""
    match element.tag:
        case "c":
            return {attribute.attrib["n"]: _value(attribute[0]) for attribute in element}
        case "l":
            return [_value(item) for item in element]
        case "s":
            return unescape(text).replace("\0", "")
        case "i":
            return int(text)
        case "r":
            return float(text) if math.isfinite(float(text)) else expression(f"real({unparse(text)})")
        case "b":
            return {"t": True, "true": True, "f": False, "false": False}[element.attrib["v"].lower()]
        case "un":
            return None
        case "er":
            return expression("error")
        case "e":
            return language.parse_value(text)
        case "at" | "rt":
            return expression(f"{'absTime' if element.tag == 'at' else 'relTime'}({unparse(text)})")
    raise RejectedError(f"<{element.tag[:20]}> is not a ClassAd value")


XML = Syntax(
    re.compile(r"(?:\s++|<\?[^>]*+>|<!--(?s:.*?)-->|<!DOCTYPE[^>]*+>|</?classads[^>]*+>|<c\s*/>)*+"),
    re.compile("<c>"),
    re.compile(r"(?:[^<]++|<(?!/?c>))*+(?:(?P<open><c>)|(?P<close></c>)|\Z)"),
    _parse,
    ("<!--", "<?", "<!DOCTYPE", "<classads", "</classads"),
)
