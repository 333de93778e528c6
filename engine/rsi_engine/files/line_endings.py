"""Lets a file be edited as plain lines, and then get its own line endings and BOM back."""

from rsi_engine.files.patches import differences, split_lines

_BOM = "\ufeff"


def plain(text: str) -> str:
    """Drops a byte order mark, and ends each line with a line feed alone."""
    return text.removeprefix(_BOM).replace("\r\n", "\n")


def restyled(edited: str, original: str) -> str:
    """Ends each unchanged line as it was, and each new line as most of the original's do."""
    lines = split_lines(original.removeprefix(_BOM))
    if "\r\n" in original:
        usual = "\r\n" if 2 * original.count("\r\n") > original.count("\n") else "\n"
        new = split_lines(edited)
        for start, end, first, last in reversed(differences(split_lines(plain(original)), new)):
            lines[start:end] = [line.replace("\n", usual) for line in new[first:last]]
        edited = "".join(lines)
    return _BOM + edited if original.startswith(_BOM) else edited
