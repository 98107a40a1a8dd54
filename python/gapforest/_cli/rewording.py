"""The library's messages, which name Python's arguments, in terms of the commands' options."""

import re

# Forests' parameters need no entry: --set takes them by the same names.
_REWORDINGS = {
    r" \(to oversample, use sample_weight\), or pass groups to fit, one for each original": (
        ", or give --groups with a column that names each row's original"
    ),
    r"\bpredict_calibrated_proba\b": "--calibrated",
    r"\bcoverage=(?=\d)": "--coverage ",
    r"Grow more trees, or lower max_samples": "Give more --trees, or --set a lower max_samples",
    r"(?<=['\"]) of y\b": "",
    r"\by has no event": "--event marks no row",
    r"Compare it with the value that marks the event;": "Recode it;",
    # These counts are those of one batch, and every batch would repeat the warning with its own.
    r"[\d,]+ of [\d,]+(?= rows lie after the last training date)": "many",
}


def in_command_terms(message: str) -> str:
    for pattern, replacement in _REWORDINGS.items():
        message = re.sub(pattern, replacement, message)
    return message
