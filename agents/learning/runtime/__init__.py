"""The machinery that the learners share: argument handling, env access and recording."""
