"""What has been said, kept within the chat model's context."""

from corestage_stages import Message

_FRAMING = 16  # bytes' worth of tokens that a chat template puts around a message


class History:
    def __init__(self, room: int) -> None:
        """`room` is in tokens."""
        self._room = room
        self._messages: list[Message] = []
        self._tokens_per_byte = 1.0  # the most there can be, until the model has told us

    @property
    def unanswered(self) -> bool:
        return bool(self._messages) and self._messages[-1].role == "user"

    def add(self, role: str, text: str) -> None:
        """Chat templates want the roles to alternate, so two turns of one speaker become one."""
        if text and self._messages and self._messages[-1].role == role:
            text = f"{self._messages.pop().content} {text}"
        if text:
            self._messages.append(
                Message(role, text.encode()[-4 * self._room :].decode(errors="ignore"))
            )

    def prompt(self) -> list[Message]:
        """When it overflows, half goes at once, so that later turns share a prefix again."""
        if self._tokens > self._room:
            while len(self._messages) > 1 and self._tokens > self._room / 2:
                del self._messages[:2]
        return list(self._messages)

    def measured(self, tokens: int) -> None:
        """The model has counted so many in the last `prompt`."""
        if tokens:
            self._tokens_per_byte = min(1.0, tokens / self._bytes)

    @property
    def _bytes(self) -> int:
        return sum(len(message.content.encode()) + _FRAMING for message in self._messages)

    @property
    def _tokens(self) -> float:
        return self._tokens_per_byte * self._bytes
