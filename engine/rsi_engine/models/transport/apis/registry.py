"""Lists the APIs, by the names that `--api` takes."""

from rsi_engine.models.transport.apis.base import ApiFormat
from rsi_engine.models.transport.apis.chat import ChatFormat
from rsi_engine.models.transport.apis.messages import MessagesFormat
from rsi_engine.models.transport.apis.responses import ResponsesFormat

FORMATS: dict[str, ApiFormat] = {
    "openai": ChatFormat(),
    "responses": ResponsesFormat(),
    "anthropic": MessagesFormat(),
}
