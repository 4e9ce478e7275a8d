"""The logistic regression behind the probes."""

import numpy as np

from cotstates.arrays import Arrays, Floats, Ints


def fit_logistic(
    features: Floats, targets: Ints, n_classes: int, *, prior_variance: float
) -> Arrays:
    """`coefficients` (n_classes, width) and `intercepts` (n_classes,), for the raw features.

    The fit is on standardised features with C = prior_variance / width. A score then has the
    same prior spread at any width, so one setting serves all, and none is tuned on held-out data.
    A class with no example is never predicted.
    """
    from sklearn.linear_model import LogisticRegression
    from sklearn.preprocessing import StandardScaler

    width, present = features.shape[1], np.unique(targets)
    coefficients, intercepts = np.zeros((n_classes, width)), np.full(n_classes, -np.inf)
    intercepts[present] = 0.0
    if len(present) > 1:
        scaler = StandardScaler(copy=False)
        model = LogisticRegression(C=prior_variance / width, max_iter=500).fit(
            scaler.fit_transform(features.astype(float)), targets
        )
        scored = present[-len(model.coef_) :]  # of two classes, only the second has a score
        coefficients[scored] = model.coef_ / scaler.scale_
        intercepts[scored] = model.intercept_ - coefficients[scored] @ scaler.mean_
    return {"coefficients": coefficients, "intercepts": intercepts}
