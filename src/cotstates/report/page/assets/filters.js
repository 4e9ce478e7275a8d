// What the browser shows is one query, as in `state=3&group=a`. The controls, the URL's fragment,
// the history and every link all hold it in that form.
const NO_FILTERS = { search: "", state: "", group: "", grade: "", order: "input", whole: "1", only: "0" };
const controls = Object.fromEntries(Object.keys(NO_FILTERS).map((id) => [id, byId(id)]));
const GRADES = { finished: "finished", right: "right", wrong: "wrong", ungraded: "ungraded", cut: "cut-off" };
const isPartial = data.traces.length < data.total || data.traces.some((trace) => trace.steps.length < trace.length);
let linked = {}; // what no control shows: `show`, a selection, or a `trace` and its `steps`

const hasGrade = ({ outcome }, grade) => !grade || (grade === "finished" ? outcome !== "cut" : outcome === grade);
const sum = (items, amount) => items.reduce((total, each) => total + amount(each), 0);

function offerGroupsAndGrades() {
  const known = [...data.census, ...data.traces];
  const groups = new Set(known.map(({ group }) => group).filter(Boolean));
  for (const group of groups) controls.group.add(new Option(group.slice(0, 100), group));
  controls.group.parentNode.hidden = groups.size < 2;
  const outcomes = new Set(known.map(({ outcome }) => outcome));
  for (const option of [...controls.grade.options].slice(1)) {
    if (!outcomes.has(option.value === "finished" ? "cut" : option.value)) option.remove();
  }
  controls.grade.parentNode.hidden = outcomes.size < 2;
}

function readQuery() {
  const values = Object.entries(controls).map(([id, node]) => [id, node.type === "checkbox" ? String(+node.checked) : node.value]);
  return String(new URLSearchParams([...Object.entries(linked), ...values.filter(([id, value]) => value !== NO_FILTERS[id])]));
}

// Gives back whether this page knows all that the query asks for. A URL may be another run's.
function writeQuery(query) {
  const asked = new URLSearchParams(query);
  let isKnown = true;
  for (const [id, node] of Object.entries(controls)) {
    const value = asked.get(id) ?? NO_FILTERS[id];
    if (node.type === "checkbox") node.checked = value === "1";
    else node.value = value;
    if (node.selectedIndex === -1) [node.value, isKnown] = [NO_FILTERS[id], false];
  }
  const [show, trace, steps] = ["show", "trace", "steps"].map((name) => asked.get(name));
  linked = {};
  if (Object.hasOwn(data.selections, show)) linked = { show };
  else if (trace && heldTraces.has(Number(trace))) linked = steps ? { trace, steps } : { trace };
  else if (show || trace) isKnown = false;
  return isKnown;
}

function wantedNow() {
  const { search, state, group, grade, whole, only } = controls;
  const wanted = {
    search: searchFor(search.value, whole.checked),
    state: state.value ? Number(state.value) : null,
    group: group.value,
    grade: grade.value,
    show: linked.show,
    selection: data.selections[linked.show],
    trace: heldTraces.get(Number(linked.trace)),
  };
  const picksSteps = wanted.search || wanted.state !== null || (wanted.show && wanted.selection.unit !== "trace");
  only.disabled = !picksSteps;
  // A path is counted once for all its steps, unless another filter picks among those.
  const arePaths = wanted.selection?.unit === "occurrence" && !wanted.search && wanted.state === null;
  return { ...wanted, only: only.checked && !only.disabled, unit: arePaths ? "occurrence" : "step" };
}

function stepsIn(stretches, trace) {
  const steps = stretches.flatMap(([start, length]) => Array.from({ length }, (_, n) => start + n));
  return [...new Set(steps)].filter((index) => index < trace.steps.length);
}

// The steps to mark and, of those, the `hits` to count and go through; null if the trace is out.
function matchIn(trace, wanted) {
  const { search, state, group, grade, show } = wanted;
  const stretches = show ? trace.selected[show] : [];
  if (!stretches || !hasGrade(trace, grade) || (group && trace.group !== group)) return null;
  if (wanted.trace && wanted.trace !== trace) return null;
  const isNamed = search && [trace.id, trace.group].some((name) => search.name.test(name));
  const hasText = (index) => search.pattern.test(trace.steps[index][1]);
  if (!stretches.length && state === null) {
    const hits = search ? [...trace.steps.keys()].filter(hasText) : [];
    return !search || hits.length || isNamed || search.pattern.test(trace.question) ? { hits, marked: hits } : null;
  }
  const marked = (stretches.length ? stepsIn(stretches, trace) : [...trace.steps.keys()]).filter(
    (index) => (state === null || trace.steps[index][0] === state) && (!search || isNamed || hasText(index)),
  );
  if (!marked.length) return null;
  const starts = () => stretches.map(([start]) => start).filter((index) => index < trace.steps.length);
  return { hits: wanted.unit === "step" ? marked : starts(), marked };
}

// The whole run's answer, where Python could know the question.
function inWholeRun({ search, state, group, grade, selection, trace }) {
  if (search || trace || !data.census.length) return null;
  if (selection) return state === null && !group && !grade ? { ...selection, n: selection.unit === "trace" ? 0 : selection.n } : null;
  const cells = data.census.filter((cell) => (!group || cell.group === group) && hasGrade(cell, grade));
  if (group && !data.census.some((cell) => cell.group === group)) return null;
  if (state === null) return { n: 0, traces: sum(cells, (cell) => cell.traces) };
  return { n: sum(cells, (cell) => cell.steps[state]), traces: sum(cells, (cell) => cell.reached[state]) };
}

// Empty if nothing is filtered.
function describe(wanted, found) {
  const { search, state, group, grade, selection, trace, unit } = wanted;
  const traces = trace ? `the trace ${trace.id}` : (grade || group) && [GRADES[grade], "traces", group && `of ${group}`].filter(Boolean).join(" ");
  const steps = state !== null && (data.states[state].is_named ? `${data.states[state].title} steps` : `steps of state ${state}`);
  const what = [[steps, selection?.words].filter(Boolean).join(" among "), traces].filter(Boolean).join(" in ");
  if (!what && !search) return "";
  const words = search ? `${what ? `${what}, with` : "matches of"} “${controls.search.value.trim()}”` : what;
  const size = ({ n, traces }) => (n ? `${count(n, unit)} in ` : "") + count(traces, "trace");
  if (trace && !found.n) return [element("b", "", words), "."];
  const whole = isPartial && inWholeRun(wanted);
  let rest = "";
  if (whole && (whole.n > found.n || whole.traces > found.traces)) rest = ` in this page. In the whole run: ${size(whole)}`;
  else if (isPartial && !whole && !trace) rest = " in this page, which holds only part of the run";
  return [element("b", "", words), `: ${size(found)}${rest}.`];
}
