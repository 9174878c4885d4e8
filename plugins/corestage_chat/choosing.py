"""Choose a reply's next tokens: those that its grammar forces, or else one from the logits."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from corestage_chat.constraint import Constraint
from corestage_chat.logits import Biases, logprob_of
from corestage_chat.model import Model
from corestage_runtime import Array, Sampler, Script
from corestage_stages import Request

_MOST_LOGPROBS = 20
_LONGEST_ENDING = 256  # tokens


class Chooser:
    def __init__(self, model: Model, request: Request, prompt: Sequence[int], room: int) -> None:
        self._model, self._seen = model, set(prompt)
        self._sampler = Sampler.of(request, model.generation)
        self._rng = np.random.default_rng(request.seed)
        self._biases = Biases(request, model.head.matrix.outputs)
        self._logprobs = None
        if "logprobs" in request.options:
            self._logprobs = request.integer("logprobs", 0, 0, _MOST_LOGPROBS)
        self.room = room
        """How many more tokens the reply may have."""
        self._watch_from = min(_LONGEST_ENDING, room * 3 // 4)
        self._ending: list[int] = []
        self.cut_short = False
        """The reply was brought to an end that the model did not choose."""

    @property
    def gave_ending(self) -> bool:
        return self.cut_short and not self._ending

    def forced(self, constraints: Sequence[Constraint]) -> list[int]:
        """These need no logits, so the model reads them all in its next pass."""
        if len(constraints) != 1 or self._logprobs is not None:
            return []
        ending, self._ending = self._ending, []
        return self._taken(ending or constraints[0].forced()[: self.room])

    def sample(
        self, logits: Array, constraints: Sequence[Constraint], is_bound: bool
    ) -> Script[list[int]]:
        """One token. Changes `logits` in place."""
        own = logits if self._logprobs is None else logits.copy()
        self._biases.apply(logits)
        if constraints:
            allowed = reduce(np.logical_or, (constraint.allowed() for constraint in constraints))
            np.putmask(logits, ~allowed, -np.inf)
        elif is_bound:  # it is still thinking
            logits[list(self._model.ends)] = -np.inf
        token = self._sampler.choose(logits, self._rng, self._seen)
        if len(constraints) == 1 and self.room <= self._watch_from and not self._ending:
            self._plan_ending(constraints[0], token)
        token = self._ending.pop(0) if self._ending else token
        if self._logprobs is not None and token not in self._model.ends:
            yield logprob_of(token, own, self._logprobs, self._spelling)
        return self._taken([token])

    def _plan_ending(self, constraint: Constraint, token: int) -> None:
        """If the model's token would leave no room to complete the grammar, complete it now."""
        if token not in self._model.ends and constraint.ending(self.room, [token]) is None:
            ending = constraint.ending(self.room)
            if ending is None:
                self._watch_from = self.room * 3 // 4  # searching in vain is slow
            else:
                self._ending, self.cut_short = ending or [min(self._model.ends)], True

    def _taken(self, tokens: list[int]) -> list[int]:
        self.room -= len(tokens)
        self._seen.update(tokens)
        for token in tokens:
            self._biases.count(token)
        return tokens

    def _spelling(self, token: int) -> bytes:
        return self._model.grammars.tokenizer.decode_bytes([token])
