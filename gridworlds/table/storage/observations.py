"""The saved form of a model's observation wrappers: their space and each state's observation."""

import json
from copy import deepcopy
from typing import Any

from gymnasium import spaces

from gridworlds.table.storage.archive import check_metadata_size
from gridworlds.table.storage.values import Decoder, Encoder
from gridworlds.table.types import Observation
from gridworlds.table.world import Observer


class StoredObserver:
    """An `Observer` that lists its observations, or holds the reason why they are unknown."""

    def __init__(self, name: str, space: object, observations: list[Observation] | str) -> None:
        self.name, self.space, self._observations = name, space, observations

    def observation(self, state: int) -> Observation:
        """Return a copy of the observation in the state with index `state`."""
        if isinstance(self._observations, str):
            raise ValueError(self._observations)
        return deepcopy(self._observations[state])


def encode_observer(observer: Observer, state_count: int, encoder: Encoder) -> dict[str, Any]:
    """Return `observer` as JSON data."""
    data = {"wrapper": observer.name, "space": _encode_space(observer.space, encoder)}
    try:
        first = observer.observation(0)
    except ValueError as error:  # The observation depends on more than the state.
        return data | {"values": None, "error": str(error)}
    check_metadata_size(state_count * len(json.dumps(encoder.encode(first))))
    values = [encoder.encode(observer.observation(state)) for state in range(state_count)]
    return data | {"values": values, "error": None}


def decode_observer(data: dict[str, Any], state_count: int, decoder: Decoder) -> Observer:
    """Return the observer that `encode_observer` encoded."""
    space = _decode_space(data["space"], decoder)
    if data["values"] is None:
        return StoredObserver(data["wrapper"], space, str(data["error"]))
    if len(data["values"]) != state_count:
        raise ValueError("it does not have one observation per state")
    return StoredObserver(data["wrapper"], space, [*map(decoder.decode, data["values"])])


def _encode_space(space: object, encoder: Encoder) -> Any:
    match space:
        case None:
            return None
        case spaces.Discrete():
            return {
                "type": "discrete",
                "n": int(space.n),
                "start": int(space.start),
                "dtype": space.dtype.str,
            }
        case spaces.Box():
            return {
                "type": "box",
                "low": encoder.encode(space.low),
                "high": encoder.encode(space.high),
            }
        case spaces.MultiDiscrete():
            counts, start = encoder.encode(space.nvec), encoder.encode(space.start)
            return {"type": "multi_discrete", "n": counts, "start": start}
        case spaces.MultiBinary():
            return {"type": "multi_binary", "n": encoder.encode(space.n)}
        case spaces.Text():
            lengths = [space.min_length, space.max_length]
            return {"type": "text", "lengths": lengths, "characters": space.characters}
        case spaces.Tuple():
            return {"type": "tuple", "spaces": [_encode_space(part, encoder) for part in space]}
        case spaces.Dict():
            parts = [_encode_space(part, encoder) for part in space.values()]
            return {"type": "dict", "keys": encoder.encode(tuple(space.keys())), "spaces": parts}
    raise ValueError(
        f"Cannot save the observation space {space!r:.100}. Save the model of the env without "
        "its observation wrappers."
    )


def _decode_space(data: Any, decoder: Decoder) -> Any:
    if data is None:
        return None
    parts = [_decode_space(part, decoder) for part in data.get("spaces", ())]
    match data["type"]:
        case "discrete":
            return spaces.Discrete(data["n"], start=data["start"], dtype=data["dtype"])
        case "box":
            low = decoder.decode(data["low"])
            return spaces.Box(low, decoder.decode(data["high"]), dtype=low.dtype)
        case "multi_discrete":
            counts = decoder.decode(data["n"])
            return spaces.MultiDiscrete(counts, counts.dtype, start=decoder.decode(data["start"]))
        case "multi_binary":
            return spaces.MultiBinary(decoder.decode(data["n"]))
        case "text":
            min_length, max_length = data["lengths"]
            return spaces.Text(max_length, min_length=min_length, charset=data["characters"])
        case "tuple":
            return spaces.Tuple(parts)
        case "dict":
            return spaces.Dict(list(zip(decoder.decode(data["keys"]), parts, strict=True)))
    raise ValueError(f"the observation space has the unknown type {data['type']!r}")
