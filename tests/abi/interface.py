"""Describes the binary interface of the headers and libraries, one fact a line.

`make abi-pin` stores this script's output in pinned.txt. The types and offsets are the compiler's
own, read from its debugging information.
"""

import re
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from install_support import BUILD, CC, HEADERS, ROOT, output_of

LIBRARIES = ["liblyre.so", "liblyre-dist.so"]
COMPILE = [*CC, f"-I{ROOT}/include", "-xc", "-"]
INCLUDES = "".join(f"#include <lyre/{header.name}>\n" for header in HEADERS)


@dataclass
class Entry:
    """One of DWARF's. `target` is the entry of its type, and None stands for void."""

    tag: str
    attributes: dict = field(default_factory=dict)
    children: list = field(default_factory=list)
    target: "Entry | None" = None

    @property
    def name(self):
        return self.attributes.get("name", "")

    def number(self, attribute):
        return int(self.attributes.get(attribute, "0"), 0)


def top_entries(source):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "interface.o")
        flags = ["-gdwarf-4", "-fno-eliminate-unused-debug-types", "-c", "-o", path]
        output_of(*COMPILE, *flags, input=source)
        dump = output_of("readelf", "--debug-dump=info", path)

    at_offset, ancestors = {}, []
    for line in dump.splitlines():
        if start := re.match(r" <(\d+)><(\w+)>:.*\(DW_TAG_(\w+)\)", line):
            entry = at_offset[f"<0x{start[2]}>"] = Entry(start[3])
            ancestors[int(start[1]) :] = [entry]
            if len(ancestors) > 1:
                ancestors[-2].children.append(entry)
        elif attribute := re.match(r" +<\w+> +DW_AT_(\w+) *:(?: \(indirect.*?\):)? (\S.*)", line):
            ancestors[-1].attributes[attribute[1]] = attribute[2].strip()
    for entry in at_offset.values():
        entry.target = at_offset.get(entry.attributes.get("type"))
    return ancestors[0].children


def spell(kind):
    """A type, with what qualifies it after it: `char const *`."""
    if kind is None:
        return "void"
    if kind.name:
        return kind.name
    inner = spell(kind.target)
    if kind.tag == "subroutine_type":
        return f"{inner} ({', '.join(spell(each.target) for each in kind.children)})"
    if kind.tag == "array_type":
        counts = (each.number("count") or each.number("upper_bound") + 1 for each in kind.children)
        return inner + "".join(f"[{count}]" for count in counts)
    return inner + {"pointer_type": " *", "const_type": " const"}[kind.tag]


def fields(path, record, start=0):
    for member in record.children:
        if member.tag != "member":
            continue
        offset = start + member.number("data_member_location")
        if member.target.tag in ("structure_type", "union_type") and not member.target.name:
            yield from fields(f"{path}.{member.name}", member.target, offset)
        else:
            yield f"field {path}.{member.name}", f"{offset} {spell(member.target)}"


def facts_of(entry):
    if entry.tag == "enumeration_type":
        for each in entry.children:
            if each.name.startswith("LYRE_"):
                yield f"constant {each.name}", str(each.number("const_value"))
    elif not entry.name.startswith("lyre_"):
        return
    elif entry.tag in ("structure_type", "union_type") and "byte_size" in entry.attributes:
        yield f"size {entry.name}", str(entry.number("byte_size"))
        yield from fields(entry.name, entry)
    elif entry.tag == "typedef" and entry.target.tag == "pointer_type":
        yield f"type {entry.name}", spell(entry.target)


def describe():
    """Maps each thing, such as "field lyre_tensor.rank", to what programs rely on of it."""
    facts = {}
    home = {}
    for library in LIBRARIES:
        path = BUILD / "lib" / library
        facts[f"soname {library}"] = re.search(r"SONAME +(\S+)", output_of("objdump", "-p", path))[
            1
        ]
        exports = output_of("nm", "--dynamic", "--defined-only", path)
        home |= dict.fromkeys(re.findall(r" [A-Z] (\S+)", exports), library)

    macros = output_of(*COMPILE, "-E", "-dM", input=INCLUDES)
    for name, value in re.findall(r"^#define (LYRE_(?!VERSION)\w+) (\d+)$", macros, re.MULTILINE):
        facts[f"constant {name}"] = value

    pointers = "".join(f"__typeof__({name}) *to_{name};\n" for name in home)
    for entry in top_entries(INCLUDES + pointers):
        facts.update(facts_of(entry))
        if entry.tag == "variable" and (name := entry.name.removeprefix("to_")) in home:
            facts[f"function {name}"] = f"{spell(entry.target.target)} in {home[name]}"
    return facts


def reading_order(fact):
    """A struct's size comes before its fields, which stay in their order."""
    kind, name = fact[0].split()
    return (kind.replace("field", "size"), name.partition(".")[0])


if __name__ == "__main__":
    for thing, value in sorted(describe().items(), key=reading_order):
        print(f"{thing}: {value}")
