const data = JSON.parse(document.getElementById("data").textContent);
const heldTraces = new Map(data.traces.map((trace) => [trace.index, trace]));
const byId = (id) => document.getElementById(id);
const count = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;
const percent = (share) => (share < 0.01 ? "<1%" : share > 0.99 && share < 1 ? ">99%" : `${Math.round(100 * share)}%`);

// Strings become text nodes, never markup.
function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.filter(Boolean));
  return node;
}

// A trace can have more steps than a call can take arguments.
function filled(node, children) {
  for (const child of children) node.append(child);
  return node;
}

function button(className, label, action) {
  const node = element("button", className, label);
  node.type = "button";
  node.addEventListener("click", () => action(node));
  return node;
}

function painted(node, state) {
  node.style.setProperty("--colour", data.states[state].colour);
  node.style.setProperty("--on-colour", data.states[state].ink);
  return node;
}

const badge = (state) => painted(element("span", "badge", String(state)), state);
const named = (state) => element("span", "named", badge(state), ` ${data.states[state].title}`);

function goTo(node) {
  node.focus({ preventScroll: true });
  node.scrollIntoView({ block: "start" });
}

function onClick(attribute, action) {
  for (const node of document.querySelectorAll(`[data-${attribute}]`)) {
    node.addEventListener("click", () => action(node.dataset[attribute], node));
  }
}

// A phone shows no scroll bar, and a matrix that is cut between two columns looks whole.
for (const box of document.querySelectorAll(".scroll")) {
  const hint = element("p", "note sideways", "Scroll sideways for the rest →");
  box.after(hint);
  new ResizeObserver(() => (hint.hidden = box.scrollWidth <= box.clientWidth + 1)).observe(box);
}

// Buttons, because a sandboxed frame may not follow a link to a fragment.
for (const section of document.querySelectorAll("main > section")) {
  const name = section.id[0].toUpperCase() + section.id.slice(1).replaceAll("_", " ");
  document.querySelector("nav").append(button("", name, () => goTo(section)));
}
onClick("section", (id) => goTo(byId(id)));

