"""k-means on Kiln alone: it draws the points, seeds the centres as k-means++ does, and moves them."""

import numpy as np

import kiln

POINTS, CLUSTERS, AXES = 3000, 6, 4

DRAW = """
truth = 50 * normal(1, (k, d))
x = truth[random_bits(2, n) % k] + normal(3, (n, d))
centres = zeros((k, d))
gaps = full(n, 1e30)
"""

# A point becomes the next centre in proportion to its squared distance from the nearest so far.
SEED = """
centres[step] = x[sample(log(gaps), 4, offset=step)]
gaps = minimum(gaps, sum((x - centres[step]) ** 2, -1))
"""

MOVE = """
_nearest = argmin(sum((x[:, None] - centres) ** 2, -1), 1)
_counts = bincount(_nearest, centres.shape[0])[:, None]
centres = where(_counts > 0, scatter_add(zeros(centres.shape), _nearest, x) / _counts, centres)
"""

truth, x, centres, gaps = kiln.eval(DRAW, n=POINTS, k=CLUSTERS, d=AXES)
for step in range(CLUSTERS):
    kiln.eval(SEED, x=x, centres=centres, gaps=gaps, step=step)
for _ in range(5):
    kiln.eval(MOVE, x=x, centres=centres)

error = kiln.eval("y = max(min(sqrt(sum((a[:, None] - b) ** 2, -1)), 1))", a=truth, b=centres).numpy()
np.testing.assert_array_less(error, 0.3)
print(f"The centres agree with those that the points were drawn around, to {error:.2f}")
