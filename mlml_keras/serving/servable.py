"""What export needs of a model."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol


class Servable(Protocol):
    """A model that can be exported, such as a `Tagger`."""

    @property
    def tags(self) -> Sequence[str]:
        """The names of the score columns."""

    @property
    def thresholds(self) -> Mapping[str, float]:
        """The probability from which each tag is `predicted`."""

    @property
    def input_kind(self) -> str:
        """One of "images", "features" and "faces"."""

    @property
    def backbone_input(self) -> Any:
        """A symbolic batch of what `infer` takes: a tensor, or for faces a dict of them."""

    @property
    def detail(self) -> int:
        """How photos are cut into tiles."""

    def infer(self, inputs: Any, counts: Any = None) -> dict[str, Any]:
        """A batch's `probabilities`, `predicted` and `embedding`, in traceable float32 ops.

        With `counts`, the rows are views, and each example has that many of them.
        """
