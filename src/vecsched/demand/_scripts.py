"""Tells a batch script or a command line from other text."""

import re

SBATCH = "script/sbatch"
SPARK_SUBMIT = "script/spark-submit"

_CODE_LINE = re.compile(r"^[ \t]*[^#\s].*", re.MULTILINE)
_YAML_START = re.compile(r"\s*(?:[-{\[%]|[\"']?[\w./-]+[\"']?[ \t]*:(?:\s|$))")
_DIRECTIVE = re.compile(r"^[ \t]*#SBATCH\s", re.MULTILINE)
_SPARK_SUBMIT = re.compile(r"(?:^|[\s/\"'])spark[23]?-submit[\"']?(?:\s|$)", re.MULTILINE)


def script_key(text: str) -> str | None:
    """Return the key of the plugin that reads this text, or None. A manifest that holds a script is none."""
    first = _CODE_LINE.search(text)
    if first and _YAML_START.match(first[0]) and not text.startswith("#!/"):
        return None
    if _DIRECTIVE.search(text):
        return SBATCH
    return SPARK_SUBMIT if first and _SPARK_SUBMIT.search(text, first.start()) else None
