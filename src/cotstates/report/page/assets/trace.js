const GLIMPSE = 12; // steps of a trace that opens by itself, so that typing stays quick
const AT_ONCE = 1500;
const CONTEXT = 5;
const MOST_CELLS = 60;

function strip(trace) {
  const runs = [];
  trace.steps.forEach(([state], start) => {
    if (runs.at(-1)?.state === state) runs.at(-1).length += 1;
    else runs.push({ state, start, length: 1 });
  });
  const total = trace.steps.length;
  if (runs.length > MOST_CELLS) {
    const canvas = Object.assign(element("canvas", "strip"), { width: 2000, height: 1 });
    const pen = canvas.getContext("2d");
    pen.scale(canvas.width / total, 1);
    for (const { state, start, length } of runs) {
      pen.fillStyle = data.states[state].colour;
      pen.fillRect(start, 0, length, 1);
    }
    return canvas;
  }
  const cells = runs.map(({ state, length }) => {
    const cell = painted(element("span", "", length / total > 0.03 && String(state)), state);
    cell.style.flexGrow = length;
    cell.title = data.states[state].title;
    return cell;
  });
  return filled(element("span", "strip"), cells);
}

// Under the strip, as in the figure of the timeline.
function loopBar(trace) {
  const canvas = Object.assign(element("canvas", "loops"), { width: 2000, height: 1 });
  const pen = canvas.getContext("2d");
  pen.scale(canvas.width / trace.steps.length, 1);
  for (const [start, length] of trace.looping) pen.fillRect(start, 0, length, 1);
  return canvas;
}

function traceSummary(trace) {
  const grade = trace.outcome;
  const surprise = trace.surprise === null ? "" : ` · surprise ${trace.surprise.toFixed(2)}`;
  const heading = element(
    "span",
    "heading",
    element("b", "id", trace.id),
    ["right", "wrong"].includes(grade) && element("span", `tag ${grade}`, grade),
    "score" in trace && element("span", "tag", `${data.score.name} ${percent(trace.score)}`),
    ...(trace.notes?.tags ?? []).map((tag) => element("span", "tag noted", tag)),
    trace.loop_share > 0 && element("span", "tag loop", `↻ loops ${percent(trace.loop_share)}`),
    grade === "cut" && element("span", "tag", "cut off"),
    trace.shortened && element("span", "tag", "shortened here"),
    trace.group && element("span", "tag", trace.group),
    element("span", "about", count(trace.length, "step") + surprise),
  );
  const [, question] = prose(trace.question.slice(0, 240), trace.rendered.question?.slice(0, 2));
  return element("summary", "", heading, element("span", "preview", question), strip(trace), trace.looping?.length && loopBar(trace));
}

function answers(trace) {
  const labels = { answer: "Reference answer", extracted_answer: "The grader read" };
  const given = Object.entries(labels).filter(([key]) => trace[key]);
  const rows = given.map(([key, label]) => {
    const [toggle, text] = prose(trace[key], trace.rendered[key]);
    return element("div", "", element("b", "", `${label}: `), text, toggle);
  });
  if (trace.outcome === "wrong" && !trace.answer) rows.unshift(element("div", "", element("b", "", `${labels.answer}: `), "none was read from the data"));
  return rows.length > 0 && element("div", "answer", ...rows);
}

// An analysis's line in a trace, which opens if there is more to it.
function notedLine(text, mark, detail) {
  const line = element("p", "noted", text, mark && element("b", "tag noted", mark));
  if (detail) {
    const whole = Object.assign(element("span", "whole", detail), { hidden: true });
    const toggle = button("link", "Show all", () => {
      whole.hidden = !whole.hidden;
      toggle.ariaExpanded = String(!whole.hidden);
    });
    toggle.ariaExpanded = "false";
    line.append(" · ", toggle, whole);
  }
  return line;
}

// One trace in the list. Its steps are in the page's own flow: a box that scrolls by itself can
// be taller than the window, and PageDown then skips what was out of sight.
class TraceView {
  constructor({ trace, hits, marked }, { search, state, only }) {
    Object.assign(this, { trace, hits, isHit: new Set(marked), pattern: search?.pattern, state });
    this.listed = only && marked.length ? marked : [...trace.steps.keys()];
    this.steps = new Map();
    trace.summary ??= traceSummary(trace); // no filter changes it
    this.node = element("details", "trace", trace.summary);
  }

