"use strict";
// Text from models and data files enters the page only through `append` and `Option`, never as markup.
const PAGE_SIZE = 40;
const MAX_EXPANDED_ROWS = 40;
const data = JSON.parse([...document.querySelectorAll("script[type]")].map((chunk) => chunk.text).join(""));
const [form, list, count, more] = ["filters", "list", "count", "more"].map((id) => document.getElementById(id));
const filters = form.elements;
const subtrees = new Map(data.subtrees);
const items = data.items.map(([task, id, part, round, image, packed]) => ({
  task, id, part, round, image,
  results: packed.map((result) => {
    if (!result) return null;
    const [score, error, question, reply, gold, reason, transcript] = result;
    return { score, error, question, reply, gold, reason, transcript };
  }),
}));
let matches = [];
let lowerCaseTexts;

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.filter(Boolean));
  return node;
}

function labelled(label, text) {
  return element("div", "", element("small", "", label), element("pre", "", data.texts[text]));
}

function transcriptView(transcript) {
  const details = element("details", "", element("summary", "", "Transcript"));
  const fill = () => {
    for (let index = 0; index < transcript.length; index += 2) {
      // An item's copies and rounds share one transcript, in which a reply ends each request.
      if (data.texts[transcript[index - 2]] === "reply") details.append(element("hr"));
      details.append(labelled(data.texts[transcript[index]], transcript[index + 1]));
    }
  };
  details.addEventListener("toggle", fill, { once: true });
  return details;
}

function resultView(result, run, first) {
  const { score } = result;
  const scoreClass = score >= 1 ? "better" : score > 0 ? "partly" : "worse";
  const scoreLabel = score === 1 ? "right" : score === 0 ? "wrong" : score?.toFixed(3);
  const error = data.texts[result.error];
  const view = element(
    "div", "result",
    element("span", "badge", data.runs[run]), " ", element("span", scoreClass, scoreLabel),
    error && error !== scoreLabel && element("span", "error-type", error),
    result.question !== first.question && result.question && labelled("Prompt", result.question),
    labelled("Reply", result.reply),
    result.gold !== first.gold && result.gold && labelled("Gold", result.gold),
    result.reason && labelled("Reason", result.reason),
    result.transcript && transcriptView(data.transcripts[result.transcript]),
  );
  view.style.setProperty("--run", `var(--run-${run % 8})`);
  return view;
}

function itemView(item) {
  const present = item.results.filter(Boolean);
  const first = present.find((result) => result.question) ?? present[0];
  const context = [item.task, item.part, item.round !== null && `round ${item.round + 1}`].filter(Boolean).join(" · ");
  const image = item.image && Object.assign(new Image(), { src: data.images[item.image], alt: "The item's image" });
  return element(
    "article", "card",
    element("h3", "", element("bdi", "", item.id), " ", element("bdi", "quiet", context)),
    (image || first.question || first.gold) && element("div", "question", image, element(
      "div", "", first.question && labelled("Prompt", first.question), first.gold && labelled("Gold", first.gold),
    )),
    element("div", "results", ...item.results.map((result, run) => result && resultView(result, run, first))),
  );
}

function showMore() {
  list.append(...matches.slice(list.childElementCount, list.childElementCount + PAGE_SIZE).map(itemView));
  more.hidden = list.childElementCount >= matches.length;
}

function searchFor(query) {
  lowerCaseTexts ??= data.texts.map((text) => text.toLowerCase());
  const hits = lowerCaseTexts.map((text) => text.includes(query));
  const transcriptHits = data.transcripts.map((transcript) => transcript.some((text, index) => index % 2 && hits[text]));
  const hasHit = (result) => result && (
    hits[result.question] || hits[result.reply] || hits[result.gold] || hits[result.reason] || transcriptHits[result.transcript]
  );
  return (item) => item.id.toLowerCase().includes(query) || item.results.some(hasHit);
}

function refresh() {
  const tests = [];
  const query = filters.search.value.trim().toLowerCase();
  const [right, wrong] = [filters.right.value, filters.wrong.value];
  const score = (item, run) => item.results[run]?.score ?? NaN;
  if (filters.task.value) {
    const names = new Set(subtrees.get(filters.task.value));
    tests.push((item) => names.has(item.task) || names.has(`${item.task}::${item.part}`));
  }
  if (filters.error.value) {
    const has = (result) => result && data.texts[result.error] === filters.error.value;
    tests.push((item) => (wrong ? has(item.results[wrong]) : item.results.some(has)));
  }
  // When both runs are chosen, an item matches if the first scored higher, even with a partial score.
  if (right && wrong) tests.push((item) => score(item, right) > score(item, wrong));
  else if (right) tests.push((item) => score(item, right) >= 1);
  else if (wrong) tests.push((item) => score(item, wrong) < 1);
  if (filters.differ.checked) tests.push((item) => new Set(item.results.filter(Boolean).map(({ score }) => score)).size > 1);
  if (query) tests.push(searchFor(query));
  matches = items.filter((item) => tests.every((test) => test(item)));
  count.textContent = `${matches.length.toLocaleString("en")} of ${items.length.toLocaleString("en")}`;
  list.replaceChildren();
  showMore();
}

function addOptions(select, entries) {
  select.append(new Option("any", ""));
  for (const [label, value] of entries) select.append(new Option(label, value));
}

const rows = [...document.querySelectorAll("[data-depth]")];

function foldRows() {
  let closedAt = Infinity;
  for (const row of rows) {
    const depth = Number(row.dataset.depth);
    row.hidden = depth > closedAt;
    if (!row.hidden) closedAt = row.querySelector(".fold[aria-expanded=false]") ? depth : Infinity;
  }
}

// The score tree starts with as many levels expanded as fit on about one screen.
let openDepth = 0;
while (openDepth < 9 && rows.filter((row) => row.dataset.depth <= openDepth + 1).length <= MAX_EXPANDED_ROWS) openDepth++;
for (const row of rows) row.querySelector(".fold")?.setAttribute("aria-expanded", row.dataset.depth < Math.max(openDepth, 1));
foldRows();

const errors = new Set(items.flatMap((item) => item.results.map((result) => data.texts[result?.error ?? 0])));
addOptions(filters.task, [...subtrees.keys()].sort().map((name) => [name, name]));
addOptions(filters.error, [...errors].filter(Boolean).sort().map((name) => [name, name]));
for (const select of [filters.right, filters.wrong]) addOptions(select, data.runs.map((letter, run) => [letter, run]));

document.addEventListener("click", ({ target }) => {
  if (target.matches(".fold")) {
    target.setAttribute("aria-expanded", target.getAttribute("aria-expanded") === "false");
    foldRows();
  } else if (target.matches("[data-task]")) {
    form.reset();
    filters.task.value = target.dataset.task;
    filters.error.value = target.dataset.error ?? "";
    refresh();
  }
});
form.addEventListener("input", refresh);
form.addEventListener("submit", (event) => event.preventDefault());
more.addEventListener("click", showMore);
refresh();
