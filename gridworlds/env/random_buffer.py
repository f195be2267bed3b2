"""Buffered random numbers, with no visible effect on the state of `np_random`."""

import gymnasium as gym
import numpy as np

# One NumPy call takes as long as the rest of a step. A larger buffer would slow seeded resets.
_BUFFER_SIZE = 512
_PCG64_PERIOD = 2**128  # Gymnasium's generators are PCG64.


class BufferedRandomEnv(gym.Env[int, int]):
    """An env whose `_draw_uniform()` returns the successive values of `np_random.random()`.

    The values are buffered while only the env references the generator. Reading `np_random`
    rewinds the generator over the unused values and disables buffering, because the caller may
    save or restore its state. A seeded reset creates a new generator and enables buffering again.
    """

    def __init__(self) -> None:
        self._uniforms: list[float] = []
        """The buffered numbers, in reverse order."""
        self._generator_is_shared = False

    @property
    def np_random(self) -> np.random.Generator:
        """The env's generator, in the state that it would have without buffering."""
        generator = super().np_random
        if self._uniforms:
            assert isinstance(generator.bit_generator, np.random.PCG64)
            generator.bit_generator.advance(_PCG64_PERIOD - len(self._uniforms))
        self._uniforms, self._generator_is_shared = [], True
        return generator

    @np_random.setter
    def np_random(self, generator: np.random.Generator) -> None:
        self._np_random, self._np_random_seed = generator, -1
        self._uniforms, self._generator_is_shared = [], True

    def _set_seed(self, seed: int) -> None:
        super().reset(seed=seed)
        self._uniforms, self._generator_is_shared = [], False

    def _draw_uniform(self) -> float:
        if not self._uniforms:
            generator = self._np_random or super().np_random
            if self._generator_is_shared:
                return generator.random()
            self._uniforms = generator.random(_BUFFER_SIZE)[::-1].tolist()
        return self._uniforms.pop()
