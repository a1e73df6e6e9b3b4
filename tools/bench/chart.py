"""Each row's speed-up as a dot, in SVG."""

import math

WIDTH, LEFT, RIGHT, TOP, BOTTOM, BAND = 790, 140, 30, 52, 50, 34
AHEAD, BEHIND, GRID, INK = "#1f6fb5", "#d1600f", "#dddddd", "#222222"


def _text(x: float, y: float, anchor: str, words: str) -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" fill="{INK}">{words}</text>'


def speed_up_chart(families: dict[str, list[float]], device: str) -> str:
    doublings = [math.log2(ratio) for ratios in families.values() for ratio in ratios]
    first, last = math.floor(min(*doublings, -1)), math.ceil(max(*doublings, 1))
    axis = TOP + BAND * len(families)

    def x_of(doubling: float) -> float:
        return round(LEFT + (WIDTH - LEFT - RIGHT) * (doubling - first) / (last - first), 1)

    shapes = [
        '<rect width="100%" height="100%" fill="white"/>',
        _text(WIDTH / 2, 20, "middle", f"Kiln beside the best peer of each row, on an {device}"),
        _text(x_of(0) - 8, TOP - 8, "end", "← Kiln is slower"),
        _text(x_of(0) + 8, TOP - 8, "start", "Kiln is faster →"),
        _text((LEFT + WIDTH - RIGHT) / 2, axis + 40, "middle", "The best peer's time divided by Kiln's"),
    ]
    for tick in range(first, last + 1):
        shapes.append(f'<path d="M{x_of(tick)} {TOP}V{axis}" stroke="{GRID if tick else INK}"/>')
        shapes.append(_text(x_of(tick), axis + 18, "middle", str(2**tick) if tick >= 0 else f"1/{2**-tick}"))
    for band, (name, ratios) in enumerate(families.items()):
        y = TOP + BAND * (band + 0.5)
        shapes.append(_text(LEFT - 12, y + 4, "end", name))
        for rank, ratio in enumerate(sorted(ratios)):
            # Neighbours take turns at three heights, so that none hides another.
            place = f'cx="{x_of(math.log2(ratio))}" cy="{y + 7 * ((rank + 1) % 3 - 1)}"'
            shapes.append(f'<circle {place} r="4" fill="{AHEAD if ratio >= 1 else BEHIND}" opacity="0.8"/>')
    size = f'width="{WIDTH}" height="{axis + BOTTOM}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    return "\n".join([opening, *shapes, "</svg>\n"])
