const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const count = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;

// The only way that anything enters the page. Strings become text nodes, never markup.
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

function painted(node, state) {
  node.style.setProperty("--colour", data.states[state].colour);
  node.style.setProperty("--on-colour", data.states[state].ink);
  return node;
}

const badge = (state) => painted(element("span", "badge", String(state)), state);

function stepElement(state, text, ...notes) {
  const about = element("span", "about", notes.filter(Boolean).join(" · "));
  const heading = element("div", "heading", badge(state), data.states[state].title, about);
  return painted(element("li", "step", heading, filled(element("p", ""), text)), state);
}

function goTo(node) {
  node.focus({ preventScroll: true });
  node.scrollIntoView({ block: "start" });
}

function onClick(attribute, action) {
  for (const node of document.querySelectorAll(`[data-${attribute}]`)) {
    node.addEventListener("click", () => action(node.dataset[attribute], node));
  }
}

onClick("section", (id) => goTo(byId(id)));

