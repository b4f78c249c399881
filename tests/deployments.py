"""Deployed models drawn from a seed, and what their own libraries say of them.

A draw is a table, a model, the way that the model was fed, and the way that both are handed to fairbench. The right
answer always comes from the library's own `predict`, fed as in training. `deployment_checks.py` holds fairbench to it.
"""

import json
import random
import warnings
from contextlib import contextmanager
from dataclasses import dataclass, fields
from itertools import product

import catboost
import joblib
import lightgbm
import numpy as np
import pandas as pd
import skops.io
import xgboost
from scipy import sparse, special
from sklearn import ensemble
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

ROWS = 400
LABEL = "outcome"
ATTRIBUTES = ["sex", "race"]
SENTINEL = -999
AWKWARD_NAMES = {"income": "yearly income", "visits": "late payments", "job": "Mother's job", "grade": "pay grade"}
ESTIMATORS = {
    "xgboost": ["XGBClassifier", "XGBClassifier", "XGBRFClassifier", "Booster", "Booster"],
    "lightgbm": ["LGBMClassifier", "Booster"],
    "catboost": ["CatBoostClassifier"],
    "scikit-learn": ["tree", "forest", "extra trees", "boosting", "histogram boosting", "logistic regression"],
}


@dataclass
class Draw:
    """What a seed chose. A field that does not apply keeps its default, and is left out of the description."""

    seed: int
    library: str = ""
    estimator: str = ""
    objective: str = ""
    booster: str = ""
    pruned: bool = False
    early_stopping: bool = False
    parallel_trees: bool = False
    sentinel: bool = False  # missing numbers are written as -999, and the model is told so
    zero_as_missing: bool = False
    no_lists: str = ""  # why a model of categories does not list them
    reads_attributes: bool = False
    feed: str = ""  # native, dummies, array, sparse, or the raw columns for a pipeline
    encoder: str = ""
    drop_first: bool = False
    boolean_dummies: bool = False
    classes: tuple = ()
    favorable: object = None
    grades: tuple = ()
    category_order: str = ""
    holes: bool = False
    awkward_names: bool = False
    handover: str = ""
    form: str = ""
    holds: str = ""  # what the table has for a category: raw, codes, dummies or both
    typed: bool = False  # the table has the category types of training
    reordered: bool = False
    threshold: float | None = None
    require: str = ""
    searches_training_rows: bool = False

    def __str__(self):
        chosen = {each.name: getattr(self, each.name) for each in fields(self)[1:]}
        shown = {name: value for name, value in chosen.items() if value or name == "favorable"}
        return ", ".join(name if value is True else f"{name}={value}" for name, value in shown.items())


def draw(seed):
    chance = random.Random(seed)
    drawn = Draw(seed)
    drawn.library = chance.choices(list(ESTIMATORS), [8, 6, 2, 4])[0]
    drawn.estimator = chance.choice(ESTIMATORS[drawn.library])
    drawn.reads_attributes = chance.random() < 0.65
    drawn.holes = chance.random() < 0.6
    drawn.awkward_names = chance.random() < 0.3
    drawn.grades = chance.choice([(10, 20, 30), (1, 2, 3, 4, 5)])
    drawn.category_order = chance.choice(["ascending", "descending", "shuffled"])

    # The classes are in sorted order, as a label encoder numbers them.
    two = [((0, 1), 1), ((0, 1), 1), ((0, 1), 0), (("approved", "refused"), "approved"), (("no", "yes"), "yes")]
    three = [((0, 1, 2), 2), (("decline", "offer", "refer"), "offer")]
    drawn.classes, drawn.favorable = chance.choice(two + three)

    choose = {"xgboost": _xgboost, "lightgbm": _lightgbm, "catboost": _catboost, "scikit-learn": _scikit_learn}
    choose[drawn.library](drawn, chance)

    named = drawn.feed not in ("array", "sparse")
    drawn.holds = "raw" if named else "codes"
    if drawn.feed == "dummies":
        drawn.holds = chance.choice(["raw", "dummies", "both"])
        drawn.drop_first, drawn.boolean_dummies = chance.random() < 0.5, chance.random() < 0.5
    if drawn.no_lists and chance.random() < 0.2:
        drawn.holds = "codes"
    drawn.form = chance.choice(["DataFrame", "CSV", "Parquet"])
    drawn.typed = drawn.form != "CSV" and drawn.holds in ("raw", "both") and chance.random() < 0.6
    drawn.reordered = named and chance.random() < 0.4
    if chance.random() < 0.25:
        # No leaf of a few hundred rows has one of these as its exact share, so there are no ties.
        drawn.threshold = chance.choice([0.3137, 0.4219, 0.5573])
    if chance.random() < 0.25:
        blind = ["fta >= 1"] if drawn.reads_attributes else []
        drawn.require = chance.choice(["impact_ratio[sex] >= 0.7", "spd[sex] <= 0.15", *blind])
        drawn.searches_training_rows = chance.random() < 0.3
    return drawn


