"""TD with experience replay on a random MDP: six settings, 100 runs of a million steps each."""

import tdlab as td

mdp = td.problems.garnet(n_states=50, n_actions=4, branching=5, gamma=0.95, seed=0)
learner = td.ReplayTD(
    alpha=0.5, buffer_size=td.sweep([1, 100, 10_000]), batch_size=td.sweep([1, 32])
)
result = td.simulate(mdp.with_policy("uniform"), learner, steps=1_000_000, runs=100, seed=0)
print(result.summary())
