"""Defines every button with its key and its action, for both the panel and the keyboard."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from agents.app.explorer.saving import save_map
from agents.app.explorer.state import Explorer
from gridworlds.drawing.inputs.number_format import format_short, format_signed, use_unicode_minus
from gridworlds.table.layout import EXIT, FLOOR, GOAL, HOLE, START, WALL

MOVES = {"left": (0, -1), "up": (-1, 0), "down": (1, 0), "right": (0, 1)}


@dataclass(frozen=True)
class Button:
    key: str
    """pygame's name of the key, optionally prefixed with "shift+"."""
    label: str
    press: Callable[[], None] = field(compare=False)
    is_active: bool = False


class Stepper(NamedTuple):
    label: str
    value_text: str
    decrement: Button
    increment: Button


type Row = tuple[Button, ...] | Stepper


class Section(NamedTuple):
    title: str
    rows: tuple[Row, ...]


def build_sections(explorer: Explorer, screenshot: Callable[[], None]) -> tuple[Section, ...]:
    """Build the controls for the current state of `explorer`."""

    def create_step_button(key: str, label: str, name: str) -> Button:
        return Button(key, label, partial(explorer.run_planner_step, name))

    def create_layer_button(key: str, label: str) -> Button:
        name = label.lower()
        return Button(key, label, partial(explorer.toggle_layer, name), name in explorer.layers)

    def create_brush_button(key: str, label: str, symbol: bytes) -> Button:
        return Button(key, label, partial(explorer.select_brush, symbol), explorer.brush == symbol)

    def create_stepper(
        key: str, label: str, value_text: str, adjust: Callable[[int], None]
    ) -> Stepper:
        decrement = Button(f"shift+{key}", "−", partial(adjust, -1))
        return Stepper(
            label, use_unicode_minus(value_text), decrement, Button(key, "+", partial(adjust, 1))
        )

    run = Button("space", "Run", explorer.toggle_running, explorer.running)
    layers = (
        create_layer_button("1", "Values"),
        create_layer_button("2", "Policy"),
        create_layer_button("3", "Q"),
        create_layer_button("4", "Rewards"),
    )
    arrows = tuple(
        Button(key, "", partial(explorer.move_agent, move)) for key, move in MOVES.items()
    )
    play = Button("p", "Play the policy", explorer.toggle_playing, explorer.playing)
    switch = Button(
        "tab",
        "Plan, from the model" if explorer.learner else "Learn, from experience",
        explorer.toggle_learning,
    )

    if explorer.learner:
        settings = explorer.settings
        move = Button("v", "Move", partial(explorer.learn, False))
        episode = Button("e", "Episode", partial(explorer.learn, True))
        learning = (
            create_stepper("a", "", settings.method, explorer.cycle_method),
            (run, move, episode, Button("r", "Reset", explorer.reset_learner)),
            create_stepper("b", "Step size α", format_short(settings.alpha), explorer.adjust_alpha),
            create_stepper(
                "j", "Exploration ε", format_short(settings.epsilon), explorer.adjust_epsilon
            ),
        )
        methods = [Section("Learner", learning)]
        agent_rows: tuple[Row, ...] = ()
    else:
        sweep, reset = (
            create_step_button("v", "Sweep", "sweep"),
            create_step_button("r", "Reset", "reset"),
        )
        policy_iteration = (
            create_step_button("e", "Evaluate", "evaluate"),
            create_step_button("i", "Improve", "improve"),
        )
        methods = [
            Section(
                "Value iteration", ((run, sweep, reset, create_step_button("o", "Solve", "solve")),)
            ),
            Section(
                "Policy iteration",
                ((*policy_iteration, create_step_button("t", "Sweep", "sweep_policy_evaluation")),),
            ),
        ]
        agent_rows = (arrows, (play, Button("n", "New episode", explorer.start_episode)))

    steppers = [create_stepper("d", "Discount γ", f"{explorer.gamma:.6g}", explorer.adjust_gamma)]
    cells: tuple[Row, ...] = ()
    files = [Button("c", "Screenshot", screenshot)]
    if grid := explorer.grid:
        steppers += [
            create_stepper("l", "Slip", format_short(grid.noise), explorer.adjust_slip),
            create_stepper(
                "k", "Step reward", format_signed(grid.step_reward), explorer.adjust_step_reward
            ),
        ]
        undo = Button("u", "Undo", explorer.undo)
        cells = (
            (
                create_brush_button("w", "Wall", WALL),
                create_brush_button("h", "Hole", HOLE),
                create_brush_button("g", "Goal", GOAL),
            ),
            (
                create_brush_button("s", "Start", START),
                create_brush_button("f", "Floor", FLOOR),
                create_brush_button("x", "Exit", EXIT),
                undo,
            ),
            create_stepper(
                "y",
                "New exit's reward",
                format_signed(explorer.exit_reward),
                explorer.adjust_exit_reward,
            ),
        )
        files += [Button("m", "Save map", partial(save_map, explorer))]
    all_sections = (
        Section("", ((switch,),)),
        *methods,
        Section("Show", (layers,)),
        Section("World", tuple(steppers)),
        Section("Click a cell to set it to", cells),
        Section("Agent", agent_rows),
        Section("Window", ((*files, Button("escape", "Quit", explorer.quit)),)),
    )
    return tuple(section for section in all_sections if section.rows)
