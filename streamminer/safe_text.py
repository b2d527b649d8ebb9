"""Keeps names from a trace as text, wherever they are shown."""


def printable(text: str) -> str:
    """`text` with control characters spelled out, so that it cannot drive a terminal."""
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def spreadsheet_text(text: str) -> str:
    """`text` with a leading quote where a spreadsheet would run it as a formula. Plain numbers stay as they are."""
    is_formula = text.lstrip().startswith(("=", "+", "-", "@")) and not text[1:].isdecimal()
    return "'" + text if is_formula or text.startswith(("\t", "\r")) else text
