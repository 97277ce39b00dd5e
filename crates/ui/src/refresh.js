// Fetches the page again for as long as it can change, and swaps the parts that did.
"use strict";

const PAUSE_MS = 1000;

function show(fresh) {
  const main = document.querySelector("main");
  for (const old of main.querySelectorAll("details[id]")) {
    fresh.querySelector(`details#${old.id}`)?.toggleAttribute("open", old.open);
  }
  // An unchanged part stays, with its focus and its scrolling.
  const parts = [...fresh.children];
  parts.forEach((part, index) => {
    const old = main.children[index];
    if (!old) main.append(part);
    else if (!old.isEqualNode(part)) old.replaceWith(part);
  });
  while (main.children.length > parts.length) main.lastElementChild.remove();
  main.className = fresh.className;
}

function isInUse() {
  return document.querySelector("a:active, button:active") || !getSelection().isCollapsed;
}

async function refresh() {
  if (!document.hidden) {
    try {
      const response = await fetch(location.origin + location.pathname);
      if (!response.ok) throw new Error(response.statusText);
      const page = new DOMParser().parseFromString(await response.text(), "text/html");
      if (!isInUse()) show(page.querySelector("main"));
      document.getElementById("stale").hidden = true;
    } catch {
      document.getElementById("stale").hidden = false;
    }
  }
  if (document.querySelector("main.live")) setTimeout(refresh, PAUSE_MS);
}

setTimeout(refresh, PAUSE_MS);
