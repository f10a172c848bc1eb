"""Fit a line by gradient ascent, and plot the climb: `python examples/gradient_ascent.py [PAGE.html]`."""

import sys

import numpy as np

from tapewalk.arrays import Floats
from tapewalk.reports import Section, write_report
from tapewalk.strategies.ascent import Ascent, ascend

random = np.random.default_rng(0)
x = random.uniform(0, 2, 100)
y = 5 + 2 * x + random.standard_normal(100)
inputs = np.column_stack([np.ones_like(x), x])


def objective(theta: Floats) -> tuple[float, Floats]:
    """Minus the mean squared error of the line `theta[0] + theta[1] * x`, and half its gradient."""
    errors = inputs @ theta - y
    return -float(np.mean(errors**2)), -inputs.T @ errors / len(y)


def reward_by_epoch(climb: Ascent) -> Section:
    line = {"type": "scatter", "mode": "lines", "name": "reward", "y": climb.rewards}
    layout = {"xaxis": {"title": {"text": "epoch"}}, "yaxis": {"title": {"text": "reward"}}}
    return Section(
        "Reward by epoch", "The reward is minus the mean squared error.", [{"data": [line], "layout": layout}]
    )


def path_over_surface(climb: Ascent) -> Section:
    intercepts, slopes = np.linspace(-1, 9, 41), np.linspace(-1, 6, 41)
    heights = [[objective(np.array([intercept, slope]))[0] for intercept in intercepts] for slope in slopes]
    surface = {"type": "surface", "x": intercepts, "y": slopes, "z": heights, "opacity": 0.7, "showscale": False}
    path = {"type": "scatter3d", "name": "ascent", "x": climb.path[:, 0], "y": climb.path[:, 1], "z": climb.rewards}
    surface["colorscale"], path["marker"] = "Viridis", {"size": 3, "color": "crimson"}
    titles = {"xaxis": "intercept", "yaxis": "slope", "zaxis": "reward"}
    scene = {axis: {"title": {"text": title}} for axis, title in titles.items()}
    layout = {"height": 600, "scene": {**scene, "camera": {"eye": {"x": -1.0, "y": -1.9, "z": 0.8}}}}
    text = "Each point is an epoch, from an intercept and a slope of zero."
    return Section("The path over the reward surface", text, [{"data": [surface, path], "layout": layout}])


def main(page: str = "gradient_ascent.html") -> None:
    climb = ascend(objective, 2, rate=0.1, epochs=500)
    slope, intercept = np.polyfit(x, y, 1)
    notes = [
        f"Gradient ascent: intercept {climb.theta[0]:.4f}, slope {climb.theta[1]:.4f}",
        f"Least squares:   intercept {intercept:.4f}, slope {slope:.4f}",
    ]
    sections = [reward_by_epoch(climb), path_over_surface(climb)]
    path = write_report(page, {}, title="Fitting a line by gradient ascent", notes=notes, sections=sections)
    print(*notes, f"Plots: {path}", sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:2])
