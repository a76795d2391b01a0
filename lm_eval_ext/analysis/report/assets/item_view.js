// Shows one entry of the list: what was asked, and what each run answered.

const MAX_OPEN_FUNCTIONS = 2;

function labelled(label, ...children) {
  return element("div", "labelled", element("small", "", label), ...children);
}

function textBlock(text, className = "") {
  return element("pre", className, texts[text]);
}

/** Returns a `details` element whose content is built when it first opens. */
function foldable(className, summary, content, open = false) {
  const details = element("details", className, element("summary", "", summary));
  const fill = () => details.append(...content());
  if (open) fill();
  else details.addEventListener("toggle", fill, { once: true });
  details.open = open;
  return details;
}

/** Returns the text in three pieces, of which the one from `start` to `end` is marked. */
function withMark(text, start, end) {
  return [text.slice(0, start), start < end && element("mark", "", text.slice(start, end)), text.slice(end)];
}

function differenceView({ where, expected, actual }) {
  // Values are compared word by word, so that a mark never splits a word or a number.
  const [one, other] = [expected, actual].map((text) => texts[text].match(/[\p{L}\p{N}_.]+|./gsu) ?? []);
  const shortest = Math.min(one.length, other.length);
  let [head, tail] = [0, 0];
  while (head < shortest && one[head] === other[head]) head++;
  while (head + tail < shortest && one.at(-1 - tail) === other.at(-1 - tail)) tail++;
  const length = (words, count) => words.slice(0, count).join("").length;
  const side = (words) => element("pre", "", ...withMark(words.join(""), length(words, head), length(words, words.length - tail)));
  return element(
    "div", "difference", element("div", "", "First difference: ", element("code", "", texts[where])),
    element("div", "sides", labelled("Expected", side(one)), labelled("Actual", side(other))),
  );
}

// APIs allow no dots in a function's name, so underscores stand in for them.
function functionName(call) {
  return call.split("(")[0].replaceAll(".", "_");
}

/** Returns the calls to blame among one side's unmatched calls, given that side's differing value. */
function differingCalls(unmatched, where, value) {
  const narrowed = (candidates, test) => (candidates.some(test) ? candidates.filter(test) : candidates);
  const named = narrowed(unmatched, (call) => functionName(texts[call]) === functionName(where));
  return narrowed(named, (call) => texts[call].includes(value));
}

