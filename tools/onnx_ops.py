"""Writes the list of supported ops at the end of docs/onnx.md, from the importer's tables."""

import re
import textwrap
from pathlib import Path

ROOT = Path(__file__).parent.parent
PAGE = ROOT / "docs/onnx.md"
HEADING = "## Supported ops\n"


def section() -> str:
    lines = [HEADING]
    for table in sorted((ROOT / "src/import/onnx/operators").glob("*.c")):
        source = table.read_text()
        family = source.partition("\n")[0].removeprefix("// ").partition(".")[0]
        ops = sorted(set(re.findall(r'^    \{"([\w.]+)", +\d+,', source, re.MULTILINE)))
        lines.append(textwrap.fill(f"- **{family}:** {', '.join(ops)}", 110, subsequent_indent="  "))
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(PAGE.read_text().partition(HEADING)[0] + section())
