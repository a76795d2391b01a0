// Folds the tree of scores, and shows each run's change from the reference run.

const MAX_EXPANDED_ROWS = 30;
const scoreRows = [...document.querySelectorAll("[data-depth]")];
const referenceSelect = document.getElementById("reference");

function showChanges(letter) {
  const reference = Math.max(runIndex(letter), 0);
  if (referenceSelect.dataset.shown === `${reference}`) return;
  referenceSelect.selectedIndex = referenceSelect.dataset.shown = reference;
  scoreRows.forEach((row, rowIndex) => row.querySelectorAll(".cell").forEach((cell, run) => {
    const [change, interval, className] = data.changes[rowIndex][run][reference] ?? [];
    const arrow = { better: "▲ ", worse: "▼ " }[className];
    const views = change && [
      element("span", className, arrow, `${change} from ${runs[reference].letter}`), " ", element("span", "interval", interval && `(${interval})`),
    ];
    cell.querySelector(".change")?.replaceChildren(...(views ?? []));
  }));
}

function foldRows() {
  let closedAt = Infinity;
  for (const row of scoreRows) {
    const depth = Number(row.dataset.depth);
    row.hidden = depth > closedAt;
    if (!row.hidden) closedAt = row.querySelector(".fold[aria-expanded=false]") ? depth : Infinity;
  }
}

/** Starts the tree with as many levels expanded as fit on about one screen. */
function setUpScoreTable() {
  const rowsDownTo = (depth) => scoreRows.filter((row) => row.dataset.depth <= depth).length;
  let openDepth = 1;
  while (openDepth < 9 && rowsDownTo(openDepth + 1) <= MAX_EXPANDED_ROWS) openDepth++;
  for (const row of scoreRows) {
    const button = row.querySelector(".fold");
    button?.setAttribute("aria-expanded", row.dataset.depth < openDepth);
    button?.addEventListener("click", () => {
      button.setAttribute("aria-expanded", button.getAttribute("aria-expanded") === "false");
      foldRows();
    });
  }
  foldRows();
  referenceSelect.append(...runOptions());
}

setUpScoreTable();
