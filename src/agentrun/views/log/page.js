"use strict";
const steps = [...document.querySelectorAll(".step")];
const [failed, openAll, context, search] = document.querySelectorAll("#filters > *");
const texts = new Map();

function contains(step, words) {
  if (!texts.has(step)) texts.set(step, step.children[1].textContent.toLowerCase());
  return texts.get(step).includes(words);
}

function pressed(button) {
  return button.getAttribute("aria-pressed") === "true";
}

function filter() {
  const words = search.value.trim().toLowerCase();
  for (const step of steps) {
    step.hidden =
      (!pressed(context) && step.classList.contains("context")) ||
      (pressed(failed) && !step.querySelector("[data-failed]")) ||
      (words !== "" && !contains(step, words));
  }
  document.getElementById("nothing").hidden = !steps.length || steps.some((step) => !step.hidden);
}

for (const button of [failed, openAll, context]) {
  button.addEventListener("click", () => {
    button.setAttribute("aria-pressed", !pressed(button));
    filter();
  });
}
openAll.addEventListener("click", () => {
  for (const each of document.querySelectorAll(".tool, .check")) each.open = pressed(openAll);
});
search.addEventListener("input", filter);
document.getElementById("filters").hidden = false;
filter();
