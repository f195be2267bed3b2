"""Planners, evaluators and learners for any env that exposes its model as `.P`."""

from agents.core.errors import ConvergenceError, UnboundedError
from agents.core.mdp import MDP
from agents.core.solution import Iteration, Solution
from agents.evaluation.assess import Assessment, assess
from agents.evaluation.check_model import ModelCheck, check_model
from agents.evaluation.estimate import Estimate
from agents.evaluation.occupancy import Occupancy, occupancy
from agents.evaluation.rollout import Rollout, rollout
from agents.evaluation.trajectories import Trajectories, Trajectory
from agents.learning.combine_runs import combine_runs
from agents.learning.double_q_learning import double_q_learning
from agents.learning.dyna_q import dyna_q
from agents.learning.expected_sarsa import expected_sarsa
from agents.learning.learned import Checkpoint, Learned
from agents.learning.monte_carlo import monte_carlo
from agents.learning.monte_carlo_prediction import monte_carlo_prediction
from agents.learning.q_learning import q_learning
from agents.learning.record_learning import RecordLearning
from agents.learning.runtime.curves import Curves
from agents.learning.sarsa import sarsa
from agents.learning.td_prediction import td_prediction
from agents.planning.average_reward import average_reward
from agents.planning.backward_induction import backward_induction
from agents.planning.modified_policy_iteration import modified_policy_iteration
from agents.planning.policy_evaluation import policy_evaluation
from agents.planning.policy_improvement import policy_improvement
from agents.planning.policy_iteration import policy_iteration
from agents.planning.prioritized_sweeping import prioritized_sweeping
from agents.planning.q_value_iteration import q_value_iteration
from agents.planning.soft_value_iteration import soft_value_iteration
from agents.planning.solve import solve
from agents.planning.support.average import AverageReward
from agents.planning.support.soft import SoftSolution
from agents.planning.value_iteration import value_iteration

__all__ = [
    "MDP",
    "Assessment",
    "AverageReward",
    "Checkpoint",
    "ConvergenceError",
    "Curves",
    "Estimate",
    "Iteration",
    "Learned",
    "ModelCheck",
    "Occupancy",
    "RecordLearning",
    "Rollout",
    "SoftSolution",
    "Solution",
    "Trajectories",
    "Trajectory",
    "UnboundedError",
    "assess",
    "average_reward",
    "backward_induction",
    "check_model",
    "combine_runs",
    "double_q_learning",
    "dyna_q",
    "expected_sarsa",
    "modified_policy_iteration",
    "monte_carlo",
    "monte_carlo_prediction",
    "occupancy",
    "policy_evaluation",
    "policy_improvement",
    "policy_iteration",
    "prioritized_sweeping",
    "q_learning",
    "q_value_iteration",
    "rollout",
    "sarsa",
    "soft_value_iteration",
    "solve",
    "td_prediction",
    "value_iteration",
]
