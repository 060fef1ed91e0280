"use strict";
const steps = [...document.querySelectorAll(".step")];
const [failed, openAll, search] = document.querySelectorAll("#filters > *");
const texts = new Map();

function contains(step, words) {
  if (!texts.has(step)) texts.set(step, step.children[1].textContent.toLowerCase());
  return texts.get(step).includes(words);
}

function toggle(button) {
  const pressed = button.getAttribute("aria-pressed") !== "true";
  button.setAttribute("aria-pressed", pressed);
  return pressed;
}

function filter() {
  const words = search.value.trim().toLowerCase();
  const failuresOnly = failed.getAttribute("aria-pressed") === "true";
  for (const step of steps) {
    const fits = !failuresOnly || step.querySelector("[data-failed]");
    step.hidden = !fits || Boolean(words && !contains(step, words));
  }
  document.getElementById("nothing").hidden = steps.some((step) => !step.hidden);
}

failed.addEventListener("click", () => {
  toggle(failed);
  filter();
});
openAll.addEventListener("click", () => {
  const wanted = toggle(openAll);
  for (const each of document.querySelectorAll(".tool, .check")) each.open = wanted;
});
search.addEventListener("input", filter);
document.getElementById("filters").hidden = false;
