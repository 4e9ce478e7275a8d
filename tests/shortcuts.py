"""Answers that would be worked out again for each run, kept for the next in this process.

Each is kept by its whole input. A command that is started as a process takes no shortcut.
"""

import gc
import pickle
import sqlite3
import sys
from copy import deepcopy
from functools import cache
from hashlib import sha256
from pathlib import Path

from omegaconf import OmegaConf


def search_each_library_once():
    """Each model that is loaded sets off a collection, through all the imported modules."""
    _freeze(len(sys.modules) // 100)


@cache
def _freeze(hundreds_of_modules):
    gc.collect()
    gc.freeze()


def parse_each_config_once():
    """Hydra parses some twenty files twice for each command, in pure Python."""
    load, parsed = OmegaConf.load, {}

    def load_once(file):
        if not hasattr(file, "seek"):
            return load(file)
        if (text := file.read()) not in parsed:
            file.seek(0)
            parsed[text] = pickle.dumps(load(file))
        return pickle.loads(parsed[text])

    OmegaConf.load = staticmethod(load_once)


@cache
def fit_each_k_means_once():
    """Most runs cluster the same steps, and then the same halves of them for their stability."""
    from sklearn.cluster import KMeans

    fit, fitted = KMeans.fit, {}

    def fit_once(self, x, y=None, sample_weight=None):
        if not isinstance(self.random_state, int):
            return fit(self, x, y, sample_weight)
        key = sha256(pickle.dumps((self.get_params(), x, sample_weight))).digest()
        if key not in fitted:
            fitted[key] = deepcopy(vars(fit(self, x, y, sample_weight)))
        vars(self).update(deepcopy(fitted[key]))
        return self

    KMeans.fit = fit_once


@cache
def migrate_once():
    """MLflow's migrations are some 1,700 statements, and always end in the same database."""
    from cotstates.store.tracking import database

    create = database._create_schema

    @cache
    def migrated():
        create(made := sqlite3.connect(":memory:", check_same_thread=False))
        return made

    def copy_schema(target):
        migrated().backup(target)
        with target:  # MLflow puts the Default experiment's files under the working folder
            place = str(Path("mlruns/0").absolute())
            target.execute("UPDATE experiments SET artifact_location = ?", (place,))

    database._create_schema = copy_schema


@cache
def read_each_steps_maths_once():
    """The simulated worlds differ in their numbers, and share their steps' text."""
    from cotstates.analyses.risk import features

    for name in ("has_false_sum", "normalise_math", "words_as_digits"):
        setattr(features, name, cache(getattr(features, name)))
