"""What a Gemini request's body holds. `transcript` hands over to the functions of the same names."""

import base64
import json
import re

# Within these, the keys are the user's own.
_FREE_FORM = ("args", "response", "parametersJsonSchema", "responseJsonSchema", "properties", "default", "labels")
_STAND_INS = ("skip_thought_signature_validator", "context_engineering_is_the_way_to_go")
STAND_INS = {*_STAND_INS, *(base64.b64encode(text.encode()).decode() for text in _STAND_INS)}
_LISTS = ("contents", "parts", "tools")


def respelled(value):
    """In one spelling. Google also takes snake_case, null for absent, and a lone object for a list of one."""
    if isinstance(value, list):
        return [respelled(item) for item in value]
    if not isinstance(value, dict):
        return value
    fields = {}
    for given, inner in value.items():
        name = re.sub("_[a-z]", lambda found: found[0][1].upper(), given)
        if name in _LISTS and isinstance(inner, dict):
            inner = [inner]
        if inner is not None:
            fields[name] = inner if name in _FREE_FORM else respelled(inner)
    return fields


def history(body):
    return respelled(body).get("contents", [])


def nodes(body):
    found = []
    for content in history(body):
        found.append(content)
        for part in content.get("parts", ()):
            found += [part, *part.get("functionResponse", {}).get("parts", ())]
    return found


def declarations(body):
    return [each for tool in respelled(body).get("tools", ()) for each in tool.get("functionDeclarations", ())]


def tools(body):
    return {each["name"]: each.get("parametersJsonSchema", each.get("parameters")) for each in declarations(body)}


def results(body):
    """A response without an id is known by its place."""
    found = {}
    for place, node in enumerate(nodes(body)):
        if "functionResponse" in node:
            answer = node["functionResponse"]
            said = answer["response"].get("output", answer["response"].get("error"))
            found[answer.get("id", place)] = said if isinstance(said, str) else json.dumps(answer["response"])
    return found


def signatures(body):
    """But for the stand-ins, in the standard alphabet. Google's SDK returns them in the URL-safe one."""
    given = [node["thoughtSignature"] for node in nodes(body) if node.get("thoughtSignature")]
    return [standard_base64(signature) for signature in given if signature not in STAND_INS]


def images(body):
    found = []
    for node in nodes(body):
        if node.get("inlineData", {}).get("mimeType", "").startswith("image/"):
            found.append(f"data:{node['inlineData']['mimeType']};base64,{standard_base64(node['inlineData']['data'])}")
        elif node.get("fileData", {}).get("mimeType", "").startswith("image/"):
            found.append(node["fileData"]["fileUri"])
    return found


def prompt(body):
    body = respelled(body)
    pieces = [*body.get("tools", ()), *body.get("systemInstruction", {}).get("parts", ())]
    for content in body["contents"]:
        pieces += [content.get("role"), *content["parts"]]
    return pieces


def standard_base64(text):
    return text.replace("-", "+").replace("_", "/")
