"""The methods behind `solve`. `dispatch` selects one, and `agents.bounds` verifies its result."""