/** Shows a call. In one that is to blame, the argument that `where` names is marked. */
function callView(call, blamed, where) {
  if (!blamed.includes(call)) return textBlock(call, "call");
  const [text, argument] = [texts[call], where.match(/^[^(]*\((\w+)[^=]*$/)?.[1]];
  const found = argument && new RegExp(`(?<=[(, ])${argument}=.*?(?=, ?\\w+=|\\)$)`, "s").exec(text);
  return element("pre", "call differs", ...(found ? withMark(text, found.index, found.index + found[0].length) : [text]));
}

function stepViews({ text, calls = [], results = [] }, showCall) {
  const resultView = (result) => element("div", "tool-result", labelled("Tool result", textBlock(result)));
  const paired = calls.length === results.length;
  return [
    (text || !calls.length) && textBlock(text ?? 0),
    ...calls.flatMap((call, index) => [showCall(call), paired && resultView(results[index])]),
    ...(paired ? [] : results.map(resultView)),
  ];
}

/** Returns a turn's gold calls beside all that the model did in it. */
function callsView(turn, failed, { difference, turns, unmatched }) {
  const [gold, made] = (failed && unmatched) || [[], []];
  const [where, expected, actual] = ["where", "expected", "actual"].map((key) => texts[difference?.[key] ?? 0]);
  const [blamedGold, blamedMade] = [differingCalls(gold, where, expected), differingCalls(made, where, actual)];
  const nothing = (text) => [element("div", "quiet", text)];
  const steps = turn.steps?.flatMap((step) => stepViews(step, (call) => callView(call, blamedMade, where)));
  const hasGold = turns.some((each) => each.gold_calls);
  return element(
    "div", "sides",
    hasGold && labelled("Gold calls", ...(turn.gold_calls?.map((call) => callView(call, blamedGold, where)) ?? nothing("None in this turn."))),
    turns.some((each) => each.steps) && labelled("Model", ...(steps ?? nothing("No reply in this turn."))),
  );
}

function reasonViews({ reason, difference }, failed) {
  return [reason && element("div", failed ? "reason failed" : "reason", texts[reason]), difference && differenceView(difference)];
}

function isDialogue({ shown, failedTurn }) {
  return Boolean(shown.turns) && (shown.turns.length > 1 || failedTurn !== null);
}

function dialogueViews({ score, shown, failedTurn }) {
  const failedAt = shown.turns[failedTurn] ? failedTurn : null;
  const turnView = (turn, index) => element(
    "section", index === failedAt ? "turn failed" : "turn",
    element("h4", "", `Turn ${index + 1}`, index === failedAt && element("span", "worse", " · fails here")),
    turn.user && labelled("User", textBlock(turn.user)),
    callsView(turn, index === failedAt, shown),
    ...(index === failedAt ? reasonViews(shown, true) : []),
  );
  // The turns after the failing one explain nothing, so they start folded, as does a dialogue that passed.
  const open = failedAt === null ? (score < 1 ? shown.turns.length : 0) : failedAt + 1;
  const rest = shown.turns.length - open;
  const laterTurns = () => shown.turns.slice(open).map((turn, index) => turnView(turn, open + index));
  return [
    ...shown.turns.slice(0, open).map(turnView),
    rest && foldable("", `${rest} ${open ? "later " : ""}turn${rest === 1 ? "" : "s"}`, laterTurns),
    ...(failedAt === null ? reasonViews(shown, score < 1) : []),
  ];
}

function transcriptViews(transcript) {
  return transcript.flatMap((message, index) => {
    const [[role, text]] = Object.entries(message);
    // A reply ends each request.
    const startsRequest = index > 0 && "reply" in transcript[index - 1];
    return [...(startsRequest ? [element("hr")] : []), labelled(role, textBlock(text))];
  });
}

/** Returns the functions on offer. Where they are many, only those in `wanted` are in view at first. */
function functionsView(functions, wanted) {
  const count = `${functions.length} function${functions.length === 1 ? "" : "s"} offered`;
  const functionView = ([name, description]) => element("pre", "function", element("b", "", texts[name]), "\n", texts[description]);
  const few = functions.length <= MAX_OPEN_FUNCTIONS;
  const inView = few ? [] : functions.filter(([name]) => wanted.includes(functionName(texts[name])));
  const others = () => functions.filter((each) => !inView.includes(each)).map(functionView);
  return element("div", "functions", foldable("", count, others, few), ...inView.map(functionView));
}

function optionsView(options, gold) {
  const optionView = (option) => element("li", "", element("bdi", "", texts[option]), option === gold && element("span", "better", " ✓ gold"));
  return labelled("Options, in the order asked", element("ol", "options", ...options.map(optionView)));
}

/** Returns what a run was asked. Where runs were asked the same, it is shown once. */
function askedOf(result) {
  const { shown } = result;
  const question = shown.question || (isDialogue(result) ? null : shown.turns?.[0].user);
  return { question, options: shown.options, gold: shown.gold, functions: shown.functions };
}

function askedViews({ question, options, gold, functions }, wantedFunctions = []) {
  return [
    question && labelled("Prompt", textBlock(question)),
    options && optionsView(options, gold),
    gold && !options?.includes(gold) && labelled("Gold", textBlock(gold)),
    functions && functionsView(functions, wantedFunctions),
  ];
}

function resultView(result, run, commonAsked) {
  const { score, shown, remark } = result;
  const scoreLabel = score === 1 ? "right" : score === 0 ? "wrong" : score?.toFixed(3);
  const error = texts[shown.error];
  const differing = Object.entries(askedOf(result)).filter(([key, value]) => `${value}` !== `${commonAsked[key]}`);
  const view = element(
    "div", "result",
    element(
      "div", "verdict",
      element("span", "run", element("span", "badge", run.letter), " ", element("bdi", "", run.name)),
      element("span", score >= 1 ? "better" : score > 0 ? "partly" : "worse", scoreLabel),
      error && error !== scoreLabel && element("span", "error-type", error),
      remark && element("span", "interval", remark),
    ),
    ...askedViews(Object.fromEntries(differing)),
    shown.turns && !isDialogue(result) && callsView(shown.turns[0], score < 1, shown),
    shown.reply !== null && labelled("Reply", textBlock(shown.reply)),
    ...(isDialogue(result) ? dialogueViews(result) : reasonViews(shown, score !== null && score < 1)),
    shown.transcript && foldable("transcript", "Transcript", () => transcriptViews(shown.transcript)),
  );
  view.style.setProperty("--run", `var(--run-${run.colour})`);
  return view;
}

function entryView(entry) {
  const allAsked = entry.results.filter(Boolean).map(askedOf);
  const firstOf = (key) => [key, allAsked.find((each) => each[key])?.[key]];
  const asked = Object.fromEntries(Object.keys(allAsked[0]).map(firstOf));
  const context = [entry.task, entry.part, entry.round !== null && `round ${entry.round + 1}`].filter(Boolean).join(" · ");
  const image = entry.image && Object.assign(new Image(), { src: images[entry.image], alt: "The item's image" });
  const misused = entry.results.flatMap((result) => result?.shown.difference ?? []).map(({ where }) => functionName(texts[where]));
  const link = element("a", "", element("bdi", "", entry.id));
  link.href = `#${new URLSearchParams({ task: entry.task, item: entry.id })}`;
  return element(
    "article", "card",
    element("h3", "", link, " ", element("bdi", "quiet", context)),
    element("div", "question", image, element("div", "", ...askedViews(asked, misused))),
    element("div", "results", ...entry.results.map((result, run) => result && resultView(result, runs[run], asked))),
  );
}
