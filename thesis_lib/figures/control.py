"""Plot a control policy, given as its action in each grid state of the environment."""

from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.image import AxesImage

from ..rollouts.environments import Maze, MountainCar

MAZE_PATH_COLOUR = "#0072B2"
MAZE_TIMEOUT_COLOUR = "#D55E00"


def plot_car_policy(
    ax: Axes, car: MountainCar, action_table: np.ndarray, name: str, start_position: float = -0.5
) -> AxesImage:
    """Plot the throttle by position and velocity, and the path from rest at `start_position`.

    The default, the valley floor, is the hardest start, so the path gets twice `car.horizon`.
    Return the image of the throttles, for a colour bar.
    """
    throttles = car.get_throttles(action_table).reshape(car.BIN_COUNT, car.BIN_COUNT).T
    image = ax.imshow(
        throttles,
        cmap="PuOr_r",
        vmin=-1,
        vmax=1,
        alpha=0.6,
        aspect="auto",
        origin="lower",
        extent=(car.MIN_POSITION, car.MAX_POSITION, -car.MAX_SPEED, car.MAX_SPEED),
    )
    states = replace(car, horizon=2 * car.horizon).trace_path(start_position, action_table)
    ax.plot(states[:, 0], states[:, 1], "k-o", markevery=[0], markersize=5)
    outcome = f"{len(states) - 1} steps" if car.is_at_goal(states)[-1] else "stuck"
    ax.set_title(f"{name}: {outcome}")
    ax.axvline(car.GOAL_POSITION, color="k", linestyle=":")
    ax.set(xlabel="position (dotted: the goal)", ylabel="velocity", yticks=[-0.05, 0, 0.05])
    ax.grid(visible=False)
    ax.label_outer()
    return image


def plot_maze_paths(ax: Axes, maze: Maze, action_table: np.ndarray) -> None:
    """Plot the cell costs, darker where higher, and a path from each cell of the first column.

    A cross marks the end of a path that timed out.
    """
    ax.imshow(maze.cell_costs, cmap="Greys", norm=LogNorm(vmin=1, vmax=300))
    for start_row in range(len(maze.cell_costs)):
        cells = maze.trace_path(start_row, action_table)
        ax.plot(cells[:, 1], cells[:, 0], color=MAZE_PATH_COLOUR, alpha=0.45, linewidth=1.8)
        if not maze.is_at_goal(cells)[-1]:
            ax.plot(cells[-1, 1], cells[-1, 0], "X", color=MAZE_TIMEOUT_COLOUR, zorder=3)
    ax.set(xticks=[], yticks=[])
    ax.spines[:].set_visible(True)
