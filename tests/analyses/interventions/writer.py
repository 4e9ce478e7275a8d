"""A scripted writer whose third step decides its answer."""

import random

import cotstates as cs

STEPS = ["First find the price.", "Then count the boxes.", "We need half.", "Check again."]

METHOD = {
    "segmentation": "lines",
    "embedding": cs.Pooled(layer=0),
    "clustering": cs.KMeans(k_clu=3),
}

FAULTS = {
    "cut off": (200, {"content": " so 3 and"}, "length"),
    "unreadable": (200, {"content": "\nI cannot tell."}, "stop"),
    "refused": (400, {"content": "no"}),
}


def rows(n=6, **more):
    return [
        {"question": f"Question {i}?", "answer": str(10 + i), "model": "scripted", **more}
        | {"response": "\n".join([*STEPS, f"The answer is {10 + i}."])}
        for i in range(n)
    ]


def script(server, *, can_continue=True, is_decided=lambda start, _: "half" in start, fault=None):
    """`fault` may give another reply in place of a forced answer or a sampled continuation."""

    def reply(n):
        body = server.requests[n - 1][1]
        question, *given = (message["content"] for message in body["messages"])
        start = "".join(given) * can_continue
        right = 10 + int(question.strip("Question?"))
        answer = right if is_decided(start, random.Random(body["seed"])) else 1
        is_forced = start.removesuffix(" \\boxed").endswith("final answer is")
        if fault and (is_forced or body["temperature"]) and (other := fault(start, body)):
            return other
        if is_forced:
            said = f"{{{answer}}}" if start.endswith("boxed") else f" {answer}"
            return 200, {"content": f"{said}.\nSo 5 are left."}
        whole = "\n".join([*STEPS, f"The answer is {answer}."])
        if body["temperature"] == 0:
            whole = "\n".join(STEPS) + " and so on" * 9
        rest = whole[len(start) :] if whole.startswith(start[:60]) else " so on"
        return 200, {"content": rest or " "}, "stop"

    server.reply = reply
    return cs.ServerGeneration(base_url=server.url, model="scripted", retries=0)
