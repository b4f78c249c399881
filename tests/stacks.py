"""Building tasks and fitting methods without the store."""

import numpy as np
import torch
from examples import PEOPLE, people

from fairbench.bench.cell import resolver
from fairbench.data.description import Link
from fairbench.data.loading import in_setting, load_dataset
from fairbench.data.sources import Source, open_source
from fairbench.methods import registry
from fairbench.options import Training
from fairbench.threads import one_thread
from fairbench.training.task import make_task

CPU = torch.device("cpu")
LINK = Link(attribute="sex", column="role", values={"Male": "Husband", "Female": "Wife"})


def dataset_of(table=None, links=(), **description):
    source = open_source(people() if table is None else table, **(PEOPLE | description))
    return in_setting(load_dataset(Source(source.description.model_copy(update={"links": links}), None, source.frames)))


def married(rows=300, **arguments):
    """`people`, with a column that gives most rows' sex away."""
    table = people(rows, **arguments)
    roles = np.where(table.sex == "Male", "Husband", "Wife")
    return table.assign(role=np.where(np.arange(rows) % 4 == 0, "Single", roles))


def task_of(dataset, seeds=(0,), model="fcnn3", device=CPU, **training):
    settings_of = resolver(dataset, model, Training(**training))
    return make_task(dataset, seeds, settings_of({}), device)


def brief(name, **options):
    """The method, with its own loops cut short."""
    known = registry.option_fields(name)
    short = {key: value for key, value in {"steps": 15, "warm_up": 3, "attack_steps": 3}.items() if key in known}
    short |= {"fits": 3} if name == "label_bias" else {}
    return registry.configure(name, short | options)


def fit(method, task):
    with one_thread():
        return method.build().fit(task)