  // Open with the step at `index` in the page, and give back its element.
  open(index = this.hits[0] ?? 0, length = AT_ONCE) {
    if (!this.list) this.node.append(this.body());
    this.node.open = true;
    if (!this.steps.get(index)?.isConnected) {
      const place = this.listed.indexOf(index);
      const start = place > 2 ? place - 1 : 0;
      this.list.replaceChildren();
      this.start = this.end = start;
      this.extend(0, length);
    }
    return this.steps.get(index);
  }

  extend(before, after) {
    const start = Math.max(this.start - before, 0);
    const end = Math.min(this.end + after, this.listed.length);
    const steps = (from, to) => this.listed.slice(from, to).map((index) => this.step(index));
    const withGaps = (nodes, from) => nodes.flatMap((node, n) => [...this.gap(this.listed[from + n - 1] ?? -1, this.listed[from + n]), node]);
    const [earlier, later] = [steps(start, this.start), steps(this.end, end)];
    this.list.prepend(...withGaps(earlier, start));
    this.list.append(...withGaps(later, this.end));
    Object.assign(this, { start, end });
    for (const [node, n, noun] of [
      [this.earlier, start, "earlier step"],
      [this.later, this.listed.length - end, "later step"],
    ]) {
      node.hidden = !n;
      node.textContent = `Show ${count(Math.min(n, AT_ONCE), noun)}`;
    }
    return earlier.at(-1) ?? later[0];
  }

  // Stands for the steps that are left out between two, and brings back the nearest of them.
  gap(after, before) {
    const n = before - after - 1;
    if (!n) return [];
    const from = Math.max(after + 1, before - CONTEXT);
    const open = button("link", `⋯ ${count(n, "step")}`, () => {
      const steps = Array.from({ length: before - from }, (_, each) => this.step(from + each));
      node.replaceWith(...this.gap(after, from), ...steps);
      steps[0].focus({ preventScroll: true });
    });
    open.title = `Show the ${count(before - from, "step")} before the next`;
    const node = element("li", "gap", open);
    return [node];
  }

  step(index) {
    const [state, text, bits, label, confidence] = this.trace.steps[index];
    const isHit = this.isHit.has(index);
    const score = this.trace.step_scores?.[index];
    const node = stepElement(
      state,
      prose(text, this.trace.rendered.steps[index], isHit ? this.pattern : null),
      this.looping.has(index) && element("b", "tag loop", "↻ repeats"),
      this.trace.flagged === index && element("b", "tag wrong", data.score.flag),
      score !== undefined && `${data.score.name} ${percent(score)}`,
      label && `labelled ${label}`,
      confidence && `${confidence} sure it is ${data.states[state].title}`,
      `step ${index + 1}`,
      bits !== null && `${bits.toFixed(1)} bits`,
    );
    const [note, mark] = this.trace.notes?.steps[index] ?? [];
    if (note) node.append(notedLine(note, mark, this.trace.notes.details[index + 1]));
    node.classList.toggle("chosen", isHit);
    if (score !== undefined) node.style.setProperty("--score", `${Math.round(45 * score)}%`);
    node.classList.toggle("shaded", score !== undefined);
    node.tabIndex = -1;
    this.steps.set(index, node);
    return node;
  }

  body() {
    const { trace } = this;
    const reveal = (step) => {
      step.focus({ preventScroll: true });
      step.scrollIntoView({ block: "nearest" });
    };
    this.looping = new Set(stepsIn(trace.looping ?? [], trace));
    this.list = element("ol", "steps");
    this.earlier = button("more", "", () => reveal(this.extend(AT_ONCE, 0)));
    this.later = button("more", "", () => reveal(this.extend(0, AT_ONCE)));
    const question = prose(trace.question, trace.rendered.question, this.state === null ? this.pattern : null);
    const hidden = trace.length - trace.steps.length;
    const plain = trace.steps.length - trace.rendered.steps.length;
    return element(
      "div",
      "body",
      element("div", "question", ...question),
      answers(trace),
      trace.notes && notedLine(trace.notes.start, "", trace.notes.details[0]),
      this.earlier,
      this.list,
      this.later,
      plain > 0 && element("p", "note", `To save room, the last ${count(plain, "step")} show as source.`),
      hidden && element("p", "note", `${count(hidden, "more step")} did not fit in this page.`),
    );
  }
}

