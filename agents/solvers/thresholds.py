"""The constants that decide which method a model gets. `dispatch` applies them."""

EXACT_MAX_STATES = 1500
"""Up to this size, the exact solver's linear solves are cheap, and give the textbooks' ties."""
FULL_PRECISION_MAX_STATES = 10_000
"""Up to this size, values are computed to machine precision whatever `tol`, so that all methods
find the same ties. On a larger model, that would double the work."""
MAX_RESIDUAL = 3e-9
"""With a larger residual, a loose `tol` would let visibly worse actions pass as ties."""
MAX_EXPECTED_STEPS = 1e4
"""If the lowest tied actions terminate within this many steps, no faster policy is computed."""

FALLBACK_BACKUPS, EXACT_FALLBACK_BACKUPS = 100, 1000
"""Low estimates of the cost of policy iteration and of the exact solver without numba, in backups
of all pairs. They decide whether compiling another method saves time."""

GRID_MIN_PAIRS = 1500
"""Counting at most three per state. On a smaller model, analyzing the shape costs too much."""
GRID_MAX_ACTIONS, GRID_MAX_SUCCESSORS = 12, 32
"""With more, the wavefront's stencils consist mostly of padding."""
GRID_MIN_REVERSIBLE_FRACTION = 0.6
"""Nearly all edges of a grid have a reverse edge, and few of a flow or a protocol do."""
MIN_STATES_PER_STENCIL = 20
"""On a grid, many states share each stencil. On a queue, where the wavefront is slow, few do."""

NARROW_MAX_WIDTH = 20
"""A graph whose BFS levels are smaller is cheap to factorize, and iteration on it is slow."""
PLANAR_WIDTH_FACTOR = 2.5
"""BFS levels of up to this × √S states indicate a planar graph, which is cheap to factorize."""
WIDE_MIN_SUCCESSORS = 16
"""With this many successors per pair, no graph is narrow, and a search costs too much."""

CHAIN_COST_FRACTION = 1 / 3
"""The cost of solving a model with one policy, relative to that of policy iteration."""
STEP_COST_SWEEP_FRACTION = 0.2
"""The fraction of the cost of policy iteration that sweeps may use before solves assist them."""
MIN_ORDERED_BACKUPS, UNORDERED_MAX_SWEEPS = 16, 600
"""Modified policy iteration stops if its remaining work exceeds the cost of Gauss–Seidel sweeps:
this many backups on a grid-like or deterministic model, and this many policy sweeps on others."""
RELATIVE_ITERATION_MAX_BACKUPS = 150
"""The same limit for the average reward, where the next method costs more."""
EPISODIC_MAX_GAMMA, DIFFUSE_MIN_FRACTION = 0.96, 0.5
"""An episodic model gains little from a state order if this fraction of its pairs has a reward, and
either that fraction can terminate, or its discount is at most the first."""
GRID_DIFFUSE_MIN_FRACTION = 0.95
"""The fraction that must be able to terminate on a grid-like model, such as a lake with holes."""
UNORDERED_MIN_TRANSITIONS = 25_000
"""On a smaller model, modified policy iteration spends most of its time in calls from Python. The
Gauss–Seidel method is a single kernel."""
TRANSIENT_SWEEPS = 100
"""In a directed flow, the span starts to fall only after about this many sweeps."""
