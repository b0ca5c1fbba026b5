"""Reads Anthropic's list of models. Other hosts of this protocol often answer with OpenAI's, which is read too."""

from crosswire.protocol import Json
from crosswire.translation.model_list import ListedModel, ModelListReader, count_at, text_at, value_at


class MessagesModelList(ModelListReader):
    def first_query(self) -> dict[str, str]:
        return {"limit": "1000"}

    def next_query(self, page: object) -> dict[str, str] | None:
        last = text_at(page, "last_id")
        if value_at(page, "has_more") is True and last:
            return self.first_query() | {"after_id": last}
        return None

    def model(self, entry: Json) -> ListedModel:
        model = super().model(entry)
        return model._replace(
            context_window=count_at(entry, "max_input_tokens") or model.context_window,
            max_output_tokens=count_at(entry, "max_tokens") or model.max_output_tokens,
        )
