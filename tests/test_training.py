"""Batches across ranks, and going on after an interruption."""

import errno

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import photo_city

from streetnet_platform.evaluation.splits import Fold
from streetnet_platform.features.store import FeatureRows
from streetnet_platform.pipeline.home import Home
from streetnet_platform.ranking.factory import create_ranker
from streetnet_platform.ranking.models.streetnet import StreetNet
from streetnet_platform.ranking.ranker import Runtime, Views
from streetnet_platform.ranking.training import loop as training
from streetnet_platform.ranking.training.batches import BatchPlan
from streetnet_platform.settings.ranking import StreetNetSettings


@given(st.integers(20, 400), st.integers(1, 5), st.integers(2, 70), st.integers(0, 99))
def test_the_ranks_share_out_the_shards_and_see_each_row_once(count, ranks, batch_size, seed):
    rows = np.arange(count) * 3
    plans = [BatchPlan(rows, rows // 30, batch_size, seed, rank, ranks) for rank in range(ranks)]
    epochs = [plan.epoch(1) for plan in plans]
    seen = [np.concatenate(batches) for batches in epochs]
    assert sorted(np.concatenate(seen)) == list(rows)
    assert {len(batches) for batches in epochs} == {plans[0].steps_per_epoch}
    assert min(len(batch) for batches in epochs for batch in batches) >= 2
    assert sum(len(set(own // 30)) for own in seen) < len(set(rows // 30)) + ranks
    assert (next(plans[0].from_step(plans[0].steps_per_epoch)) == epochs[0][0]).all()


class Interruption:
    """Counts the steps of training, and stops the one that it is told to."""

    def __init__(self, monkeypatch, at):
        self.steps, self.at, self.augmented = 0, at, training.augmented
        monkeypatch.setattr(training, "augmented", self)
        monkeypatch.setattr(training, "CHECKPOINT_SHARE", 1e9)

    def __call__(self, inputs):
        self.steps += 1
        if self.steps == self.at:
            raise OSError(errno.ENOSPC, "No space left on device")
        return self.augmented(inputs)


def noise(count):
    rng = np.random.default_rng(0)
    pixels, rows = rng.integers(0, 255, (count, 16, 16, 3), np.uint8), np.arange(count)
    return Views(rows, rows, rows, FeatureRows.of(pixels)), pixels[:, 0, 0].astype(int)


def test_a_network_ends_by_training_on_every_row(monkeypatch):
    (views, counts), rows, batches = noise(200), np.arange(200), []
    monkeypatch.setattr(training, "augmented", lambda inputs: batches.append(inputs) or inputs)
    options = StreetNetSettings(max_steps=12, batch_size=50)
    curves = (
        create_ranker(StreetNet, options).fit(views, counts, [Fold(rows[:80], rows[150:])]).curves
    )
    refit = torch.cat(batches[curves["train_rmse"][-1][0] :])
    assert len(refit.unique(dim=0)) == 200


def test_the_steps_grow_with_the_data_unless_they_are_set():
    assert StreetNetSettings().steps(1000) == 600
    assert StreetNetSettings().steps(44_694) * 64 >= 8 * 44_694
    assert StreetNetSettings(max_steps=50).steps(44_694) == 50


@pytest.mark.parametrize("stopped_at", [31, 45], ids=["trial", "refit"])
def test_training_goes_on_from_its_checkpoint_to_the_same_weights(
    monkeypatch, tmp_path, stopped_at
):
    data, rows = noise(200), np.arange(200)

    def fit(runtime):
        options = StreetNetSettings(max_steps=50, batch_size=32, patience=99)
        return create_ranker(StreetNet, options, runtime=runtime).fit(
            *data, [Fold(rows[:160], rows[160:])]
        )

    undisturbed, counter = fit(Runtime()), Interruption(monkeypatch, at=stopped_at)
    with pytest.raises(OSError, match="space"):
        fit(Runtime(checkpoints=tmp_path))
    resumed = fit(Runtime(checkpoints=tmp_path))
    needed = sum(undisturbed.curves[name][-1][0] for name in ("train_rmse", "refit_rmse"))
    assert 0 < counter.steps - needed <= 4
    assert resumed.curves == undisturbed.curves
    np.testing.assert_equal(resumed.state(), undisturbed.state())


def test_an_interrupted_model_keeps_its_finished_folds_and_its_mlflow_run(monkeypatch, tmp_path):
    project = photo_city(tmp_path)
    project.edit(
        "models = []",
        'models = "streetnet"\nstreetnet = { image_px = 16, max_steps = 24, patience = 99 }',
    )
    counter = Interruption(monkeypatch, at=2 * 24 + 10)
    assert "is full" in project("run").error
    client = Home(project.home).tracker().client
    query = (
        [client.get_experiment_by_name("town-300").experiment_id],
        "params.model = 'streetnet' AND run_name = 'streetnet'",
    )
    (failed,) = client.search_runs(*query)
    assert failed.info.status == "FAILED"

    made = project.run()["town-300/models/streetnet"]
    (finished,) = client.search_runs(*query)
    curves = [n for n in finished.data.metrics if n.endswith(("train_rmse", "refit_rmse"))]
    needed = sum(client.get_metric_history(finished.info.run_id, n)[-1].step for n in curves)
    assert len(curves) == 2 * 7
    assert 0 < counter.steps - needed <= 2
    assert (made["mlflow_run_id"], finished.info.status) == (failed.info.run_id, "FINISHED")
    assert not (project.asset("town-300/models/streetnet") / ".unfinished").exists()


@pytest.mark.parametrize("flags", [{}, {"avx512_bf16": True}])
def test_bfloat16_is_used_only_where_the_processor_has_it(monkeypatch, flags):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: flags)
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: None)
    formats = set()

    class Watched(StreetNet):
        def build_network(self, n_types):
            network = super().build_network(n_types)
            network[0].register_forward_hook(lambda _, __, output: formats.add(output.dtype))
            return network

    rows = np.arange(40)
    views = Views(rows, rows, rows, FeatureRows.of(np.zeros((40, 16, 16, 3), np.uint8)))
    counts, fold = np.column_stack([rows, rows[::-1]]), Fold(rows[:30], rows[30:])
    create_ranker(Watched, StreetNetSettings(max_steps=2)).fit(views, counts, [fold]).predict(views)
    assert formats == {torch.bfloat16 if flags else torch.float32}
