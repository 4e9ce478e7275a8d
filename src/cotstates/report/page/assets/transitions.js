const ARROWS = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] };
const cells = new Map(
  [...document.querySelectorAll(".matrix button")].map((cell) => [cell.dataset.transition, cell]),
);

function showPairs(key) {
  const states = key.split("-").map(Number);
  const { count: seen, probability, pairs = [] } = data.transitions[key] ?? {};
  const sample = pairs.length < seen ? `${pairs.length} drawn at random` : "all shown";
  const summary = pairs.length
    ? `Probability ${probability}, from ${count(seen, "pair")} of steps; ${sample}.`
    : "No pair fitted in this page; see steps.parquet.";
  const examples = pairs.map(({ id, step, texts }) => {
    const steps = texts.map((text, n) => stepElement(states[n], [text], !n && id, `step ${step + n}`));
    return element("ol", "pair", ...steps);
  });
  const heading = element("h3", "", "From ", badge(states[0]), " to ", badge(states[1]));
  byId("pairs").replaceChildren(heading, element("p", "note", summary), ...examples);
  for (const node of document.querySelectorAll("[data-transition]")) {
    node.classList.toggle("chosen", node.dataset.transition === key);
  }
  // The matrix is one stop for the Tab key, and the arrows move within it.
  if (cells.has(key)) cells.forEach((cell, own) => (cell.tabIndex = own === key ? 0 : -1));
}

// The nearest cell in that direction, off the line if need be: a sparse matrix has gaps.
function neighbour(key, [down, right]) {
  const [row, column] = key.split("-").map(Number);
  const candidates = [...cells].flatMap(([other, cell]) => {
    const [toRow, toColumn] = other.split("-").map(Number);
    const along = (toRow - row) * down + (toColumn - column) * right;
    const across = Math.abs((toRow - row) * right + (toColumn - column) * down);
    return along > 0 ? [{ cell, cost: along + across * data.states.length }] : [];
  });
  return candidates.sort((a, b) => a.cost - b.cost)[0]?.cell;
}

for (const [key, cell] of cells) {
  cell.addEventListener("keydown", (event) => {
    if (!(event.key in ARROWS)) return;
    event.preventDefault();
    const next = neighbour(key, ARROWS[event.key]);
    next?.focus();
    next?.click();
  });
}

onClick("transition", (key, node) => {
  showPairs(key);
  if (!node.closest(".matrix")) goTo(byId("pairs"));
});

const commonest = [...cells.keys()].sort((a, b) => data.transitions[b].count - data.transitions[a].count);
const opening = commonest.find((key) => new Set(key.split("-")).size > 1) ?? commonest[0];
if (opening) showPairs(opening);

