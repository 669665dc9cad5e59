"""One network of `engine.skills.lstm.LSTMTracer`, in torch."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from learnstream.training.skills.lstm_windows import Steps, Windows

UNITS = 32
WIDTH = 24
HEAD_UNITS = 64

_DROPOUT = 0.2
_MASKS_IN_STOCK = 2**18
_LEAST_SPREAD = 0.2


class Network(nn.Module):
    """An LSTM that corrects the logistic tracer. It starts as no correction at all."""

    def __init__(self, item_rows: int, skill_rows: int, training: Steps) -> None:
        super().__init__()
        self.item_vectors = nn.Parameter(torch.zeros(item_rows, WIDTH))
        self.skill_vectors = nn.Parameter(torch.zeros(skill_rows + 1, WIDTH))
        self.lstm = nn.LSTM(2 * WIDTH + training.answer.shape[1], UNITS, batch_first=True)
        self.head = nn.Linear(UNITS + WIDTH + training.question.shape[1], HEAD_UNITS)
        self.output = nn.Linear(HEAD_UNITS, 1)
        nn.init.zeros_(self.output.weight)
        nn.init.zeros_(self.output.bias)
        spread, self.centre = torch.std_mean(training.question, dim=0, correction=0)
        self.masks = functional.dropout(torch.ones(_MASKS_IN_STOCK), _DROPOUT)
        self.spread = spread.clamp(min=_LEAST_SPREAD)

    def forward(self, data: Windows, windows: Tensor) -> tuple[Tensor, Tensor]:
        """The logits of the windows' answers, and their outcomes."""
        steps, memory = data.read(windows)
        of_skills = functional.embedding_bag(
            steps.skills.flatten(0, 1), self.skill_vectors, mode="mean", padding_idx=-1
        )
        vectors = functional.embedding(steps.items, self.item_vectors)
        vectors = self._dropped(vectors + of_skills.view_as(vectors))
        inputs = torch.cat([vectors, vectors * steps.answer[..., :1], steps.answer], dim=2)
        after, last = self.lstm(inputs, (memory[:1], memory[1:]))
        data.remember(windows, torch.cat(last))

        before = self._dropped(torch.cat([memory[0, :, None], after[:, :-1]], dim=1))
        question = (steps.question - self.centre) / self.spread
        read = self.head(torch.cat([before, vectors, question], dim=2)).relu()
        logits = steps.logits + self.output(self._dropped(read))[..., 0]
        real = data.rows[windows] >= 0
        return logits[real], steps.correct[real]

    @torch.no_grad()
    def arrays(self) -> dict[str, Any]:
        """The served model's arrays for this network alone, with the scaling folded in."""
        lstm, head = dict(self.lstm.named_parameters()), self.head.weight.T.clone()
        of_question = head[UNITS + WIDTH :]
        of_question /= self.spread[:, None]
        of_question[0] = self.head.bias - self.centre[1:] @ of_question[1:]
        tensors = {
            "item_vectors": self.item_vectors,
            "skill_vectors": self.skill_vectors[:-1, None],
            "gate_weights": torch.cat([lstm["weight_ih_l0"].T, lstm["weight_hh_l0"].T])[None],
            "gate_bias": (lstm["bias_ih_l0"] + lstm["bias_hh_l0"])[None, None],
            "head_weights": head[None],
            "output_weights": self.output.weight.T[None],
            "output_bias": self.output.bias[None, None],
        }
        return {name: tensor.detach().numpy().copy() for name, tensor in tensors.items()}

    def _dropped(self, values: Tensor) -> Tensor:
        """Dropout, with a mask cut from a stock: drawing each anew took a sixth of training."""
        if not self.training:
            return values
        first = int(torch.randint(len(self.masks) - values.numel(), ()))
        return values * self.masks[first : first + values.numel()].view(values.shape)
