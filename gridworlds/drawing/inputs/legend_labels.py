"""Builds legend labels from the methods of results and the options that differ between them."""

from collections.abc import Sequence
from numbers import Real

import numpy as np

from gridworlds.drawing.inputs.label_format import format_label
from gridworlds.table.plot_data import ValueData

MAX_OPTION_LENGTH = 24

_METHOD_TITLES = {
    "backward_induction": "backward induction",
    "double_q_learning": "double Q-learning",
    "dyna_q": "Dyna-Q",
    "expected_sarsa": "expected SARSA",
    "modified_policy_iteration": "modified policy iteration",
    "monte_carlo": "Monte Carlo",
    "monte_carlo_prediction": "Monte Carlo prediction",
    "policy_iteration": "policy iteration",
    "prioritized_sweeping": "prioritized sweeping",
    "q_learning": "Q-learning",
    "q_value_iteration": "Q-value iteration",
    "sarsa": "SARSA",
    "soft_value_iteration": "soft value iteration",
    "td_prediction": "TD prediction",
    "value_iteration": "value iteration",
}
"""Any other method name is the user's own text, and is shown as given."""
_OPTION_SYMBOLS = {
    "alpha": "α",
    "epsilon": "ε",
    "exploration_bonus": "κ",
    "n_steps": "n",
    "trace": "λ",
}


def build_legend_labels(results: Sequence[ValueData]) -> list[str]:
    """Label each result by its method, and by the options that differ within that method.

    Results that would share a label, such as two seeds, are numbered.
    """
    gammas = {result.gamma for result in results}
    labels = []
    for result in results:
        parts = [_METHOD_TITLES.get(result.method, result.method)]
        same_method = [other for other in results if other.method == result.method]
        for name, value in result.options.items():
            text = _format_option(value)
            if any(_format_option(other.options.get(name)) != text for other in same_method):
                parts.append(f"{_OPTION_SYMBOLS.get(name, name)} = {text}")
        if len(gammas) > 1 and None not in gammas:
            parts.append(f"γ = {result.gamma:.10g}")
        labels.append(", ".join(parts))
    return [
        label if labels.count(label) == 1 else f"{label} #{labels[: index + 1].count(label)}"
        for index, label in enumerate(labels)
    ]


def _format_option(value: object) -> str:
    """Format a number, a schedule as "first→last", or a table by its shape."""
    if isinstance(value, Real) and not isinstance(value, bool):
        return f"{float(value):.6g}"
    if isinstance(value, tuple | list | np.ndarray):
        array = np.asarray(value, dtype=object)
        if array.ndim == 1 and array.size and isinstance(array[0], Real):
            return f"{array[0]:.3g}→{array[-1]:.3g}"
        return f"{'×'.join(map(str, array.shape))} array"
    return format_label(value, MAX_OPTION_LENGTH)
