"""Ridge, linear SVR, random forest and extra trees, fitted by scikit-learn and kept as arrays."""

from typing import Any, ClassVar

import numpy as np

from aq_pipeline.domain.forecaster import Learnt
from aq_pipeline.domain.variables import Array
from aq_pipeline.models.tabular import TabularForecaster


class _Linear(TabularForecaster):
    def predict_table(self, inputs: Array) -> Array:
        outputs: Array = inputs @ self.learnt.arrays["weights"].T + self.learnt.arrays["intercept"]
        return outputs


class RidgeModel(_Linear):
    @classmethod
    def fit_table(cls, inputs: Array, outputs: Array) -> Learnt:
        from sklearn.linear_model import Ridge

        # Far leads are mostly noise, and neighbouring windows repeat it: shrink them harder.
        alpha = np.geomspace(3, 1000, outputs.shape[1])
        ridge = Ridge(alpha).fit(inputs, outputs)
        return Learnt(
            {"weights": ridge.coef_, "intercept": ridge.intercept_}, {"alpha": "3 to 1000"}
        )


class LinearSvrModel(_Linear):
    @classmethod
    def fit_table(cls, inputs: Array, outputs: Array) -> Learnt:
        from sklearn.svm import LinearSVR

        fits = [
            LinearSVR(C=c, epsilon=0.02, tol=0.05, max_iter=5000, random_state=0).fit(
                inputs, output
            )
            for c, output in zip(
                np.geomspace(0.05, 0.001, outputs.shape[1]), outputs.T, strict=True
            )
        ]
        arrays = {
            "weights": np.stack([fit.coef_ for fit in fits]),
            "intercept": np.concatenate([fit.intercept_ for fit in fits]),
        }
        return Learnt(arrays, {"C": "0.05 to 0.001", "epsilon": 0.02})


class _Forest(TabularForecaster):
    estimator: ClassVar[str]
    settings: ClassVar[dict[str, Any]] = {
        "n_estimators": 24,
        "max_features": 0.25,
        "min_samples_leaf": 15,
    }

    @classmethod
    def fit_table(cls, inputs: Array, outputs: Array) -> Learnt:
        from sklearn import ensemble

        # Equal spread, or the far leads alone would decide every split.
        spread = outputs.std(axis=0) + 1e-6
        forest = getattr(ensemble, cls.estimator)(**cls.settings, random_state=0)
        trees = [each.tree_ for each in forest.fit(inputs, outputs / spread).estimators_]
        roots = np.cumsum([0] + [tree.node_count for tree in trees[:-1]])
        children = [
            np.column_stack([tree.children_left, tree.children_right]) + root
            for tree, root in zip(trees, roots, strict=True)
        ]
        arrays = {
            "roots": roots,
            "children": np.concatenate(children).astype(np.int32),
            "feature": np.concatenate([tree.feature for tree in trees]).astype(np.int16),
            "threshold": np.concatenate([tree.threshold for tree in trees]),
            "value": (np.concatenate([tree.value[..., 0] for tree in trees]) * spread).astype(
                np.float32
            ),
        }
        return Learnt(arrays, dict(cls.settings))

    def predict_table(self, inputs: Array) -> Array:
        trees = self.learnt.arrays
        inputs = inputs.astype(np.float32)
        nodes = np.tile(trees["roots"], (len(inputs), 1))
        # scikit-learn marks a leaf with a negative feature.
        while (inner := (feature := trees["feature"][nodes]) >= 0).any():
            values = np.take_along_axis(inputs, np.maximum(feature, 0), axis=1)
            side = (values > trees["threshold"][nodes]).astype(int)
            nodes = np.where(inner, trees["children"][nodes, side], nodes)
        outputs: Array = trees["value"][nodes].mean(axis=1)
        return outputs


class RandomForestModel(_Forest):
    estimator = "RandomForestRegressor"


class ExtraTreesModel(_Forest):
    estimator = "ExtraTreesRegressor"
