"""The numbers that make the page and a figure draw a scene alike. The page imports them as `looks.js`."""

import json

GROUND = "#0b0e13"
YAW, PITCH = 0.6, 0.45  # of a 3D world as it is first shown, in radians
FOG = 0.85  # the share of the ground's colour in the farthest things
FACE_SHADOWS = (0.35, 0.18, 0.0)  # the same for a box's face, by the axis that it looks along
EDGE_SHADOW = 0.45
BORDER = "#909cb080"  # of polygons that a field colours
PLAIN_FILL = 0.4  # the opacity of polygons that no field colours
WIDEST_DOT = 14  # pixels


def as_script() -> str:
    return "".join(
        f"export const {name} = {json.dumps(value)};\n" for name, value in globals().items() if name.isupper()
    )
