"""AlexNet, VGG-16 and PlacesNet, fine-tuned to predict shares (the paper's section 5.2)."""

import torch
from torch import nn

from streetnet_platform.features.classic import FC_UNITS, load_classic
from streetnet_platform.ranking.models.network import NetworkRanker


class FineTuned(NetworkRanker):
    """With `fine_tune = "top"` the frozen layers have already run, once, as a stored feature."""

    def build_network(self, n_types: int) -> nn.Module:
        lower, fc7 = load_classic(self.options.network, self.options.weights)
        head = nn.Linear(FC_UNITS, n_types)
        nn.init.zeros_(head.weight)  # start from the city prior
        top = [nn.Dropout(), fc7, nn.ReLU(), nn.Dropout(), head]
        return nn.Sequential(*([lower] if self.options.fine_tune == "all" else []), *top)

    def build_optimizer(self, network: nn.Module) -> torch.optim.Optimizer:
        return torch.optim.AdamW(network.parameters(), self.options.learning_rate, fused=True)
