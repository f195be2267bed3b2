"""The entry point that `gym.make` calls for every registered world."""

from gridworlds.env.table_env import TableEnv
from gridworlds.table.world import World


def make_env(
    world: World | str,
    render_mode: str | None = None,
    autoreset_mode: object = None,
    **options: object,
) -> TableEnv:
    """Create the env of a world. Gymnasium adds the step limit.

    Args:
        world: A `World`, or the "module:function" that builds one from `options`.
        render_mode: None, "human", "ansi" or "rgb_array".
        autoreset_mode: Must be None. For sync and async envs, `gym.make_vec` passes this option
            to each copy instead of applying it.
        **options: The options of the world.

    Raises:
        ValueError: If `autoreset_mode` is given, or an option is unknown or invalid.
    """
    if autoreset_mode is not None:
        mode = getattr(autoreset_mode, "value", autoreset_mode)
        raise ValueError(
            "autoreset_mode is not an option of a single env. Pass it to gym.make_vec; with "
            "vectorization_mode='sync' or 'async', pass it as "
            f"vector_kwargs={{'autoreset_mode': {mode!r}}}."
        )
    return TableEnv(world, render_mode, **options)


make_env.metadata = TableEnv.metadata  # type: ignore[attr-defined]
