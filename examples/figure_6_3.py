"""Sutton and Barto's Figure 6.3: interim and asymptotic returns on the cliff, against alpha."""

import matplotlib.pyplot as plt
import numpy as np

import tdlab as td

cliff = td.problems.cliff_walking()
alpha = td.sweep(np.arange(2, 21) / 20)
learners = {
    "Sarsa": td.Sarsa(alpha, epsilon=0.1),
    "Q-learning": td.QLearning(alpha, epsilon=0.1),
    "Expected Sarsa": td.ExpectedSarsa(alpha, epsilon=0.1),
}
studies = {
    "First 100 episodes": td.compare(cliff, learners, episodes=100, runs=50_000, checkpoints=[100]),
    "100,000 episodes": td.compare(cliff, learners, episodes=100_000, runs=10),
}

figure, axes = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
for ax, (title, study) in zip(axes, studies.items(), strict=True):
    print(study.summary(over="auc"))
    td.plot.sensitivity(study, over="auc", ax=ax).set(title=title, ylim=(-160, 0))
figure.savefig("figure_6_3.png")