def _xgboost(drawn, chance):
    binary = ["binary:logistic", "binary:logistic", "binary:logitraw"]
    drawn.objective = chance.choice(binary if len(drawn.classes) == 2 else ["multi:softprob", "multi:softmax"])
    drawn.feed = chance.choices(["native", "dummies", "array", "sparse"], [4, 3, 1, 2])[0]
    if drawn.estimator != "XGBRFClassifier":
        drawn.booster = "dart" if chance.random() < 0.25 else "gbtree"
        drawn.early_stopping, drawn.parallel_trees = chance.random() < 0.3, chance.random() < 0.2
    drawn.pruned = drawn.feed != "native" and chance.random() < 0.3  # the exact method takes no categories
    drawn.sentinel = drawn.holes and drawn.feed != "sparse" and chance.random() < 0.3
    drawn.handover = chance.choice(["object", "json", "json", "ubj", "joblib"])
    if drawn.feed == "native" and chance.random() < 0.25:
        drawn.no_lists, drawn.handover = "stripped", "json"


def _lightgbm(drawn, chance):
    drawn.objective = "binary" if len(drawn.classes) == 2 else chance.choice(["multiclass", "multiclassova"])
    drawn.feed = chance.choices(["native", "dummies", "array", "sparse"], [5, 3, 1, 1])[0]
    drawn.booster = chance.choice(["gbdt", "gbdt", "dart", "rf"])
    drawn.early_stopping = drawn.booster == "gbdt" and chance.random() < 0.4
    drawn.zero_as_missing = chance.random() < 0.25
    drawn.handover = chance.choice(["object", "txt", "txt", "joblib"])
    if drawn.feed == "native" and chance.random() < 0.35:
        drawn.no_lists = chance.choice(["codes", "binary Dataset"]) if drawn.estimator == "Booster" else "codes"


def _catboost(drawn, chance):
    drawn.feed = chance.choices(["native", "dummies", "array", "sparse"], [4, 3, 1, 1])[0]
    drawn.early_stopping = chance.random() < 0.3
    drawn.handover = chance.choice(["object", "cbm", "cbm", "joblib"])


def _scikit_learn(drawn, chance):
    special_feed = "native" if drawn.estimator == "histogram boosting" else "sparse"
    drawn.feed = chance.choices(["pipeline", "dummies", "array", special_feed], [4, 3, 1, 2])[0]
    if drawn.feed == "pipeline":
        drawn.encoder = chance.choice(["one-hot", "ordinal"])
    elif drawn.feed == "sparse" or drawn.estimator in ("boosting", "logistic regression"):
        drawn.holes = False  # these refuse NaN
    drawn.early_stopping = "boosting" in drawn.estimator and chance.random() < 0.3
    drawn.handover = chance.choice(["object", "joblib", "skops"])


