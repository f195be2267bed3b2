"""What planners, graders and learners share: the model, results, errors and argument checks."""
