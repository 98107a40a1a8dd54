"""Slow, obvious versions of docs/definitions.md, for the fast code to be held against."""

import numpy as np
from scipy.special import xlogy


def bag_weights(forest, y, sample_weight=None):
    """Trees x rows: the weight that each tree gave each row."""
    n = len(y)
    if not forest.bootstrap:
        return np.tile(np.ones(n) if sample_weight is None else sample_weight, (len(forest), 1))
    weights = np.array(
        [np.bincount(rows, minlength=n) for rows in forest.estimators_samples_], float
    )
    if getattr(forest, "class_weight", None) == "balanced_subsample":
        for row in weights:
            for label in np.unique(y):
                row[y == label] /= row[y == label].sum() or 1
    return weights


def proximity(forest, X, weights, kind, queries=None):
    """Dense, queries x training rows. `weights` is from `bag_weights`."""
    leaves = forest.apply(X).T
    query_leaves = leaves if queries is None else forest.apply(queries).T
    total = np.zeros((query_leaves.shape[1], len(X)))
    divisor = np.zeros_like(total)
    for tree, weight in enumerate(weights):
        together = query_leaves[tree][:, None] == leaves[tree]
        is_out = (weight == 0)[:, None] if queries is None else np.ones((len(total), 1), bool)
        if kind == "gap":
            total += is_out * together * weight / (together * weight).sum(axis=1, keepdims=True)
            divisor += is_out
        else:
            counts = is_out & (weight == 0) if kind == "oob" else True
            total += counts * together
            divisor += counts
    return total / np.maximum(divisor, 1)


def outlier_scores(P, y, normalize=True):
    n = len(y)
    is_peer = (y[:, None] == y) & ~np.eye(n, dtype=bool)
    raw = np.where(P.any(axis=1), n / (1e-5 + (P**2 * is_peer).sum(axis=1)), np.nan)
    if not normalize:
        return raw
    scores = np.empty(n)
    for label in np.unique(y):
        excess = raw[y == label] - np.nanmedian(raw[y == label])
        scores[y == label] = np.maximum(0, excess / (1e-5 + np.nanmean(np.abs(excess))))
    return scores


def quantile(weights, y, level):
    order = [row for row in np.argsort(y) if weights[row] > 0]
    reached = np.cumsum(weights[order]) >= level - 1e-9
    return y[order][np.argmax(reached)]


def oob_weights(weights, is_covered, classes, bands):
    """Covered rows stand for their band of their class, and then for the class."""
    counts = weights * is_covered
    for label in np.unique(classes):
        is_member = classes == label
        for rows in [*(is_member & (bands == band) for band in np.unique(bands)), is_member]:
            if counts[rows].any():
                counts[rows] *= weights[rows].sum() / counts[rows].sum()
    return counts


def oob_means(per_tree, weights):
    """From trees x rows x slots, the mean over the trees that left each row out; else NaN."""
    is_out = (weights == 0)[:, :, None]
    with np.errstate(invalid="ignore"):
        return (per_tree * is_out).sum(axis=0) / is_out.sum(axis=0)


def node_loss(y, w, criterion):
    """Weight times impurity, summed over the columns of y."""
    loss = 0.0
    for column in y.reshape(len(y), -1).T:
        if criterion in ("gini", "entropy"):
            p = np.bincount(column, w) / w.sum()
            loss += w.sum() * (1 - p @ p if criterion == "gini" else -xlogy(p, p).sum())
        elif criterion == "absolute_error":
            loss += min(w @ np.abs(column - centre) for centre in column)
        elif criterion == "squared_error":
            loss += w @ (column - np.average(column, weights=w)) ** 2
        else:
            loss += w @ xlogy(column, column / np.average(column, weights=w))
    return loss


def split_loss(goes_left, y, w, criterion):
    sides = [side for side in (goes_left, ~goes_left) if side.any()]
    return sum(node_loss(y[side], w[side], criterion) for side in sides)


def best_split_loss(X, y, w, criterion, min_rows=1):
    """Over every threshold of every feature, with NaN on either side; or of no split at all."""
    losses = [node_loss(y, w, criterion)]
    for column in X.T:
        for value in np.unique(column[~np.isnan(column)]):
            for goes_left in (column <= value, ~(column > value)):
                if min_rows <= goes_left.sum() <= len(y) - min_rows:
                    losses.append(split_loss(goes_left, y, w, criterion))
    return min(losses)
