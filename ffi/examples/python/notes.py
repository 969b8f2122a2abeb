"""A server of notes, which shows each feature: `uvicorn --app-dir ffi/examples/python notes:app`.

To require tokens, set NOTES_TOKENS to JSON such as {"SECRET": {"principal": "ann", "scopes":
"write"}}. All users share the notes, which are kept in memory.
"""

import asyncio
import hashlib
import json
import os
import secrets
from urllib.parse import quote

import library as c
from asgi import Grant, Mcp
from call import Call, Failure

MOST_NOTES, LONGEST_NOTE = 1000, 10_000


def digest(token: str) -> bytes:
    """Tokens are looked up by this, so that the time taken tells nothing of them."""
    return hashlib.sha256(token.encode()).digest()


async def authenticate(token: str | None) -> Grant | None:
    return grants.get(digest(token)) if token else None


def schema(**properties: str) -> dict[str, object]:
    types = {name: {"type": kind} for name, kind in properties.items()}
    return {"type": "object", "properties": types, "required": list(properties)}


tokens = json.loads(os.environ.get("NOTES_TOKENS", "{}"))
grants = {digest(token): Grant(**grant) for token, grant in tokens.items()}
notes: dict[str, str] = {}
app = Mcp(
    authenticate if grants else None,
    name="notes",
    version="1.0.0",
    offer=["resources", "prompts", "completions"],
    operator_log="warning",
)


def name_of_note(call: Call) -> str:
    name = call.argument("name", str)
    if name not in notes:
        raise Failure("There is no such note")
    return name


def complete_name(call: Call) -> list[str]:
    typed = call.field(c.TYPED) or ""
    return sorted(name for name in notes if name.startswith(typed))


def announce(name: str) -> None:
    app.resource_changed(f"notes://note/{quote(name, safe='')}")
    app.resource_changed("notes://index")


@app.add(c.RESOURCES, "notes://index", mimeType="application/json")
def index(_: Call) -> str:
    """The names of the notes."""
    return json.dumps(sorted(notes))


@app.add(c.TEMPLATES, "notes://note/{name}", complete_name, mimeType="text/plain")
def read(call: Call) -> str:
    """One note."""
    if (text := notes.get(call.argument("name", str))) is None:
        raise Failure("There is no such note", code=-32002)
    return text


@app.add(c.PROMPTS, "review", complete_name, arguments=[{"name": "name", "required": True}])
def review(call: Call) -> str:
    """Has a note reviewed."""
    return f"Review this note: {notes[name_of_note(call)]}"


@app.add(
    c.TOOLS,
    "write",
    inputSchema=schema(name="string", text="string"),
    outputSchema=schema(notes="integer"),
    annotations={"idempotentHint": True, "openWorldHint": False},
)
def write(call: Call) -> dict[str, int]:
    """Writes a note, and says how many there are."""
    if grants:
        call.require_scope("write")
    name, text = call.argument("name", str), call.argument("text", str)
    if len(name) + len(text) > LONGEST_NOTE or (len(notes) == MOST_NOTES and name not in notes):
        raise Failure("There is no room for this note")
    notes[name] = text
    announce(name)
    return {"notes": len(notes)}


@app.add(
    c.TOOLS, "delete", inputSchema=schema(name="string"), annotations={"destructiveHint": True}
)
def delete(call: Call) -> str:
    """Deletes a note, if the user types its name."""
    if grants:
        call.require_scope("write")
    name = name_of_note(call)
    answer = call.ask(c.ASK_FORM, "sure", f"Type {name} to delete it", schema(name="string"))
    if not answer or (answer.get("content") or {}).get("name") != name:
        return "Kept"
    del notes[name]
    announce(name)
    return "Deleted"


@app.add(c.TOOLS, "summarize", inputSchema=schema(name="string"))
async def summarize(call: Call) -> str:
    """Has the client's model sum up a note."""
    prompt = f"Sum up: {notes[name_of_note(call)]}"
    answer = call.ask(c.ASK_MODEL, "summary", prompt, {"maxTokens": 100})
    await call.log(c.INFO, f"Written by {answer.get('model')}")
    blocks = answer["content"] if isinstance(answer["content"], list) else [answer["content"]]
    return "".join(block.get("text", "") for block in blocks)


@app.add(c.TOOLS, "sign_in")
def sign_in(call: Call) -> str:
    """Sends the user to a page. Its URL differs each time, so the question has a subject."""
    url = f"https://notes.example/sign-in?nonce={secrets.token_hex()}"
    return "On the way" if call.ask(c.ASK_URL, "page", "Sign in", url, "sign in") else "Not now"


@app.add(c.TOOLS, "whoami", annotations={"readOnlyHint": True})
def whoami(call: Call) -> dict[str, object]:
    """Says what the server knows of the caller."""
    return {
        "principal": call.field(c.PRINCIPAL),
        "scopes": call.field(c.SCOPES),
        "claims": json.loads(call.field(c.CLAIMS) or "{}"),
        "host": call.header("Host"),
    }


@app.add(c.TOOLS, "roots")
def roots(call: Call) -> str:
    """Lists the client's roots."""
    return " ".join(root["uri"] for root in call.ask(c.ASK_ROOTS, "roots")["roots"])


@app.add(c.TOOLS, "echo", inputSchema=schema(text="string"))
def echo(call: Call) -> str:
    """Returns the text."""
    return call.argument("text", str)


@app.add(
    c.TOOLS, "count", inputSchema=schema(to="integer", pause_ms="integer") | {"required": ["to"]}
)
async def count(call: Call) -> str:
    """Counts, and reports each step."""
    to, pause_ms = call.argument("to", int), call.argument("pause_ms", int, 0)
    if not (0 <= to <= 1_000_000 and 0 <= pause_ms <= 1000):
        raise Failure("`to` may be 0 to 1000000, and `pause_ms` 0 to 1000")
    for step in range(1, to + 1):
        await call.progress(step, to)
        await asyncio.sleep(pause_ms / 1000)
    return f"Counted to {to}"
