// Every page works without this. It fetches costly parts, keeps live pages fresh, and shows a chart's values.
"use strict";

const REFRESH_SECONDS = 15;
const main = document.querySelector("main");
const tip = document.querySelector("#tip");

async function fetched(address) {
  const reply = await fetch(address);
  return [reply, new DOMParser().parseFromString(await reply.text(), "text/html")];
}

// Changes only what differs, so that focus, selection, scrolling and open menus stay as they are.
function morph(old, fresh) {
  const children = [...fresh.childNodes];
  children.forEach((child, at) => {
    const own = old.childNodes[at];
    if (!own) old.append(child);
    else if (own.nodeName !== child.nodeName || own.dataset?.part !== child.dataset?.part) own.replaceWith(child);
    else if (own.nodeType !== Node.ELEMENT_NODE) own.data === child.data || (own.data = child.data);
    else if (own.nodeName !== "FORM" && !own.dataset.part) {
      for (const name of new Set([...own.getAttributeNames(), ...child.getAttributeNames()])) {
        if (name === "open" || own.getAttribute(name) === child.getAttribute(name)) continue;
        child.hasAttribute(name) ? own.setAttribute(name, child.getAttribute(name)) : own.removeAttribute(name);
      }
      morph(own, child);
    }
  });
  while (old.childNodes.length > children.length) old.lastChild.remove();
}

// One after another, so that one reader takes one core.
async function loadParts() {
  for (const place of main.querySelectorAll("[data-part]")) {
    morph(place, (await fetched(place.dataset.part))[1].body);
  }
}

async function refresh() {
  const [reply, page] = await fetched(location.href);
  if (!reply.ok) throw new Error(page.querySelector("main [role=alert]")?.textContent ?? reply.statusText);
  morph(main, page.querySelector("main"));
  main.toggleAttribute("data-live", page.querySelector("main[data-live]") !== null);
  filterAttributes();
}

async function keepFresh(isFirst) {
  const offline = document.querySelector("#offline");
  try {
    if (isFirst || !document.hidden) {
      if (!isFirst) await refresh();
      await loadParts();
      offline.hidden = true;
    }
  } catch (error) {
    offline.textContent = `This page could not be refreshed, so its figures are older than they say. ${error.message}`;
    offline.hidden = false;
  }
  if (main.hasAttribute("data-live")) setTimeout(keepFresh, REFRESH_SECONDS * 1000);
}

function filterAttributes() {
  const wanted = document.querySelector("#filter")?.value.toLowerCase();
  if (wanted === undefined) return;
  for (const row of main.querySelectorAll(".group dl > div")) row.hidden = !row.textContent.toLowerCase().includes(wanted);
}

function showValues(spot) {
  document.querySelector(".chosen")?.classList.remove("chosen");
  tip.hidden = !spot;
  if (!spot) return;
  spot.classList.add("chosen");
  // The browser would show the title a second time, and later.
  spot.dataset.values ??= spot.textContent;
  spot.replaceChildren();
  tip.textContent = spot.dataset.values;
  const box = spot.getBoundingClientRect();
  const left = box.right + tip.offsetWidth + 16 < innerWidth ? box.right + 8 : box.left - tip.offsetWidth - 8;
  tip.style.left = `${scrollX + Math.max(4, left)}px`;
  tip.style.top = `${scrollY + box.top}px`;
}

document.addEventListener("pointerover", (event) => showValues(event.target.closest(".spot, .mark")));
document.addEventListener("focusout", () => showValues(null));
document.addEventListener("keydown", (event) => {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (step && event.target.matches(".chart")) {
    const spots = [...event.target.querySelectorAll(".spot")];
    const at = spots.findIndex((spot) => spot.matches(".chosen"));
    showValues(spots.at(at < 0 ? Math.min(step, 0) : (at + step) % spots.length));
  } else if (event.key === "/" && !event.target.matches("input")) {
    document.querySelector("#q").select();
  } else return;
  event.preventDefault();
});
document.addEventListener("input", (event) => {
  if (event.target.id !== "filter") return;
  filterAttributes();
  const address = new URL(location.href);
  event.target.value ? address.searchParams.set("filter", event.target.value) : address.searchParams.delete("filter");
  history.replaceState(null, "", address);
});
// Empty fields stay out of the address, and so does what goes only with a list once it is grouped.
document.addEventListener("formdata", ({ target, formData }) => {
  for (const input of target.querySelectorAll("[data-unless]")) if (formData.get(input.dataset.unless)) formData.delete(input.name);
  const filled = [...formData].filter(([, value]) => value);
  for (const name of new Set(formData.keys())) formData.delete(name);
  for (const [name, value] of filled) formData.append(name, value);
});

keepFresh(true);
