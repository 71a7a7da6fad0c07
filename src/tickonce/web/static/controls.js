// Sends buttons and dialogs that have `data-post` to the API, and keeps dialogs' previews up to date.

const SECOND_CLICK_MS = 600;
const toast = document.getElementById("toast");
// The keys of requests that got no clear answer. Sending one again with its key cannot do the same thing twice.
const unanswered = new Map();
let toastTimer;
let lastClick;
let previewTimer;
let previewRequest;

export function handleControls(refresh) {
  document.addEventListener("click", dropSecondClick, { capture: true });

  document.addEventListener("click", ({ target }) => {
    const button = target.closest("button");
    if (!button) return;
    const { open, close, post, confirm: question } = button.dataset;
    if (open) show(document.getElementById(open));
    else if (close !== undefined) button.closest("dialog").close();
    else if (post && !button.ariaBusy && (!question || confirm(question))) use(button, button.dataset, {});
  });

  document.addEventListener("submit", (event) => {
    const { target: form, submitter } = event;
    if (!form.closest("dialog")) return;
    event.preventDefault();
    if (form.dataset.post && !submitter.ariaBusy) use(submitter, form.dataset, Object.fromEntries(filledIn(form)));
  });

  document.addEventListener("input", ({ target: { form } }) => form?.dataset.preview && preview(form, 200));

  async function use(button, order, values) {
    const dialog = button.closest("dialog");
    const answer = await send(button, order, values);
    if (answer.detail && dialog?.open) return say(dialog.querySelector("output"), answer.detail, "bad");
    dialog?.close();
    dialog?.querySelector("form").reset();
    announce(answer, order.done);
    refresh();
  }
}

// By the second half of a double click, the first may have put Resume, another row or a link under the pointer.
function dropSecondClick(event) {
  const { clientX: x, clientY: y, detail } = event;
  const button = event.target.closest("[data-post], [data-open]") && event.target.closest("button");
  const click = { x, y, button, at: performance.now() };
  const isSame = lastClick && (detail ? Math.hypot(x - lastClick.x, y - lastClick.y) < 12 : button === lastClick.button);
  if (isSame && (detail > 1 || click.at - lastClick.at < SECOND_CLICK_MS)) {
    event.preventDefault();
    event.stopImmediatePropagation();
  } else {
    lastClick = button && click;
  }
}

function show(dialog) {
  const form = dialog.querySelector("form");
  say(form.querySelector("output"), "");
  dialog.showModal();
  if (form.dataset.preview) preview(form, 0);
}

const filledIn = (form) =>
  [...new FormData(form)]
    .map(([name, value]) => [name, form.elements[name].matches?.("[data-duration]") ? asDuration(value.trim()) : value])
    .filter(([, value]) => value);

// To the API a number counts seconds, which nobody means here.
function asDuration(text) {
  if (text.toLowerCase() === "never") return "";
  return /^[\d.]+$/.test(text) ? `${text}m` : text;
}

// The old preview goes at once, with its button, so that nobody confirms what the fields no longer say.
function preview(form, delay) {
  const [place, output] = [form.querySelector(".preview"), form.querySelector("output")];
  place.textContent = "Counting…";
  say(output, "");
  clearTimeout(previewTimer);
  previewRequest?.abort();
  const { signal } = (previewRequest = new AbortController());
  previewTimer = setTimeout(async () => {
    let detail = "No answer came. Change a field to try again.";
    try {
      const response = await fetch(`${form.dataset.preview}&${new URLSearchParams(filledIn(form))}`, { signal, redirect: "error" });
      if (response.ok) return place.replaceChildren(...new DOMParser().parseFromString(await response.text(), "text/html").body.children);
      ({ detail } = await response.json());
    } catch {
      if (signal.aborted) return;
    }
    place.textContent = "";
    say(output, detail, "bad");
  }, delay);
}

async function send(button, { post, body }, values) {
  const text = JSON.stringify({ ...JSON.parse(body), ...values });
  const request = `${post} ${text}`;
  const earlier = unanswered.get(request);
  // Long afterwards, the same click is a new wish.
  const key = earlier && performance.now() - earlier.at < 600_000 ? earlier.key : crypto.getRandomValues(new Uint32Array(4)).join("-");
  const headers = { "Content-Type": "application/json", "Idempotency-Key": key };
  const unsure = "This may or may not have happened. Trying again from this page is safe.";
  unanswered.set(request, { key, at: performance.now() });
  button.ariaBusy = "true";
  try {
    const response = await fetch(post, { method: "POST", headers, body: text, redirect: "manual", signal: AbortSignal.timeout(60_000) });
    if (response.type === "opaqueredirect") return { detail: "You are no longer logged in. Reload the page." };
    const answer = await response.json();
    const detail = answer.detail ?? `The server answered ${response.status}.`;
    if (response.status >= 500) return { detail: `${unsure} ${detail}` };
    if (!response.headers.has("Retry-After")) unanswered.delete(request);
    return response.ok ? answer : { detail };
  } catch {
    return { detail: `No answer came. ${unsure}` };
  } finally {
    button.ariaBusy = null;
  }
}

function announce({ detail, changed, count, note }, done) {
  const outcome = changed === false ? "Nothing changed." : done.replace("{count}", count?.toLocaleString("en"));
  say(toast, detail ?? [outcome, note].filter(Boolean).join(" "), detail ? "bad" : "");
  clearTimeout(toastTimer);
  toastTimer = setTimeout(say, detail || note ? 15_000 : 4000, toast, "");
}

function say(output, text, tone = "") {
  output.textContent = text;
  output.className = tone;
}
