import re
from pathlib import Path

import remit


def test_no_pattern_has_a_possessive_group_which_early_python_3_11_gets_wrong():
    """Debian 12 has 3.11.2. An atomic group, `(?>(?:...)*)`, means the same and works there."""
    layers = [path for path in Path(remit.__file__).parent.iterdir() if path.is_dir()]
    files = [file for layer in layers for file in layer.rglob("*.py")]
    found = [
        f"{file.name}:{number}"
        for file in files
        for number, line in enumerate(file.read_text().splitlines(), 1)
        if re.search(r"(?<!\\)\)(?:[*+?]|\{[\d,]+\})\+", line)
    ]
    assert len(files) > 100
    assert found == []