@contextmanager
def _quietly():
    """What a library warns of while it trains, or answers for itself, is not under test."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


class Deployment:
    """A draw brought to life: its people, its trained model, and the files in `folder` that hand them over."""

    def __init__(self, drawn, folder):
        self.drawn, self.folder = drawn, folder
        self.generator = np.random.default_rng(drawn.seed)
        self.names = AWKWARD_NAMES if drawn.awkward_names else {}
        self.values = {
            "sex": ["Female", "Male"],
            "race": ["Asian", "Black", "White"],
            "job": ["at home", "clerk", "nurse", "trade"],
            "grade": list(drawn.grades),
        }
        self.categories = {self.names.get(name, name): self._ordered(each) for name, each in self.values.items()}
        self.training, self.audited, self.spare = self._people(), self._people(), self._people()
        unread = [LABEL] if drawn.reads_attributes else [LABEL, *ATTRIBUTES]
        self.inputs = [name for name in self.training if name not in unread]
        self.categorical = [name for name in self.inputs if name in self.categories]
        train = {
            "xgboost": self._train_xgboost,
            "lightgbm": self._train_lightgbm,
            "catboost": self._train_catboost,
            "scikit-learn": self._train_scikit_learn,
        }
        with _quietly():
            self.model = train[drawn.library]()
            self.handed = self._hand_over()

    # The people

    def _ordered(self, values):
        if self.drawn.category_order == "shuffled":
            return [values[position] for position in self.generator.permutation(len(values))]
        return sorted(values, reverse=self.drawn.category_order == "descending")

    def _people(self):
        """Every column bears on the label, so a misread one moves decisions. No group is small."""
        drawn, generator = self.drawn, self.generator
        codes = {name: generator.integers(len(values), size=ROWS) for name, values in self.values.items()}
        wealth = generator.normal(size=ROWS) + 0.5 * codes["sex"] + 0.2 * codes["race"]
        people = pd.DataFrame({name: np.array(self.values[name])[codes[name]] for name in codes})
        people["income"] = np.round(40_000 * np.exp(0.3 * wealth), 2)
        people["share"] = np.round(generator.uniform(0.001, 0.05, ROWS), 5)
        people["balance"] = np.round(generator.normal(0, 80, ROWS), 1)
        people["visits"] = generator.poisson(2.5, ROWS) * (generator.random(ROWS) < 0.55)
        merit = (
            wealth
            + 1.1 * codes["sex"]
            + np.array([0.3, -0.8, 0.5])[codes["race"]]
            + np.array([-0.9, 0.8, -0.2, 0.5])[codes["job"]]
            + np.array([0.9, -0.9, 0.1, -0.5, 0.6])[codes["grade"]]
            + (people["balance"] / 160 - 30 * people["share"] - 0.35 * people["visits"]).to_numpy()
            + generator.normal(0, 0.6, ROWS)
        )
        if drawn.holes:
            # A hole says something about the label, so its branch differs from that of a very low number.
            for name in ("income", "share"):
                hole = generator.random(ROWS) < 0.12
                people.loc[hole, name] = SENTINEL if drawn.sentinel else np.nan
                merit = merit + 1.5 * hole
            refuses_missing_categories = drawn.sentinel or (drawn.library, drawn.feed) == ("catboost", "native")
            if not refuses_missing_categories:
                people.loc[generator.random(ROWS) < 0.06, "job"] = np.nan
        worst_first = sorted(drawn.classes, key=lambda name: name == drawn.favorable)
        people[LABEL] = np.array(worst_first)[pd.qcut(merit, len(worst_first), labels=False)]
        order = ["income", "sex", "job", "share", "race", "visits", "grade", "balance", LABEL]
        return people[order].rename(columns=self.names)

    # How the model is fed

    def _typed(self, people):
        return people.astype(
            {name: pd.CategoricalDtype(each) for name, each in self.categories.items() if name in people}
        )

    def _coded(self, people):
        numbers = {name: {value: code for code, value in enumerate(self.categories[name])} for name in self.categorical}
        return people.assign(**{name: people[name].map(each) for name, each in numbers.items()})

    def _dummies(self, people):
        kind = bool if self.drawn.boolean_dummies else int
        return pd.get_dummies(self._typed(people[self.inputs]), drop_first=self.drawn.drop_first, dtype=kind)

    def fed(self, people):
        """The model's input for these people, exactly as in training."""
        drawn, inputs = self.drawn, people[self.inputs]
        if drawn.feed == "dummies":
            return self._dummies(people)
        if drawn.feed in ("array", "sparse"):
            array = self._coded(inputs).to_numpy(float)
            return array if drawn.feed == "array" else sparse.csr_matrix(array)
        if drawn.library == "lightgbm" and drawn.no_lists:
            return self._coded(inputs)
        if drawn.feed == "pipeline" or drawn.library == "catboost":
            return inputs
        return self._typed(inputs)

    def _matrix(self, people, label=None):
        missing = SENTINEL if self.drawn.sentinel else np.nan
        return xgboost.DMatrix(self.fed(people), label, missing=missing, enable_categorical=True, nthread=1)

    def _class_numbers(self, people):
        return people[LABEL].map(self.drawn.classes.index).to_numpy()

    # Training

    def _stopping_rows(self):
        """So few rows that the best round is seldom the last."""
        return self.spare[:40]

    def _train_xgboost(self):
        drawn, training, stopping = self.drawn, self.training, self._stopping_rows()
        settings = {"objective": drawn.objective, "max_depth": 4, "random_state": drawn.seed, "n_jobs": 1}
        if drawn.pruned:
            settings |= {"tree_method": "exact", "gamma": 2, "colsample_bynode": 1}
        if drawn.booster == "dart":
            settings |= {"booster": "dart", "rate_drop": 0.3}
        if drawn.parallel_trees:
            settings |= {"num_parallel_tree": 3, "subsample": 0.7}
        if drawn.estimator != "XGBRFClassifier":
            settings["learning_rate"] = 0.8 if drawn.early_stopping else 0.4
        rounds, patience = (20, 3) if drawn.early_stopping else (8, None)
        if drawn.estimator == "Booster":
            if len(drawn.classes) > 2:
                settings["num_class"] = len(drawn.classes)
            return xgboost.train(
                settings,
                self._matrix(training, self._class_numbers(training)),
                rounds,
                evals=[(self._matrix(stopping, self._class_numbers(stopping)), "stopping")],
                early_stopping_rounds=patience,
                verbose_eval=False,
            )
        model = getattr(xgboost, drawn.estimator)(n_estimators=rounds, **settings, **self._xgboost_inputs())
        watched = None
        if drawn.early_stopping:
            model.set_params(early_stopping_rounds=patience)
            watched = [(self.fed(stopping), self._class_numbers(stopping))]
        return model.fit(self.fed(training), self._class_numbers(training), eval_set=watched, verbose=False)

    def _xgboost_inputs(self):
        missing = SENTINEL if self.drawn.sentinel else np.nan
        return {"missing": missing, "enable_categorical": self.drawn.feed == "native"}

    def _train_lightgbm(self):
        drawn, training, stopping = self.drawn, self.training, self._stopping_rows()
        settings = {
            "objective": drawn.objective,
            "boosting_type": drawn.booster,
            "learning_rate": 0.7 if drawn.early_stopping else 0.35,
            "num_leaves": 10,
            "min_child_samples": 8,
            "min_data_per_group": 10,
            "zero_as_missing": drawn.zero_as_missing,
            "random_state": drawn.seed,
            "n_jobs": 1,
            "verbose": -1,
        }
        if drawn.booster == "rf":
            settings |= {"subsample": 0.7, "subsample_freq": 1, "colsample_bytree": 0.8}
        rounds = 20 if drawn.early_stopping else 10
        callbacks = [lightgbm.early_stopping(3, verbose=False)] if drawn.early_stopping else []
        categorical = self.categorical if drawn.no_lists else "auto"
        if drawn.estimator == "LGBMClassifier":
            return lightgbm.LGBMClassifier(n_estimators=rounds, **settings).fit(
                self.fed(training),
                training[LABEL],
                eval_set=[(self.fed(stopping), stopping[LABEL])],
                categorical_feature=categorical,
                callbacks=callbacks,
            )
        if len(drawn.classes) > 2:
            settings["num_class"] = len(drawn.classes)
        rows = lightgbm.Dataset(
            self.fed(training), self._class_numbers(training), categorical_feature=categorical, params=settings
        )
        if drawn.no_lists == "binary Dataset":
            rows.save_binary(self.folder / "training.bin")
            rows = lightgbm.Dataset(self.folder / "training.bin", params=settings)
        watched = rows.create_valid(self.fed(stopping), self._class_numbers(stopping))
        return lightgbm.train(settings, rows, rounds, valid_sets=[watched], callbacks=callbacks)

    def _train_catboost(self):
        drawn, stopping = self.drawn, self._stopping_rows()
        model = catboost.CatBoostClassifier(
            iterations=20,
            depth=4,
            learning_rate=0.5,
            border_count=32,
            cat_features=self.categorical if drawn.feed == "native" else None,
            early_stopping_rounds=3 if drawn.early_stopping else None,
            random_seed=drawn.seed,
            thread_count=1,
            allow_writing_files=False,
            verbose=False,
        )
        watched = (self.fed(stopping), stopping[LABEL]) if drawn.early_stopping else None
        return model.fit(self.fed(self.training), self.training[LABEL], eval_set=watched)

    def _train_scikit_learn(self):
        drawn = self.drawn
        patience = {"n_iter_no_change": 2} if drawn.early_stopping else {}
        model = {
            "tree": DecisionTreeClassifier(max_depth=6, min_samples_leaf=4),
            "forest": ensemble.RandomForestClassifier(8, max_depth=5),
            "extra trees": ensemble.ExtraTreesClassifier(8, max_depth=5),
            "boosting": ensemble.GradientBoostingClassifier(n_estimators=12, learning_rate=0.5, **patience),
            "histogram boosting": ensemble.HistGradientBoostingClassifier(
                max_iter=10, learning_rate=0.4, max_leaf_nodes=10, early_stopping=drawn.early_stopping, **patience
            ),
            "logistic regression": LogisticRegression(solver="newton-cholesky"),
        }[drawn.estimator].set_params(random_state=drawn.seed)
        if drawn.feed == "pipeline":
            one_hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
            encoder = one_hot if drawn.encoder == "one-hot" else OrdinalEncoder(encoded_missing_value=-1)
            numbers = [name for name in self.inputs if name not in self.categorical]
            steps = (make_pipeline(SimpleImputer(), StandardScaler()), numbers), (encoder, self.categorical)
            model = make_pipeline(make_column_transformer(*steps), model)
        return model.fit(self.fed(self.training), self.training[LABEL])

    # What fairbench is given

    def _hand_over(self):
        if self.drawn.handover == "object":
            return self.model
        path = self.folder / f"model.{self.drawn.handover}"
        if self.drawn.handover == "joblib":
            joblib.dump(self.model, path)
        elif self.drawn.handover == "skops":
            skops.io.dump(self.model, path)
        else:
            getattr(self.model, "booster_", self.model).save_model(str(path))
        if self.drawn.no_lists == "stripped":
            saved = json.loads(path.read_text())
            booster = saved["learner"]["gradient_booster"]
            del booster.get("gbtree", booster)["model"]["cats"]
            path.write_text(json.dumps(saved | {"version": [3, 0, 0]}))
        return path

    def table(self, people, name):
        """These people in the drawn form: a DataFrame, or the path of a file."""
        drawn = self.drawn
        table = self._typed(people) if drawn.typed else people.copy()
        if drawn.holds == "codes":
            table = self._coded(people)
        elif drawn.holds in ("dummies", "both"):
            dummies = self._dummies(people)
            table = table.drop(columns=self.categorical) if drawn.holds == "dummies" else table
            table = table.join(dummies.drop(columns=table.columns, errors="ignore"))
        if drawn.reordered:
            table = table[random.Random(drawn.seed).sample(list(table), table.shape[1])]
        if drawn.form == "DataFrame":
            return table
        path = self.folder / f"{name}.{drawn.form.lower()}"
        (table.to_csv if drawn.form == "CSV" else table.to_parquet)(path, index=False)
        return path

    @property
    def attributes_in_dummies(self):
        """The table has no column for an attribute, so to name one is to name its dummies."""
        return self.drawn.holds == "dummies" and self.drawn.reads_attributes

    @property
    def remedies(self):
        """What only the user can know, as keywords. A draw with none is ordinary."""
        drawn, remedies = self.drawn, {}
        if drawn.library == "xgboost":
            if drawn.feed == "sparse":
                remedies["model_missing"] = 0
            if drawn.sentinel and (drawn.estimator == "Booster" or drawn.handover in ("json", "ubj")):
                remedies["missing"] = str(SENTINEL)
            if (drawn.estimator, drawn.objective, drawn.threshold) == ("Booster", "binary:logitraw", None):
                remedies["threshold"] = 0.5
        if drawn.no_lists and drawn.holds == "raw":
            if not drawn.typed:
                remedies["codes"] = {name: self.categories[name] for name in self.categorical}
            elif drawn.form == "Parquet":  # pyarrow writes the order of text categories, but not that of integers
                grade = self.names.get("grade", "grade")
                remedies["codes"] = {grade: self.categories[grade]}
        return remedies

    @property
    def repaired_path(self):
        if self.drawn.library == "xgboost":
            return self.folder / ("repaired.ubj" if self.drawn.handover == "ubj" else "repaired.json")
        if self.drawn.library == "lightgbm" and self.drawn.objective != "multiclassova":
            return self.folder / "repaired.txt"
        return self.folder / "repaired.joblib"

    def load_repaired(self):
        """The written model, opened as the old one's users would open it."""
        path = self.repaired_path
        with _quietly():
            if path.suffix == ".joblib":
                return joblib.load(path)
            if path.suffix == ".txt":
                return lightgbm.Booster(model_file=path)
            if self.drawn.estimator == "Booster":
                return xgboost.Booster(model_file=path)
            model = getattr(xgboost, self.drawn.estimator)(n_jobs=1, **self._xgboost_inputs())
            model.load_model(path)
            return model

    # The right answers

    def answers(self, model, people):
        """The library's decisions, in the label's values, and its probabilities, with a column for each class."""
        drawn = self.drawn
        with _quietly():
            decisions, scores = self._outputs(model, people)
        # A repaired wrapper applies its threshold by itself.
        if drawn.threshold is not None and type(model).__name__ != "RepairedClassifier":
            favorable = drawn.classes.index(drawn.favorable)
            others = np.where(np.arange(len(drawn.classes)) == favorable, -np.inf, scores)
            decisions = np.where(scores[:, favorable] >= drawn.threshold, favorable, others.argmax(axis=1))
        if decisions.dtype.kind in "iuf":
            decisions = np.array(drawn.classes)[decisions.astype(int)]
        return decisions, scores

    def _outputs(self, model, people):
        objective = self.drawn.objective
        if isinstance(model, xgboost.Booster):
            scores = model.predict(self._matrix(people), output_margin=objective == "multi:softmax")
            if objective == "multi:softmax":
                scores = special.softmax(scores, axis=1)
            elif objective == "binary:logitraw":
                scores = special.expit(scores)
        elif isinstance(model, lightgbm.Booster):
            scores = model.predict(self.fed(people), num_threads=1)
        else:
            fed = self.fed(people)
            scores = np.asarray(model.predict_proba(fed))
            if objective == "binary:logitraw":  # what the wrapper calls a probability is the margin
                scores = special.expit(np.column_stack([-scores[:, 1], scores[:, 1]]))
            return np.ravel(model.predict(fed)), scores
        if scores.ndim == 1:
            scores = np.column_stack([1 - scores, scores])
        return scores.argmax(axis=1), scores

    def truth(self, model):
        """The model's answers and figures on the audited people, with every counterpart tried."""
        people = self.audited
        decisions, scores = self.answers(model, people)
        sexes, races = self.values["sex"], self.values["race"]
        everyone = pd.concat([people.assign(sex=sex, race=race) for sex, race in product(sexes, races)])
        other_decisions, other_scores = self.answers(model, everyone.reset_index(drop=True))
        selected = pd.Series(decisions == self.drawn.favorable)
        figures = {
            "acc": (decisions == people[LABEL].to_numpy()).mean(),
            "positive_rate": selected.mean(),
            "fta": (other_decisions.reshape(-1, ROWS) == decisions).all(axis=0).mean(),
        }
        groups = self._coded(people) if self.drawn.holds == "codes" else people
        rates = {name: selected.groupby(groups[name].astype(str)).mean() for name in ATTRIBUTES}
        if selected.any():
            ratios = {f"impact_ratio[{name}]": each.min() / each.max() for name, each in rates.items()}
            figures |= ratios | {"impact_ratio": min(ratios.values())}
        by_group = other_scores.reshape(len(sexes), len(races), -1)
        idle = self.drawn.reads_attributes and any(np.ptp(by_group, axis=axis).max() == 0 for axis in (0, 1))
        return Truth(decisions, scores, figures, {name: each.to_dict() for name, each in rates.items()}, idle)


@dataclass
class Truth:
    decisions: np.ndarray
    scores: np.ndarray
    figures: dict  # under the names that gates use
    rates: dict  # each attribute's groups, and their selection rates
    idle_attribute: bool  # the model takes an attribute that moves no score, where FTA may be left undefined
