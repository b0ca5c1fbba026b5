"""Gemini's generateContent, in its official spelling. A request's field that is not here is a listed loss.

On the wire, the model and the wish for a stream are in the URL. Here they are the request's `model` and `stream`.
"""

from typing import Literal, Required, TypedDict

from crosswire.protocol import Json


class Blob(TypedDict, total=False):
    mimeType: Required[str]
    data: Required[str]
    displayName: str


class FileData(TypedDict, total=False):
    mimeType: str
    fileUri: Required[str]
    displayName: str


class MediaPart(TypedDict, total=False):
    inlineData: Blob
    fileData: FileData


class FunctionCall(TypedDict, total=False):
    id: str
    name: str
    args: Json | None
    partialArgs: list[Json]  # Only Vertex streams arguments, and only when it is asked to.


class FunctionResponse(TypedDict, total=False):
    id: str
    name: Required[str]
    response: Json
    parts: list[MediaPart]


class Part(MediaPart, total=False):
    text: str
    thought: bool
    thoughtSignature: str
    functionCall: FunctionCall
    functionResponse: FunctionResponse
    # What Google's own tools did.
    executableCode: Json
    codeExecutionResult: Json
    toolCall: Json
    toolResponse: Json


class Content(TypedDict, total=False):
    role: str
    parts: list[Part]


class FunctionDeclaration(TypedDict, total=False):
    name: Required[str]
    description: str
    parameters: Json  # A subset of OpenAPI's schemas.
    parametersJsonSchema: Json


class Tool(TypedDict, total=False):
    functionDeclarations: list[FunctionDeclaration]
    googleSearch: Json
    googleSearchRetrieval: Json
    codeExecution: Json
    computerUse: Json
    enterpriseWebSearch: Json
    fileSearch: Json
    googleMaps: Json
    mcpServers: list[Json]
    retrieval: Json
    urlContext: Json


type Mode = Literal["MODE_UNSPECIFIED", "AUTO", "ANY", "NONE", "VALIDATED"]


class FunctionCallingConfig(TypedDict, total=False):
    mode: Mode
    allowedFunctionNames: list[str]


class ToolConfig(TypedDict, total=False):
    functionCallingConfig: FunctionCallingConfig
    includeServerSideToolInvocations: bool


class ThinkingConfig(TypedDict, total=False):
    includeThoughts: bool
    thinkingBudget: int  # 0 is off, and -1 leaves it to the model.
    thinkingLevel: str


class GenerationConfig(TypedDict, total=False):
    maxOutputTokens: int
    temperature: float
    topP: float
    stopSequences: list[str]
    candidateCount: int
    responseModalities: list[str]
    responseMimeType: str
    responseSchema: Json  # A subset of OpenAPI's schemas.
    responseJsonSchema: Json
    thinkingConfig: ThinkingConfig


class Request(TypedDict, total=False):
    model: Required[str]
    stream: bool
    alt: str  # From the query: `json` asks for a stream as one JSON array.
    contents: Required[list[Content]]
    systemInstruction: Content
    tools: list[Tool]
    toolConfig: ToolConfig
    generationConfig: GenerationConfig
    cachedContent: str


class Web(TypedDict, total=False):
    uri: str | None
    title: str | None


class GroundingChunk(TypedDict, total=False):
    web: Web | None


class Segment(TypedDict, total=False):
    """Its offsets count the bytes of one part's text in UTF-8."""

    partIndex: int | None
    startIndex: int | None
    endIndex: int | None
    text: str | None


class GroundingSupport(TypedDict, total=False):
    segment: Segment | None
    groundingChunkIndices: list[int] | None


class GroundingMetadata(TypedDict, total=False):
    webSearchQueries: list[str] | None
    groundingChunks: list[GroundingChunk] | None
    groundingSupports: list[GroundingSupport] | None


class Candidate(TypedDict, total=False):
    index: int | None
    content: Content | None
    finishReason: str | None
    finishMessage: str | None
    groundingMetadata: GroundingMetadata | None


class Usage(TypedDict, total=False):
    promptTokenCount: int | None  # Includes the cached tokens.
    cachedContentTokenCount: int | None
    toolUsePromptTokenCount: int | None
    candidatesTokenCount: int | None  # Excludes the thoughts.
    thoughtsTokenCount: int | None
    totalTokenCount: int | None


class PromptFeedback(TypedDict, total=False):
    blockReason: str | None
    blockReasonMessage: str | None


class Reply(TypedDict, total=False):
    """A whole reply, or one chunk of a stream."""

    candidates: list[Candidate] | None
    promptFeedback: PromptFeedback | None
    usageMetadata: Usage | None
    modelVersion: str | None
    responseId: str | None


class Error(TypedDict, total=False):
    code: Required[int]
    message: Required[str]
    status: Required[str]
    details: list[Json]
