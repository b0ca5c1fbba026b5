"""Reads Gemini's list of models."""

from crosswire.protocol import Json
from crosswire.translation.model_list import ListedModel, ModelListReader, count_at, is_named_as_chat, text_at


class GeminiModelList(ModelListReader):
    entries_field = "models"

    def first_query(self) -> dict[str, str]:
        return {"pageSize": "1000"}

    def next_query(self, page: object) -> dict[str, str] | None:
        token = text_at(page, "nextPageToken")
        if token:
            return self.first_query() | {"pageToken": token}
        return None

    def models(self, page: object) -> list[ListedModel]:
        if page == {}:  # Google leaves out an empty list.
            return []
        return super().models(page)

    def model(self, entry: Json) -> ListedModel:
        name = text_at(entry, "name").removeprefix("models/")
        methods = entry.get("supportedGenerationMethods")
        generates = not isinstance(methods, list) or "generateContent" in methods
        return ListedModel(
            name=name,
            is_chat=generates and is_named_as_chat(name),
            context_window=count_at(entry, "inputTokenLimit"),
            max_output_tokens=count_at(entry, "outputTokenLimit"),
        )
