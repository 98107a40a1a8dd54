"""Censored data, and its estimates in slow, obvious NumPy."""

import numpy as np


def lifetimes(events, times):
    y = np.empty(len(times), [("event", bool), ("time", float)])
    y["event"], y["time"] = events, times
    return y


def censored(log_hazards, generator, *, follow_up=2.0, decimals=None):
    """Exponential lifetimes, censored at random. Rounding ties them."""
    lives = generator.exponential(np.exp(-log_hazards))
    ends = generator.exponential(follow_up, len(lives))
    times = np.minimum(lives, ends)
    return lifetimes(lives <= ends, times if decimals is None else times.round(decimals))


def cohort(n_rows=150, n_features=4, seed=0, **censoring):
    """Only the first two features matter."""
    generator = np.random.default_rng(seed)
    X = generator.normal(size=(n_rows, n_features))
    return X, censored(X[:, 0] + np.abs(X[:, 1]), generator, **censoring)


def estimates(y, weights, times):
    """The Kaplan-Meier and Nelson-Aalen estimates at `times`."""
    own = np.unique(y["time"][y["event"] & (weights > 0)])
    events = (y["event"] & (y["time"] == own[:, None])) @ weights
    steps = events / ((y["time"] >= own[:, None]) @ weights)
    steps = np.where(own <= np.asarray(times)[:, None], steps, 0)
    return (1 - steps).prod(axis=1), steps.sum(axis=1)


def concordance(y, risks, weights=None):
    weights = np.ones(len(y)) if weights is None else weights
    first, other = y[:, None], y[None, :]
    is_tied = (other["time"] == first["time"]) & ~other["event"]
    pairs = (first["event"] & ((other["time"] > first["time"]) | is_tied)) * np.outer(
        weights, weights
    )
    ahead = risks[:, None] - risks
    return (pairs * np.where(np.abs(ahead) <= 1e-8, 0.5, ahead > 0)).sum() / pairs.sum()
