"""A StreetNet that writes down which images reach it. Training processes import it by name."""

import os
from pathlib import Path

from streetnet_platform.ranking.models.streetnet import StreetNet


def note(network, inputs):
    if network.training:
        numbers = (255 * inputs[0][:, 0, 0, 0]).round().int().tolist()
        with Path(f"seen-by-{os.environ['RANK']}-{os.getpid()}.txt").open("a") as log:
            print(*numbers, file=log)


class Spy(StreetNet):
    def build_network(self, n_types):
        network = super().build_network(n_types)
        network.register_forward_pre_hook(note)
        return network
