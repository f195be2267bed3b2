"""The saved form of a layout. The JSON keys are part of the file format, and never change."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gridworlds.table.layout import ChartLayout, GraphLayout, GridLayout, Layout, MapLayout
from gridworlds.table.storage.values import Decoder, Encoder


def encode_layout(layout: Layout, encoder: Encoder) -> dict[str, Any]:
    """Return `layout` as JSON data."""

    def encode_items(mapping: Mapping[Any, Any]) -> Any:
        return encoder.encode(tuple(mapping.items()))

    match layout:
        case GridLayout():
            return {
                "type": "grid",
                "rows": [row.tobytes().decode("latin-1") for row in layout.cells.astype("S1")],
                "action_steps": encoder.encode(layout.moves),
                "action_steps_by_state": encoder.encode(layout.turns),
                "printed_rewards": encode_items(layout.payoffs),
                "wind": encoder.encode(layout.wind),
                "jumps": encode_items(layout.jumps),
                "walls_between": encoder.encode(layout.fences),
                "cell_names": encode_items(layout.signs),
            }
        case GraphLayout():
            return {
                "type": "graph",
                "state_positions": encoder.encode(layout.positions),
                "action_positions": encode_items(layout.choices),
                "terminal_positions": encode_items(layout.copies),
            }
        case ChartLayout():
            return {
                "type": "chart",
                "state_axis": layout.state_label,
                "action_axis": layout.action_label,
                "action_amounts": encoder.encode(layout.action_amounts),
            }
    return {
        "type": "heatmap",
        "axes": encoder.encode(layout.over),
        "selection": encode_items(layout.where),
        "background": layout.ground and encode_layout(layout.ground, encoder),
        "level_names": encode_items({name: dict(v) for name, v in layout.labels.items()}),
        "action_axis": layout.action_label,
        "action_amounts": encoder.encode(layout.action_amounts),
        "action_names": encoder.encode(layout.action_names),
    }


def decode_layout(data: dict[str, Any], decoder: Decoder) -> Any:
    """Return the layout that `encode_layout` encoded."""

    def read(key: str) -> Any:
        return decoder.decode(data[key])

    match data["type"]:
        case "grid":
            rows = [np.frombuffer(row.encode("latin-1"), "S1") for row in data["rows"]]
            return GridLayout(
                cells=np.stack(rows),
                moves=read("action_steps"),
                turns=read("action_steps_by_state"),
                payoffs=dict(read("printed_rewards")),
                wind=read("wind"),
                jumps=dict(read("jumps")),
                fences=read("walls_between"),
                signs=dict(read("cell_names")),
            )
        case "graph":
            return GraphLayout(
                positions=read("state_positions"),
                choices=dict(read("action_positions")),
                copies=dict(read("terminal_positions")),
            )
        case "chart":
            return ChartLayout(read("state_axis"), read("action_axis"), read("action_amounts"))
        case "heatmap":
            return MapLayout(
                over=read("axes"),
                where=dict(read("selection")),
                ground=data["background"] and decode_layout(data["background"], decoder),
                labels=dict(read("level_names")),
                action_label=read("action_axis"),
                action_amounts=read("action_amounts"),
                action_names=read("action_names"),
            )
    raise ValueError(f"the layout has the unknown type {data['type']!r}")
