// Filters the entries, and lists those that pass a page at a time.

const PAGE_SIZE = 25;
const [itemSection, form, list, count, more] = ["items", "filters", "list", "count", "more"].map((id) => document.getElementById(id));
let matches = [];

/** Returns the tests that an entry must pass, given the filters as they stand in the address. */
function filterTests({ search, task, item, round, error, turn, run, right, wrong, differ }) {
  const tests = [];
  const score = (entry, letter) => entry.results[runIndex(letter)]?.score ?? NaN;
  if (task) {
    const names = new Set(subtrees.get(task));
    tests.push((entry) => names.has(entry.task) || names.has(`${entry.task}::${entry.part ?? ""}`));
  }
  if (item) tests.push((entry) => entry.id === item);
  if (round) tests.push((entry) => entry.round === round - 1);
  if (error || turn || run) {
    const fails = (result) => result
      && (error ? texts[result.shown.error] === error : turn || result.shown.error)
      && (!turn || result.failedTurn === turn - 1);
    const blamed = runIndex(run || wrong);
    tests.push((entry) => (blamed < 0 ? entry.results.some(fails) : fails(entry.results[blamed])));
  }
  // When both runs are chosen, an entry passes if the first scored higher, even with a partial score.
  if (right && wrong) tests.push((entry) => score(entry, right) > score(entry, wrong));
  else if (right) tests.push((entry) => score(entry, right) >= 1);
  else if (wrong) tests.push((entry) => score(entry, wrong) < 1);
  if (differ) tests.push((entry) => new Set(entry.results.filter(Boolean).map((result) => result.score)).size > 1);
  return [...tests, ...searchTests(search ?? "")];
}

/** Returns a phrase such as "16 items", or "80 answers to 16 items" where items have variants or rounds. */
function describeCount(found) {
  const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
  const items = new Set(found.map((entry) => entry.unit)).size;
  return items === found.length ? counted(items, "item") : `${counted(found.length, "answer")} to ${counted(items, "item")}`;
}

const totalCount = describeCount(entries);

function showMore() {
  list.append(...matches.slice(list.childElementCount, list.childElementCount + PAGE_SIZE).map(entryView));
  more.hidden = list.childElementCount >= matches.length;
}

function showItems(filters) {
  for (const control of form.querySelectorAll("[name]")) {
    const value = filters[control.name] ?? "";
    if (control.type === "checkbox") control.checked = Boolean(value);
    else if (control.value !== value) control.value = value;
  }
  const tests = filterTests(filters);
  matches = entries.filter((entry) => tests.every((test) => test(entry)));
  count.textContent = tests.length ? `${describeCount(matches)}, out of ${totalCount}` : totalCount;
  list.replaceChildren();
  showMore();
}

function setUpItemList() {
  const results = entries.flatMap((entry) => entry.results).filter(Boolean);
  const distinct = (values) => [...new Set(values)].filter((value) => value !== null && value !== undefined);
  const names = (values) => distinct(values).sort().map((name) => new Option(name, name));
  const numbers = (values) => distinct(values).sort((a, b) => a - b).map((index) => new Option(index + 1));
  const choices = {
    task: names(subtrees.keys()),
    round: numbers(entries.map((entry) => entry.round)),
    error: names(results.map((result) => texts[result.shown.error])),
    turn: numbers(results.map((result) => result.failedTurn)),
    run: runOptions(),
    right: runOptions(),
    wrong: runOptions(),
  };
  for (const [name, options] of Object.entries(choices)) form.elements[name].append(new Option("any", ""), ...options);
  more.addEventListener("click", showMore);
  // The style sheet keeps whatever has the focus clear of the filter bar, whose height depends on the window.
  new ResizeObserver(() => itemSection.style.setProperty("--bar", `${form.offsetHeight}px`)).observe(form);
}

setUpItemList();
