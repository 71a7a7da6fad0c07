// Changes a page into a newer copy of itself in place, so that focus, selection, scrolling and open rows survive.

const USERS_OWN = new Set(["open", "aria-busy"]);

export function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
  } else if (old.matches("input")) {
    // What is being typed stays. A value that the server has changed, as after Back or in another zone, is shown.
    if (old.defaultValue === fresh.defaultValue) return;
    old.defaultValue = fresh.defaultValue;
    if (old.id !== "search" || old !== document.activeElement) old.value = fresh.defaultValue;
  } else {
    morphAttributes(old, fresh);
    morphChildren(old, fresh);
  }
}

function morphAttributes(old, fresh) {
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && !USERS_OWN.has(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
}

// The nth child of a kind stays the nth of that kind. What is gone is removed first, since moving a node blurs it.
function morphChildren(old, fresh) {
  const before = byIdentity(old);
  const after = byIdentity(fresh);
  for (const [identity, node] of before) {
    if (!after.has(identity)) node.remove();
  }
  let place = old.firstChild;
  for (const [identity, node] of after) {
    const kept = before.get(identity);
    if (kept) morph(kept, node);
    if (kept === place) place = place.nextSibling;
    else old.insertBefore(kept ?? node, place);
  }
}

// Blank text takes the identity of the element that it follows, and so comes and goes with it.
function byIdentity(parent) {
  const nodes = new Map();
  const seen = new Map();
  let element = "";
  for (const node of parent.childNodes) {
    const isElement = node.nodeType === Node.ELEMENT_NODE;
    const kind = isElement ? `${node.nodeName} ${node.id} ${node.dataset.post} ${node.dataset.open}` : `after ${element}`;
    seen.set(kind, (seen.get(kind) ?? 0) + 1);
    const identity = `${kind} ${seen.get(kind)}`;
    if (isElement) element = identity;
    nodes.set(identity, node);
  }
  return nodes;
}
