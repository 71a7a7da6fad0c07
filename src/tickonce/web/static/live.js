// Keeps the page up to date, and handles search, the zone and the theme. The server renders everything.

const version = new URL(import.meta.url).search;
const [{ morph }, { handleControls }] = await Promise.all([import(`./morph.js${version}`), import(`./controls.js${version}`)]);

const UPDATE_EVERY_MS = 2000;
const STALE_AFTER_MS = 5000;
const [page, dialogs, liveButton, zoneButton, themeButton, stale] = ["page", "dialogs", "live", "zone", "theme", "stale"].map((id) =>
  document.getElementById(id),
);
let live = true;
let shown = location.href;
let timer;
let staleTimer;
let request;

async function refresh() {
  clearTimeout(timer);
  request?.abort();
  const { signal } = (request = new AbortController());
  const deadline = AbortSignal.any([signal, AbortSignal.timeout(60_000)]);
  const began = performance.now();
  const headers = { "X-Open-Runs": shown === location.href ? openRuns() : "" };
  let isFresh = true;
  try {
    const response = await fetch(location.href, { headers, signal: deadline, redirect: "manual" });
    if ([401, 403].includes(response.status) || response.type === "opaqueredirect") return location.reload();
    const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
    morph(page, fresh.getElementById("page"));
    if (!dialogs.querySelector("[open]")) morph(dialogs, fresh.getElementById("dialogs"));
    shown = location.href;
    document.title = fresh.title;
  } catch {
    if (signal.aborted) return;
    isFresh = false;
  }
  // A slow store is asked less often. A hidden tab still keeps the count of problems in its title fresh.
  const wait = document.hidden ? 30_000 : Math.min(Math.max(UPDATE_EVERY_MS, 4 * (performance.now() - began)), 20_000);
  showLiveness(isFresh, wait);
  if (live) timer = setTimeout(refresh, wait);
}

// The server keeps these rows on the page, and adds their controls. Proxies refuse long headers.
function openRuns() {
  const rows = [...page.querySelectorAll("[data-run][open]")].map((row) => encodeURIComponent(row.dataset.run));
  while (rows.join().length > 4000) rows.pop();
  return rows.join();
}

// A frozen server gives no error, so the page also goes by how long it has waited for its next answer.
function showLiveness(isFresh, nextUpdateIn = UPDATE_EVERY_MS) {
  clearTimeout(staleTimer);
  if (isFresh && live) staleTimer = setTimeout(showLiveness, nextUpdateIn + STALE_AFTER_MS, false);
  stale.hidden = isFresh;
  showState(...(!live ? ["calm", "Frozen"] : isFresh ? ["good", "Live"] : ["bad", "Stale"]));
}

function showState(tone, text) {
  liveButton.className = `quiet ${tone}`;
  liveButton.lastChild.textContent = text;
}

// Filtering and paging keep the reader's place, which loading a page would lose.
function go(url) {
  if (String(url) !== location.href) history.pushState(null, "", url);
  refresh();
}

function remember(name, value) {
  const path = page.dataset.root.slice(0, -1) || "/";
  document.cookie = `tickonce_${name}=${encodeURIComponent(value)}; path=${path}; max-age=31536000; samesite=lax`;
}

const usesUtc = () => localStorage.getItem("tickonce_utc") === "yes";

function applyZone() {
  const zone = usesUtc() ? "UTC" : Intl.DateTimeFormat().resolvedOptions().timeZone;
  remember("zone", zone);
  zoneButton.textContent = usesUtc() ? "UTC" : "Local time";
  if (zone !== page.dataset.zone) refresh();
}

liveButton.addEventListener("click", () => {
  live = !live;
  clearTimeout(timer);
  showLiveness(true);
  if (!live) return;
  showState("calm", "Updating");
  refresh();
});

zoneButton.addEventListener("click", () => {
  localStorage.setItem("tickonce_utc", usesUtc() ? "no" : "yes");
  applyZone();
});

themeButton.addEventListener("click", () => {
  const { dataset } = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const wanted = (dataset.theme || system) === "dark" ? "light" : "dark";
  dataset.theme = wanted === system ? "" : wanted;
  remember("theme", dataset.theme);
});

page.addEventListener("input", ({ target }) => {
  if (target.id !== "search") return;
  const url = new URL(location);
  url.searchParams.delete(target.dataset.resets);
  url.searchParams.delete(target.name);
  if (target.value) url.searchParams.set(target.name, target.value);
  history.replaceState(null, "", url);
  clearTimeout(timer);
  request?.abort();
  timer = setTimeout(refresh, 150);
});

page.addEventListener("click", (event) => {
  const link = event.target.closest(".tabs a, a[data-in-place]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  if (link.closest(".pager")) link.closest("section").scrollIntoView();
  go(link.href);
});

page.addEventListener("submit", (event) => {
  event.preventDefault();
  const url = new URL(location);
  url.searchParams.delete("cursor");
  for (const { name, type, value } of event.target.querySelectorAll("input")) {
    // A time goes into the address with its offset, so that the address means the same to everyone.
    const text = value && type === "datetime-local" ? new Date(usesUtc() ? `${value}Z` : value).toISOString() : value;
    if (text) url.searchParams.set(name, text);
    else url.searchParams.delete(name);
  }
  go(url);
});

page.addEventListener("toggle", ({ target }) => live && target.open && target.dataset.run && refresh(), { capture: true });
addEventListener("popstate", () => {
  if (document.activeElement.id === "search") document.activeElement.blur(); // or it would keep its text
  refresh();
});
addEventListener("pageshow", ({ persisted }) => persisted && refresh());
addEventListener("storage", ({ key }) => key === "tickonce_utc" && applyZone());

document.addEventListener("keydown", (event) => {
  const search = document.getElementById("search");
  if (event.key !== "/" || !search || event.target.closest("input, dialog")) return;
  event.preventDefault();
  search.focus();
});

document.addEventListener("visibilitychange", () => live && !document.hidden && refresh());

timer = setTimeout(refresh, UPDATE_EVERY_MS);
showLiveness(true);
applyZone();
handleControls(refresh);
document.documentElement.dataset.ready = "";
