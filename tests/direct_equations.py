"""The clustering paper's equations, computed directly with whole matrices. The window benchmark uses them too."""

import numpy as np
from scipy.spatial.distance import cdist


def direct_clustering(points, k, centre_distance, iterations):
    squared, dot = cdist(points, points, "sqeuclidean"), points @ points.T
    kernel = 0.95 * np.exp(-squared / 2) + 0.05 * dot * (dot + 1)  # Eq. 10.
    np.fill_diagonal(squared, np.inf)
    rho = np.take_along_axis(kernel, np.argpartition(squared, k)[:, :k], axis=1).sum(axis=1)  # Eq. 11.
    mahalanobis = cdist(points, points, "mahalanobis")
    delta = np.where(rho > rho[:, None], mahalanobis, np.inf).min(axis=1)  # Eq. 12.
    delta[rho.argmax()] = mahalanobis[rho.argmax()].max()
    centres = points[(rho / k > 0.3) & (delta > centre_distance * delta.max())]
    weights = np.ones(len(centres))
    for _ in range(iterations):
        distance = np.sqrt(2 * (1 - np.exp(-cdist(points, centres, "sqeuclidean")))) * weights**2  # Eq. 15.
        labels = np.unique(distance.argmin(axis=1), return_inverse=True)[1]
        members = [labels == c for c in range(labels.max() + 1)]
        centres = np.array([points[rows].mean(axis=0) for rows in members])
        room = np.array([rho.max() - rho[rows].mean() for rows in members])
        weights = np.ptp(rho) / np.maximum(room, 1e-3 * np.ptp(rho))  # Eq. 14, kept off its pole.
    return rho, delta, labels
