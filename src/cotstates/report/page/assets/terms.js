// Each term is explained where a section first uses it, and those of the findings beside them.
// A row is a name, its pattern, its meaning and any place where the word means something else.
const TERMS = [
  ["Yu et al.", /\bYu et al\./, "The paper whose method and test this tool implements: “Explainable Chain-of-Thought Reasoning: An Empirical Analysis on State-Aware Reasoning Dynamics”."],
  ["token", /\btokens?\b/, "A word or a piece of one: the unit in which a model writes."],
  ["group", /\bgroups?\b/, "Traces that the data puts together, such as those of one model, prompt or checkpoint.", ".meaning"],
  ["labeller", /\blabeller(?:'s marks)?/, "The classifier that gives each step its role. Its marks are the roles as it gives them, mistakes included."],
  ["audit", /\baudit(?:ed)?\b/, "Blind labels of a random sample of steps, by which the labeller's shares are corrected."],
  ["judge", /\bjudge\b/, "A language model that is asked to label steps or grade answers."],
  ["probe", /\bprobe\b/, "A linear classifier, trained on steps that have labels."],
  ["taxonomy", /\btaxonomy\b/, "A fixed list of roles, with examples of each."],
  ["95% interval", /\b(?:95% )?intervals?\b|\d[\d,.]*%? to -?\d[\d,.]*%?(?=\))/, "A range in brackets: the values that fit these traces, since other questions would give another number."],
  ["points", /(?<=\d |\bin )points\b/, "Percentage points: from 20% to 25% is 5 points."],
  ["geometric mean", /\bgeometric means?\b/, "The mean on a scale of ratios, which one very long trace moves little."],
  ["equal length", /\bequal length\b/, "Traces are compared with others as long, since length alone changes what a trace holds."],
  ["cut off", /\bcut[ -]offs?\b/, "Stopped by a limit on tokens, before the model had finished."],
  ["bare heading", /\bbare headings?\b/, "A step that is only a title, such as “Step 2: Check”."],
  ["paired questions", /\bpaired questions\b/, "Questions that both sides answered."],
  ["checkpoint", /\bcheckpoints?\b/, "The model as it was at one point of its training."],
  ["loop", /\bloops?\b/, "Text that repeats what its trace has already said."],
  ["motif", /\bmotifs?\b/, "A short sequence of states that is commoner than chance."],
  ["p", /\bp(?= =| is\b| at\b| has\b| under\b|,|$)/, "How often chance alone would give so large an effect. Under 0.05 counts as shown."],
  ["Holm's correction", /\bHolm(?:'s correction)?/, "It raises each p for the number of tests, so that trying many does not make a finding."],
  ["control", /\bcontrols?\b/, "The same number, made without the thing that is claimed to matter."],
  ["held-out", /\bheld[ -]out\b/, "Kept away from whatever was fitted, and then used to score it."],
  ["chain", /\b(?:Markov )?chains?\b/, "The table of how often each state follows each other."],
  ["transition", /\btransitions?\b/, "The move from one step's state to the next step's."],
  ["rollouts", /\brollouts?\b|\bsimulated\b/, "Sequences of states that are drawn from the chain, with no model."],
  ["rho", /\brho\b/, "A rank correlation: 1 is the same order, and −1 its reverse."],
  ["kappa", /\bkappa\b/, "Agreement beyond chance: 0 is none, and 1 is complete."],
  ["mutual information", /\bmutual information\b/, "How much two labellings share: 0 is chance, and 1 is the same."],
  ["AUROC", /\bAUROCs?\b/, "How often a score puts a right and a wrong trace in the true order. 0.5 is a coin toss."],
  ["log-probability", /\blog-probabilit(?:y|ies)\b/, "How likely the model found the tokens that it read."],
  ["bits", /\bbits\b/, "A measure of how unlikely something is: 1 is one time in two, and 3 one in eight."],
  ["hidden states", /\bhidden states\b/, "The numbers that a model computes for each token."],
  ["eigenvalues", /\beigenvalues\b/, "How far the hidden states spread along each of their main directions."],
  ["vector", /\bvectors?\b/, "The list of numbers that stands for a step."],
  ["embedding", /\bembedding\b/, "The way in which a step is turned into numbers."],
  ["clustering", /\bclustering\b|\bk-means\b|\bGaussian mixture\b/, "The way in which steps are sorted into states."],
].map(([name, pattern, meaning, notIn]) => ({ name, pattern: new RegExp(pattern, "i"), meaning, notIn }));
// Users' text, names, and what is a control already.
const NOT_PROSE = ".prose, blockquote, code, a, button, summary, label, svg, td, tbody th, h2, h3, dd.given, .named, .words, .card, .listing, .term, #list, #pairs";

const termEntry = ({ name, meaning }) => element("div", "", element("dt", "", name), element("dd", "", meaning));

function termElement(text, term) {
  const node = Object.assign(element("span", "term", text), { tabIndex: 0, title: term.meaning });
  node.dataset.term = term.name;
  node.addEventListener("focus", () => byId("term").replaceChildren(termEntry(term)));
  node.addEventListener("blur", () => byId("term").replaceChildren());
  node.addEventListener("keydown", ({ key }) => key === "Escape" && byId("term").replaceChildren());
  return node;
}

function explainTermsIn(section) {
  const walker = document.createTreeWalker(section, NodeFilter.SHOW_TEXT);
  const unseen = new Set(TERMS);
  for (let text; (text = walker.nextNode()); ) {
    if (!text.data.trim() || text.parentNode.closest(NOT_PROSE)) continue;
    const found = [...unseen]
      .map((term) => ({ term, match: term.pattern.exec(text.data) }))
      .filter(({ term, match }) => match && !(term.notIn && text.parentNode.closest(term.notIn)));
    if (!found.length || !text.parentNode.checkVisibility()) continue;
    const [{ term, match }] = found.sort((a, b) => a.match.index - b.match.index);
    const word = text.splitText(match.index);
    word.splitText(match[0].length); // the walker comes to the rest next
    word.replaceWith(termElement(match[0], term));
    unseen.delete(term);
  }
}

const termsIn = (node) => {
  const names = new Set([...node.querySelectorAll(".term")].map(({ dataset }) => dataset.term));
  return [...names].map((name) => TERMS.find((term) => term.name === name));
};

document.querySelectorAll("main > section").forEach(explainTermsIn);
byId("checks").addEventListener("toggle", () => termsIn(byId("checks")).length || explainTermsIn(byId("checks")));
byId("beside").append(...termsIn(byId("told")).map(termEntry));
byId("terms").append(...termsIn(document.body).sort((a, b) => a.name.localeCompare(b.name, "en")).map(termEntry));
