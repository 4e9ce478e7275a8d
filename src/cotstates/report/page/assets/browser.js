const PAGE_SIZE = 15;
const unscoredLast = (a, b) => (a.surprise === null) - (b.surprise === null);
const marksOf = ({ notes }) => (notes ? 1 + notes.steps.filter(([, mark]) => mark).length : 0);
const ORDERS = {
  input: (a, b) => a.index - b.index,
  surprising: (a, b) => unscoredLast(a, b) || b.surprise - a.surprise,
  typical: (a, b) => unscoredLast(a, b) || a.surprise - b.surprise,
  longest: (a, b) => b.length - a.length,
  loops: (a, b) => b.loop_share - a.loop_share,
  highest: (a, b) => b.score - a.score,
  lowest: (a, b) => a.score - b.score,
  noted: (a, b) => marksOf(b) - marksOf(a),
};
let wanted; // what the filters ask for
let matches = []; // { trace, hits, marked, first }: `first` counts the hits in earlier traces
let views = []; // of the matches that are listed so far
let current = 0; // among all the hits

const hitCount = () => (matches.length ? matches.at(-1).first + matches.at(-1).hits.length : 0);

function showMore() {
  const added = matches.slice(views.length, views.length + PAGE_SIZE).map((match) => {
    const view = new TraceView(match, wanted);
    view.node.addEventListener("toggle", () => {
      if (!view.node.open || view.list) return;
      view.open();
      if (match.hits.length) showHit(match.first);
    });
    return view;
  });
  views.push(...added);
  byId("list").append(...added.map((view) => view.node));
  byId("more").hidden = views.length >= matches.length;
  return added;
}

function viewAt(place) {
  while (views.length <= place) showMore();
  return views[place];
}

function pointAt(...steps) {
  for (const node of document.querySelectorAll(".step.current")) node.classList.remove("current");
  for (const node of steps) node?.classList.add("current");
}

function showHit(number) {
  current = (number + hitCount()) % hitCount();
  const place = matches.findIndex(({ first, hits }) => current < first + hits.length);
  const { first, hits } = matches[place];
  const step = viewAt(place).open(hits[current - first], GLIMPSE);
  pointAt(step);
  byId("hit").textContent = `${(current + 1).toLocaleString("en")} of ${count(hitCount(), wanted.unit)}`;
  return step;
}

function moveBy(hits) {
  if (!hitCount()) return;
  const step = showHit(current + hits);
  step.scrollIntoView({ block: "center" });
  (step.querySelector("mark") ?? step.firstChild).scrollIntoView({ block: "nearest" });
}

function refresh() {
  wanted = wantedNow();
  matches = [];
  const isNamed = (trace) => trace.id === controls.search.value; // it leads, though "7" is also in steps
  for (const trace of [...data.traces].sort((a, b) => isNamed(b) - isNamed(a) || ORDERS[controls.order.value](a, b))) {
    const match = matchIn(trace, wanted);
    if (match) matches.push({ trace, ...match, first: hitCount() });
  }
  const held = count(data.traces.length, "trace") + (data.traces.length < data.total ? " in this page" : "");
  byId("matches").textContent = `${matches.length.toLocaleString("en")} of ${held}`;
  const words = describe(wanted, { n: hitCount(), traces: matches.length });
  byId("shown").replaceChildren(...(words && ["Showing ", ...words]));
  byId("showing").hidden = !words;
  byId("hits").hidden = !hitCount();
  byId("list").replaceChildren();
  views = [];
  const [first] = showMore();
  if (hitCount()) showHit(0);
  else if (first && wanted.trace) return openAtLinkedSteps(first);
  else first?.open(0, GLIMPSE);
}

// Gives back the first of them. They count from 1 in a query.
function openAtLinkedSteps(view) {
  const steps = (linked.steps ?? "").split(",").map((step) => step - 1).filter((index) => view.trace.steps[index]);
  view.open(steps[0] ?? 0);
  view.extend(AT_ONCE, AT_ONCE);
  const found = steps.map((index) => view.steps.get(index));
  pointAt(...found);
  return found[0];
}

// The browser's own memory of the controls comes back after the list is drawn, and tells no one,
// so it is turned off.
function remember(method, query = readQuery()) {
  for (const url of [`${location.href.split("#")[0]}#${query}`, undefined]) {
    try {
      return history[method](query, "", url);
    } catch {
      // A sandboxed frame may not change its URL, and Safari limits how often.
    }
  }
}

// Gives back where to look.
function show(query) {
  const isKnown = writeQuery(query);
  const step = refresh();
  if (!isKnown) {
    byId("shown").prepend("That link asks for something that this page lacks. ");
    byId("showing").hidden = false;
  }
  return step ?? byId("filters");
}

// Following a link into the list is a step in the history, so that Back undoes it.
function followLink(query) {
  remember("pushState", String(new URLSearchParams(query)));
  goTo(show(query));
}

function readTrace(trace, ...steps) {
  followLink(steps.length ? { trace, steps: steps.map((step) => step + 1) } : { trace });
}

function describeSample() {
  const notes = [];
  if (data.traces.length < data.total) {
    notes.push(
      `This page holds ${data.traces.length.toLocaleString("en")} of ${count(data.total, "trace")}: ` +
        `the ${data.pinned} that it links to or that top an order, and a random sample (seed ${data.seed}). ` +
        "So estimate nothing from its matches. The numbers above, and those on links, are of the whole run.",
    );
  }
  if (data.traces.some((trace) => trace.shortened)) notes.push("Very long traces are shortened here, and marked.");
  if (notes.length) notes.push("To read any trace whole: cotstates show RUN TRACE_ID -o trace.html");
  return notes.join(" ");
}

function restore() {
  const isNew = history.state === null; // opened from a URL, and not come back to
  const query = history.state ?? location.hash.slice(1);
  const place = show(query);
  if (isNew && query.includes("=")) goTo(place);
}

for (const control of Object.values(controls)) {
  control.addEventListener("input", () => {
    if (linked.trace) linked = {};
    refresh();
    remember("replaceState");
  });
}
controls.search.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && !event.isComposing) moveBy(event.shiftKey ? -1 : 1);
});
document.addEventListener("click", (event) => {
  const link = event.target.closest('a[href^="#"]');
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault(); // a sandboxed frame may not follow it
  followLink(link.getAttribute("href").slice(1));
});
addEventListener("popstate", restore);
byId("more").addEventListener("click", () => showMore()[0].trace.summary.focus());
byId("clear").addEventListener("click", () => followLink(""));
onClick("move", (hits) => moveBy(Number(hits)));
onClick("order", (order) => followLink({ order }));
onClick("trace", (index, { dataset: { step } }) => readTrace(Number(index), ...(step ? [Number(step)] : [])));
byId("sample").textContent = describeSample();
offerGroupsAndGrades();
