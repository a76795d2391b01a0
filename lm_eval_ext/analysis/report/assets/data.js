// Reads the data that the page embeds. Items refer to a text or an image by its position, where 0 is an empty one.

function readResult([score, error, question, reply, gold, reason, otherTexts, failedTurn, remark]) {
  return { score, shown: { error, question, reply, gold, reason, ...otherTexts }, failedTurn, remark };
}

const data = JSON.parse([...document.querySelectorAll("script[type]")].map((chunk) => chunk.text).join(""));
const { texts, images } = data;
const subtrees = new Map(data.subtrees);
const runs = data.runs.map(([letter, name, colour]) => ({ letter, name, colour }));
// An entry is one variant or round of an item, with its result in each run. An item's entries share their `unit`.
const entries = data.items.map(([[task, id, part, round, unit, image], results]) => ({
  task, id, part, round, unit, image, results: results.map((result) => result && readResult(result)),
}));

/** Returns the position of the run with this letter, or -1. */
function runIndex(letter) {
  return runs.findIndex((run) => run.letter === letter);
}

/** Returns a new element. Text from models and data enters the page only through `append` and `Option`. */
function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.filter(Boolean));
  return node;
}

function runOptions() {
  return runs.map(({ letter, name }) => new Option(`${letter}: ${name}`, letter));
}
