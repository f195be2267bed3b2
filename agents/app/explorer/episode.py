"""The episode that the explorer displays."""

from gridworlds.env import TableEnv


class EpisodeRecord:
    """The current state and the running totals of an episode."""

    def __init__(self, state: int) -> None:
        self.state = state
        self.last_move: tuple[int, int, float] | None = None
        self.steps, self.total_reward, self.ended = 0, 0.0, False

    def record(self, action: int, reward: float, next_state: int, ended: bool) -> None:
        self.last_move = self.state, action, reward
        self.state, self.ended = next_state, ended
        self.steps += 1
        self.total_reward += reward


class Episode(EpisodeRecord):
    """An episode whose actions come from the user or from the planner's policy."""

    def __init__(self, env: TableEnv, seed: int) -> None:
        super().__init__(env.reset(seed=seed)[0])
        self.env = env

    @property
    def actions(self) -> list[int]:
        """The actions that are available in the current state."""
        return self.env.action_masks().nonzero()[0].tolist()

    def step(self, action: int) -> None:
        state, reward, ended, _, _ = self.env.step(action)
        self.record(action, reward, state, ended)

    def continue_in(self, env: TableEnv, seed: int) -> None:
        """Continue the episode from the same state in `env`, the edited world."""
        env.reset(seed=seed)
        self.env, env.s = env, self.state
