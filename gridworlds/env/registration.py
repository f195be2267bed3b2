"""Register the worlds with Gymnasium."""

import gymnasium as gym

# id: ("module:function" in gridworlds.worlds, step limit, options). The step limit cannot depend
# on the options, so it is generous, or None if the episode length varies too widely with them.
WORLDS: dict[str, tuple[str, int | None, dict[str, object]]] = {
    "BanditWalk-v0": ("walk:walk", 100_000, {"n_states": 1, "p_stay": 0, "p_backward": 0}),
    "BanditSlipperyWalk-v0": (
        "walk:walk",
        100_000,
        {"n_states": 1, "p_stay": 0, "p_backward": 0.2},
    ),
    "RandomWalk-v0": ("walk:walk", None, {"p_stay": 0, "p_backward": 0.5}),
    "RandomWalk19-v0": (
        "walk:walk",
        None,
        {"n_states": 19, "p_stay": 0, "p_backward": 0.5, "left_reward": -1},
    ),
    "SlipperyWalkFive-v0": ("walk:walk", 100_000, {}),
    "SlipperyWalkSeven-v0": ("walk:walk", 100_000, {"n_states": 7}),
    "FrozenLakeClassic-v0": ("lake:frozen_lake", 100, {}),
    "FrozenLakeClassic8x8-v0": ("lake:frozen_lake", 200, {"map_name": "8x8"}),
    "FrozenLakeDeterministic-v0": ("lake:frozen_lake", 100, {"is_slippery": False}),
    "FrozenLakeShaped-v0": (
        "lake:frozen_lake",
        100,
        {"success_rate": 0.8, "reward_schedule": (1, -1, -0.01)},
    ),
    "FrozenLakeRandom-v0": ("lake:random_lake", None, {}),
    "RussellNorvigGridworld-v0": ("russell_norvig:russell_norvig", 100, {}),
    "GridWorld-v0": ("bootcamp:gridworld", 100, {}),
    "SlipperyGridWorld-v0": ("bootcamp:gridworld", 100, {"noise": 0.2}),
    "StudentDilemma-v0": ("students:dilemma", 100, {}),
    "SilverStudent-v0": ("students:silver", 1000, {}),
    "JumpGridworld-v0": ("sutton_barto:jump", 1000, {}),
    "CornerGridworld-v0": ("sutton_barto:corner", 1000, {}),
    "WindyGridWorld-v0": ("sutton_barto:windy", 1000, {}),
    "CliffGridWorld-v0": ("sutton_barto:cliff", 1000, {}),
    "DynaMaze-v0": ("sutton_barto:dyna_maze", 1000, {}),
    "JacksCarRental-v0": ("car_rental:car_rental", 1000, {}),
    "GamblersProblem-v0": ("gambler:gambler", 20_000, {}),
    "Racetrack-v0": ("racetrack:racetrack", 5000, {}),
    "MaximizationBias-v0": ("maximization_bias:maximization_bias", 100, {}),
    "BlackjackClassic-v0": ("blackjack:blackjack", None, {}),
    "AccessControl-v0": ("access_control:access_control", 1000, {}),
    "BookGrid-v0": ("berkeley:book", 1000, {}),
    "BridgeGrid-v0": ("berkeley:bridge", 1000, {}),
    "DiscountGrid-v0": ("berkeley:discount", 1000, {}),
    "Forest-v0": ("forest:forest", 1000, {}),
    "RiverSwim-v0": ("river_swim:river_swim", 1000, {}),
    "DeepSea-v0": ("deep_sea:deep_sea", None, {}),
    "FourRoomsGrid-v0": ("four_rooms:four_rooms", 1000, {}),
    "Garnet-v0": ("garnet:garnet", 1000, {}),
    "Inventory-v0": ("inventory:inventory", 1000, {}),
    "CustomGrid-v0": ("custom:custom_grid", None, {}),
    "CustomMDP-v0": ("custom:custom_mdp", None, {}),
}


def register_worlds() -> None:
    """Register every id in `WORLDS`."""
    for env_id, (function, step_limit, options) in WORLDS.items():
        gym.register(
            env_id,
            entry_point="gridworlds.env.making:make_env",
            vector_entry_point="gridworlds.env.vector:TableVectorEnv",
            kwargs={"world": f"gridworlds.worlds.{function}", **options},
            max_episode_steps=step_limit,
            # The env makes these checks itself. More wrappers would slow it and hide `env.env.P`.
            # Published code for the walks reads `env.env.P`, which needs exactly one wrapper.
            order_enforce=function == "walk:walk" and step_limit is None,
            disable_env_checker=True,
        )
