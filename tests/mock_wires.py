"""How each provider spells a turn of `mock_models`.

`events(turn, number)` gives two lists: the events that carry the content, and those that end it.
"""

import json
import struct
import zlib

SIGNATURE = "c2lnbmVk"


def halves(value):
    text = value if isinstance(value, str) else json.dumps(value)
    return [half for half in (text[: len(text) // 2], text[len(text) // 2 :]) if half]


def ending(turn, stop, tools, length, refusal):
    return {"stop": tools if turn.calls else stop, "length": length, "refusal": refusal}[
        turn.finish
    ]


class Wire:
    content_type = "text/event-stream"

    def frame(self, event):
        if isinstance(event, str):
            return f"data: {event}\n\n".encode()
        name = f"event: {event['type']}\n" if "type" in event else ""
        return f"{name}data: {json.dumps(event)}\n\n".encode()

    def error(self, status, message, code):
        kind = "server_error" if status >= 500 else code or "invalid_request_error"
        return status, {}, {"error": {"message": message, "type": kind, "code": code or None}}

    def wrong_key(self, sent):
        return self.error(401, f"Incorrect API key provided: {sent}", "invalid_api_key")

    def error_frame(self):
        return self.frame(self.error(503, "overloaded", "")[2])


class Chat(Wire):
    """OpenAI's chat completions, as Ollama and vLLM speak them too."""

    def events(self, turn, number):
        head = {"id": f"c{number}", "object": "chat.completion.chunk", "created": 1, "model": "m"}

        def chunk(finish=None, **delta):
            return head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}

        content = [chunk(role="assistant")]
        content += [chunk(reasoning=half) for half in halves(turn.thinking)]
        content += [chunk(content=half) for half in halves(turn.text)]
        for n, (name, arguments) in enumerate(turn.calls):
            start = {"index": n, "id": f"call_{number}_{n}", "type": "function"}
            content.append(chunk(tool_calls=[start | {"function": {"name": name}}]))
            for half in halves(arguments):
                content.append(chunk(tool_calls=[{"index": n, "function": {"arguments": half}}]))
        end = [chunk(ending(turn, "stop", "tool_calls", "length", "content_filter"))]
        if turn.usage:
            usage = {
                "prompt_tokens": turn.usage[0],
                "completion_tokens": turn.usage[1],
                "total_tokens": sum(turn.usage),
                "prompt_tokens_details": {"cached_tokens": turn.cached},
            }
            end.append(head | {"choices": [], "usage": usage})
        return content, [*end, "[DONE]"]


class Responses(Wire):
    def events(self, turn, number):
        response = {"id": f"resp_{number}", "object": "response", "created_at": 1, "model": "m"}
        response |= {"output": [], "status": "in_progress"}
        content = [{"type": "response.created", "response": response}]

        def item(first, kind="", deltas=(), **whole):
            at = {"output_index": len(content), "item_id": first["id"], "content_index": 0}
            content.append({"type": "response.output_item.added", "item": first, **at})
            content.extend({"type": f"response.{kind}.delta", "delta": d, **at} for d in deltas)
            content.append({"type": "response.output_item.done", "item": first | whole, **at})

        if turn.thinking:
            reasoning = {"type": "reasoning", "id": f"rs_{number}", "summary": []}
            item(reasoning, encrypted_content=SIGNATURE)
        if turn.text:
            message = {"type": "message", "id": f"msg_{number}", "role": "assistant", "content": []}
            part = {"type": "output_text", "text": turn.text, "annotations": []}
            item(message, "output_text", halves(turn.text), content=[part])
        for n, (name, arguments) in enumerate(turn.calls):
            call = {"type": "function_call", "id": f"fc_{number}_{n}", "name": name}
            call |= {"call_id": f"call_{number}_{n}", "arguments": ""}
            pieces = halves(arguments)
            if "/" in name:  # Codex keeps an MCP server's tools in a namespace
                call["namespace"], call["name"] = name.split("/")
            if name == "apply_patch":  # which takes text, and no JSON
                del call["arguments"]
                custom = {"type": "custom_tool_call", "id": f"ctc_{number}_{n}", "input": ""}
                item(call | custom, "custom_tool_call_input", pieces, input=arguments)
                continue
            item(call, "function_call_arguments", pieces, arguments="".join(pieces))
        reason = ending(turn, None, None, "max_output_tokens", "content_filter")
        last = response | {"status": "incomplete" if reason else "completed"}
        if reason:
            last["incomplete_details"] = {"reason": reason}
        if turn.usage:
            last["usage"] = {
                "input_tokens": turn.usage[0],
                "output_tokens": turn.usage[1],
                "total_tokens": sum(turn.usage),
                "input_tokens_details": {"cached_tokens": turn.cached},
                "output_tokens_details": {"reasoning_tokens": 0},
            }
        end = {"type": f"response.{last['status']}", "response": last}
        events = [event | {"sequence_number": n} for n, event in enumerate([*content, end])]
        return events[:-1], events[-1:]


class Anthropic(Wire):
    def events(self, turn, number):
        prompt, completion = turn.usage or (0, 0)
        usage = {"input_tokens": prompt - turn.cached, "cache_read_input_tokens": turn.cached}
        message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": "m"}
        message |= {"content": [], "usage": usage | {"output_tokens": 0}}
        blocks = []
        if turn.thinking:
            deltas = [{"type": "thinking_delta", "thinking": t} for t in halves(turn.thinking)]
            deltas.append({"type": "signature_delta", "signature": SIGNATURE})
            blocks.append(({"type": "thinking", "thinking": "", "signature": ""}, deltas))
        if turn.text:
            deltas = [{"type": "text_delta", "text": half} for half in halves(turn.text)]
            blocks.append(({"type": "text", "text": ""}, deltas))
        for n, (name, arguments) in enumerate(turn.calls):
            deltas = [{"type": "input_json_delta", "partial_json": h} for h in halves(arguments)]
            call = {"type": "tool_use", "id": f"toolu_{number}_{n}", "name": name, "input": {}}
            blocks.append((call, deltas))
        content = [{"type": "message_start", "message": message}]
        for n, (block, deltas) in enumerate(blocks):
            content.append({"type": "content_block_start", "index": n, "content_block": block})
            content += [{"type": "content_block_delta", "index": n, "delta": d} for d in deltas]
            content.append({"type": "content_block_stop", "index": n})
        delta = {"stop_reason": ending(turn, "end_turn", "tool_use", "max_tokens", "refusal")}
        end = {"type": "message_delta", "delta": delta, "usage": {"output_tokens": completion}}
        return content, [end, {"type": "message_stop"}]

    def error(self, status, message, code):
        kinds = {401: "authentication", 404: "not_found", 429: "rate_limit", 503: "overloaded"}
        kind = kinds.get(status, "api" if status >= 500 else "invalid_request")
        return status, {}, {"type": "error", "error": {"type": f"{kind}_error", "message": message}}


class Gemini(Wire):
    """Vertex speaks it too. Calls come whole, and the first carries the signature."""

    def events(self, turn, number):
        def chunk(*parts, **more):
            candidate = {"content": {"role": "model", "parts": list(parts)}, **more}
            return {"candidates": [candidate], "modelVersion": "m", "responseId": f"r{number}"}

        parts = [{"text": half} for half in halves(turn.text)]
        for name, arguments in turn.calls:
            whole = arguments if isinstance(arguments, dict) else {}
            parts.append({"functionCall": {"name": name, "args": whole}})
        if turn.thinking:
            parts[-len(turn.calls) or -1]["thoughtSignature"] = SIGNATURE
            parts.insert(0, {"text": turn.thinking, "thought": True})
        end = chunk(finishReason=ending(turn, "STOP", "STOP", "MAX_TOKENS", "SAFETY"))
        if turn.usage:
            end["usageMetadata"] = {
                "promptTokenCount": turn.usage[0],
                "candidatesTokenCount": turn.usage[1],
                "cachedContentTokenCount": turn.cached,
            }
        return [chunk(part) for part in parts], [end]

    def error(self, status, message, code):
        kinds = {404: "NOT_FOUND", 429: "RESOURCE_EXHAUSTED", 500: "INTERNAL", 503: "UNAVAILABLE"}
        error = {
            "code": status,
            "message": message,
            "status": kinds.get(status, "INVALID_ARGUMENT"),
        }
        return status, {}, {"error": error}

    def wrong_key(self, sent):
        status, headers, body = self.error(400, "API key not valid. Please pass a valid one.", "")
        body["error"]["details"] = [{"reason": "API_KEY_INVALID"}]
        return status, headers, body


class Bedrock(Wire):
    content_type = "application/vnd.amazon.eventstream"

    def events(self, turn, number):
        blocks = []
        if turn.thinking:
            deltas = [{"text": turn.thinking}, {"signature": SIGNATURE}]
            blocks.append((None, [{"reasoningContent": delta} for delta in deltas]))
        if turn.text:
            blocks.append((None, [{"text": half} for half in halves(turn.text)]))
        for n, (name, arguments) in enumerate(turn.calls):
            start = {"toolUse": {"toolUseId": f"tooluse_{number}_{n}", "name": name}}
            blocks.append((start, [{"toolUse": {"input": half}} for half in halves(arguments)]))
        content = [("messageStart", {"role": "assistant"})]
        for n, (start, deltas) in enumerate(blocks):
            at = {"contentBlockIndex": n}
            content += [("contentBlockStart", at | {"start": start})] if start else []
            content += [("contentBlockDelta", at | {"delta": delta}) for delta in deltas]
            content.append(("contentBlockStop", at))
        reason = ending(turn, "end_turn", "tool_use", "max_tokens", "content_filtered")
        end = [("messageStop", {"stopReason": reason})]
        if turn.usage:
            usage = {
                "inputTokens": turn.usage[0] - turn.cached,
                "outputTokens": turn.usage[1],
                "totalTokens": sum(turn.usage),
                "cacheReadInputTokens": turn.cached,
            }
            end.append(("metadata", {"usage": usage, "metrics": {"latencyMs": 1}}))
        return content, end

    def frame(self, event, kind="event"):
        name, payload = event[0], json.dumps(event[1]).encode()
        headers = b"".join(
            struct.pack(f">B{len(key)}sBH", len(key), key.encode(), 7, len(value)) + value.encode()
            for key, value in ((":message-type", kind), (f":{kind}-type", name))
        )
        frame = struct.pack(">II", len(headers) + len(payload) + 16, len(headers))
        frame += struct.pack(">I", zlib.crc32(frame)) + headers + payload
        return frame + struct.pack(">I", zlib.crc32(frame))

    def error(self, status, message, code):
        kinds = {403: "AccessDenied", 404: "ResourceNotFound", 429: "Throttling"}
        kind = kinds.get(status, "InternalServer" if status >= 500 else "Validation")
        return status, {"x-amzn-errortype": f"{kind}Exception"}, {"message": message}

    def wrong_key(self, sent):
        return self.error(403, f"Authentication failed for {sent}", "")

    def error_frame(self):
        return self.frame(("serviceUnavailableException", {"message": "overloaded"}), "exception")


_WIRES = {
    "/v1/chat/completions": Chat(),
    "/v1/responses": Responses(),
    "/v1/messages": Anthropic(),
    ":streamGenerateContent": Gemini(),
    "/converse-stream": Bedrock(),
}


def wire_of(path):
    page = path.partition("?")[0]
    return next((wire for end, wire in _WIRES.items() if page.endswith(end)), None)
