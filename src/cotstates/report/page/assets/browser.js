const PAGE_SIZE = 15;
const filters = Object.fromEntries(["search", "state", "grade", "order"].map((id) => [id, byId(id)]));
const unscoredLast = (a, b) => (a.surprise === null) - (b.surprise === null);
const ORDERS = {
  input: (a, b) => a.index - b.index,
  surprising: (a, b) => unscoredLast(a, b) || b.surprise - a.surprise,
  typical: (a, b) => unscoredLast(a, b) || a.surprise - b.surprise,
  longest: (a, b) => b.length - a.length,
};
let matches = [];

function searchPattern() {
  const query = filters.search.value.trim();
  const literal = query.replace(/[.*+?^$|()[\]{}\\]/g, "\\$&").replace(/\s+/g, "\\s+");
  return query ? new RegExp(`(${literal})`, "i") : null;
}

// With both a state and a search, the text must be in a step of that state.
function isMatch(trace, pattern) {
  const { state, grade } = filters;
  if (grade.value && grade.value !== String(trace.correct)) return false;
  const steps = trace.steps.filter(([own]) => !state.value || own === Number(state.value));
  if (!pattern) return !state.value || steps.length > 0;
  const elsewhere = state.value ? [] : [trace.id, trace.question, trace.group ?? ""];
  return steps.some(([, text]) => pattern.test(text)) || elsewhere.some((text) => pattern.test(text));
}

function highlighted(text) {
  const pattern = searchPattern();
  if (!pattern) return [text];
  return text.split(pattern).map((part, index) => (index % 2 ? element("mark", "", part) : part));
}

function strip(trace) {
  const runs = [];
  for (const [state] of trace.steps) {
    if (runs.at(-1)?.state === state) runs.at(-1).length += 1;
    else runs.push({ state, length: 1 });
  }
  const cells = runs.map(({ state, length }) => {
    const cell = painted(element("span", "", length / trace.steps.length > 0.03 && String(state)), state);
    cell.style.flexGrow = length;
    return cell;
  });
  return filled(element("span", "strip"), cells);
}

function traceBody(trace) {
  const steps = trace.steps.map(([state, text, bits, label], index) => {
    const surprise = bits !== null && `${bits.toFixed(1)} bits`;
    const step = stepElement(state, highlighted(text), label && `labelled ${label}`, `step ${index + 1}`, surprise);
    step.classList.toggle("chosen", filters.state.value === String(state));
    return step;
  });
  const list = filled(element("ol", "steps"), steps);
  list.tabIndex = 0; // it scrolls when long
  const hidden = trace.length - trace.steps.length;
  return element(
    "div",
    "body",
    filled(element("p", "question"), highlighted(trace.question)),
    list,
    hidden && element("p", "note", `${count(hidden, "more step")} did not fit in this page.`),
    trace.answer && element("p", "answer", element("b", "", "Reference answer: "), trace.answer),
  );
}

function reveal(node, trace) {
  node.append(traceBody(trace));
  const found = node.querySelector(".step:has(mark)") ?? node.querySelector(".step.chosen");
  if (found) found.parentNode.scrollTop = found.offsetTop;
}

function traceElement(trace) {
  const grade = trace.correct ? "right" : "wrong";
  const surprise = trace.surprise === null ? "" : ` · surprise ${trace.surprise.toFixed(2)}`;
  const heading = element(
    "span",
    "heading",
    element("b", "id", trace.id),
    trace.correct !== null && element("span", `tag ${grade}`, grade),
    trace.truncated && element("span", "tag", "cut off"),
    trace.shortened && element("span", "tag", "shortened here"),
    trace.group && element("span", "tag", trace.group),
    element("span", "about", count(trace.length, "step") + surprise),
  );
  const preview = element("span", "preview", trace.question.slice(0, 240));
  const node = element("details", "trace", element("summary", "", heading, preview, strip(trace)));
  node.addEventListener("toggle", () => reveal(node, trace), { once: true });
  return node;
}

function showMore() {
  const shown = byId("list").children.length;
  const added = matches.slice(shown, shown + PAGE_SIZE).map(traceElement);
  filled(byId("list"), added);
  byId("more").hidden = shown + added.length >= matches.length;
  return added;
}

function refresh() {
  const pattern = searchPattern();
  matches = data.traces.filter((trace) => isMatch(trace, pattern)).sort(ORDERS[filters.order.value]);
  const held = count(data.traces.length, data.traces.length < data.total ? "sampled trace" : "trace");
  byId("matches").textContent = `${matches.length.toLocaleString("en")} of ${held}`;
  byId("list").replaceChildren();
  const [first] = showMore();
  if (first) first.open = true;
}

function setFilters(chosen) {
  const values = { search: "", state: "", grade: "", order: "input", ...chosen };
  for (const [id, value] of Object.entries(values)) filters[id].value = value;
  refresh();
}

function describeSample() {
  const notes = [];
  if (data.traces.length < data.total) {
    const pinned = data.pinned ? `the ${data.pinned} least typical and ` : "";
    notes.push(
      `To stay within 5 MB, this page holds ${data.traces.length.toLocaleString("en")} of ` +
        `${count(data.total, "trace")}: ${pinned}a random sample (seed ${data.seed}). ` +
        "Searches cover only these; the numbers above are not limited to them.",
    );
  }
  if (data.traces.some((trace) => trace.shortened)) {
    notes.push("Very long traces are shortened here, and marked; steps.parquet has them whole.");
  }
  return notes.join(" ");
}

data.states.forEach(({ title }, state) => filters.state.add(new Option(`${state} ${title}`, state)));
for (const control of Object.values(filters)) control.addEventListener("input", refresh);
byId("more").addEventListener("click", () => showMore()[0].firstChild.focus());
onClick("state", (state) => {
  setFilters({ state });
  goTo(byId("browser"));
});
onClick("trace", (index) => {
  setFilters({ order: "surprising" });
  const place = matches.findIndex((trace) => trace.index === Number(index));
  const traces = [...byId("list").children];
  traces.forEach((node, each) => (node.open = each === place));
  goTo(traces[place].firstChild);
});
byId("sample").textContent = describeSample();
refresh();

