"""A graph as SVG, for notebooks: one row for each node, in order, and an arc for each value that skips rows."""

from typing import Any
from xml.sax.saxutils import escape

MOST_ROWS = 400
ROW, BOX, MARGIN, LETTER = 34, 22, 130, 7.3
FILLS = {"input": "#d8ecd8", "output": "#f6e2c8", "state": "#e6dcf2", "op": "#e4ebf5"}


def _edge(source: int, target: int) -> str:
    top, bottom = source * ROW + BOX / 2, target * ROW + BOX / 2
    if target == source + 1:
        return f"M{MARGIN + 20},{top + BOX / 2}V{bottom - BOX / 2}"
    bend = MARGIN - min(MARGIN * 1.25, 18 * (target - source) ** 0.6)
    return f"M{MARGIN},{top}C{bend:.0f},{top} {bend:.0f},{bottom} {MARGIN},{bottom}"


def draw(outline: list[Any]) -> str:
    """`outline` has each row's kind, name, origin and type, and the values that it reads and makes."""
    rows = outline[:MOST_ROWS]
    box = 16 + LETTER * max((len(row[1]) for row in rows), default=0)
    captions = [f"{type_}  {origin}" for _, _, origin, type_, _, _ in rows]
    makers: dict[int, int] = {}
    shapes = []
    for index, (kind, name, _, _, read, made) in enumerate(rows):
        for source in sorted({makers[value] for value in read if value in makers}):
            shapes.append(f'<path d="{_edge(source, index)}" fill="none" stroke="#778" marker-end="url(#head)"/>')
        makers.update(dict.fromkeys(made, index))
        y = index * ROW
        shapes += [
            f'<rect x="{MARGIN}" y="{y}" width="{box:.0f}" height="{BOX}" rx="5" fill="{FILLS[kind]}"/>',
            f'<text x="{MARGIN + 8}" y="{y + 15}">{escape(name)}</text>',
            f'<text x="{MARGIN + box + 8:.0f}" y="{y + 15}" fill="#556">{escape(captions[index])}</text>',
        ]
    if len(outline) > len(rows):
        shapes.append(f'<text y="{len(rows) * ROW + 8}">{len(outline) - len(rows)} more: see to_text()</text>')
    width = MARGIN + box + 16 + LETTER * max(map(len, captions), default=0)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{len(rows) * ROW + 16}" '
        'font-family="monospace" font-size="12" style="background:white;white-space:pre">'
        '<marker id="head" markerWidth="6" markerHeight="6" refX="6" refY="3" orient="auto">'
        f'<path d="M0,0L6,3L0,6" fill="#778"/></marker>{"".join(shapes)}</svg>'
    )
