// Keeps the filters and the reference run in the address. Every control changes the address, and the page follows it.

let shownFilters;
let isTyping = false;

function readState(hash) {
  return Object.fromEntries([...new URLSearchParams(hash.slice(1))].filter(([, value]) => value));
}

function showState() {
  const { reference, ...filters } = readState(location.hash);
  showChanges(reference);
  if (JSON.stringify(filters) !== shownFilters) showItems(filters);
  shownFilters = JSON.stringify(filters);
}

/** Moves to a new state. The keystrokes of one search share an entry of the browser's history. */
function go(state, typing = false) {
  const hash = `#${new URLSearchParams(Object.entries(state).filter(([, value]) => value))}`;
  if (hash !== (location.hash || "#")) history[typing && isTyping ? "replaceState" : "pushState"](null, "", hash);
  isTyping = typing;
  showState();
}

function filterBy(filters, typing = false) {
  go({ ...filters, reference: readState(location.hash).reference }, typing);
  if (itemSection.getBoundingClientRect().top < 0) itemSection.scrollIntoView();
}

function followLink(event) {
  const link = event.target.closest("a");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  // A link to a section only scrolls, so that the filters stay.
  const section = document.getElementById(link.hash.slice(1));
  if (!section) filterBy(readState(link.hash));
  const target = section ?? itemSection;
  target.tabIndex = -1;
  target.focus({ preventScroll: true });
  target.scrollIntoView();
}

function showAddress() {
  isTyping = false;
  showState();
}

document.addEventListener("click", followLink);
form.addEventListener("input", ({ target }) => filterBy(Object.fromEntries(new FormData(form)), target.name === "search"));
form.addEventListener("submit", (event) => event.preventDefault());
document.getElementById("clear").addEventListener("click", () => filterBy({}));
referenceSelect.addEventListener("input", () => go({ ...readState(location.hash), reference: referenceSelect.value }));
addEventListener("popstate", showAddress);
showAddress();
if (shownFilters !== "{}") itemSection.scrollIntoView();
setTimeout(prepareSearch);
