"""What the planners share: validation, recording, stopping and building the result."""
