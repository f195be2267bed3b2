"""The average reward per step (the gain), and the total reward in excess of it (the bias).

Under any policy, an episode either terminates or stays forever in an end component.

1. `components`: within one component, the optimal gain is the same in all states. For any values
   h, the advantages r + Ph - h average to the gain along any trajectory, because h telescopes. So
   the gain lies between the policy's lowest advantage and the highest of all (Odoni's bounds).
   This holds for periodic chains too.
2. `gain`: collapse each component into one state that can stop and receive its gain. No end
   component remains, and the optimal gain is the optimal total reward.
3. `bias`: a policy's bias is a total reward too, until the return to a reference state of each
   recurrent class. A residual changes it by at most the residual's own total.

`odoni` applies step 1 to the whole model where that suffices. `high_precision` does all three
steps where floating point is not accurate enough.
"""
