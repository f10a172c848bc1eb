"""The reinforcement-learning policy: features, network and trainers."""
