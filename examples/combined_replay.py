"""A large buffer slows Q-learning, unless each batch has the newest transition in it.

The experiment follows Zhang and Sutton (2017), on another map.
"""

import matplotlib.pyplot as plt

import tdlab as td

maze = td.problems.gridworld("""
    ..........#..G
    ..........#...
    ...#......#...
    ...#......#...
    ...#......#...
    ...#......#...
    ...#......#...
    ...#..........
    ...#..........
    S..#..........
""")
sizes = td.sweep([100, 1000, 10_000, 100_000])
learner = td.ReplayQLearning(1.0, sizes, 10, 0.1, scheme=td.sweep(["uniform", "combined"]))
result = td.simulate(
    maze, learner, episodes=400, runs=100, max_episode_steps=5000, checkpoints=range(0, 401, 5)
)
print(result.summary(over="auc"))

figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
td.plot.learning_curves(result.sel(buffer_size=10_000), ax=left)
left.set(title="A buffer of 10,000", ylim=(-300, 0))
td.plot.sensitivity(result, "buffer_size", over="auc", ax=right).set(title="All 400 episodes")
figure.savefig("combined_replay.png")
