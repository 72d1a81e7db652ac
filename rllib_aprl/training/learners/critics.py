"""The extra value networks of the value-difference attack."""

from typing import Any

from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from ray.rllib.core.rl_module.torch import TorchRLModule
from torch import Tensor

from rllib_aprl.policies.networks import Branch
from rllib_aprl.training.modules import VALUE_MEMORY, Batch, seeded, sequence_marks


class CriticModule(TorchRLModule, ValueFunctionAPI):
    """Predicts one stream of rewards. Its `model_config` takes `layers`, `inputs` and `seed`."""

    def setup(self) -> None:
        with seeded(self.model_config["seed"]):
            self.branch = Branch(self.model_config["layers"], self.model_config["inputs"], 1)
            self.branch.initialise(head_gain=1.0)

    def _forward(self, batch: Batch, **kwargs: Any) -> Batch:
        return {Columns.VF_PREDS: self.compute_values(batch)}

    _forward_train = _forward

    def compute_values(self, batch: Batch, embeddings: Any = None) -> Tensor:
        return self.appraise(batch)[0]

    def appraise(self, batch: Batch) -> tuple[Tensor, Tensor | None]:
        memory = batch.get(VALUE_MEMORY)
        values, memory = self.branch(batch[Columns.OBS], memory, *sequence_marks(batch))
        return values.squeeze(-1), memory
