"""The interactive window of `gridworlds explore`.

`state` holds a `planner` and a `learner`, with no window. `controls` maps keys and buttons to its
methods, `view` renders it, and `loop` connects the three to a window.
"""
