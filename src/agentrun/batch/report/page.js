"use strict";
const tasks = [...document.querySelectorAll(".task")];
const filters = document.getElementById("filters");
const buttons = [...filters.querySelectorAll("button")];
const search = filters.querySelector("input");
const texts = new Map();
let wanted = "";

function holds(task, words) {
  if (!texts.has(task)) texts.set(task, task.textContent.toLowerCase());
  return texts.get(task).includes(words);
}

function filter() {
  const words = search.value.trim().toLowerCase();
  for (const task of tasks) {
    const fits = (!wanted || task.dataset.status === wanted) && (!words || holds(task, words));
    task.hidden = !fits;
  }
  for (const button of buttons) button.setAttribute("aria-pressed", button.value === wanted);
  document.getElementById("nothing").hidden = tasks.some((task) => !task.hidden);
}

function reveal(hash) {
  const task = document.getElementById(hash.slice(1));
  if (!tasks.includes(task)) return;
  if (task.hidden) {
    wanted = search.value = "";
    filter();
  }
  task.open = true;
  task.scrollIntoView();
}

for (const button of buttons) {
  button.addEventListener("click", () => {
    wanted = button.value;
    filter();
  });
}
search.addEventListener("input", filter);
// A second click on the same link changes no hash.
addEventListener("click", (event) => reveal(event.target.closest("a")?.hash ?? ""));
addEventListener("hashchange", () => reveal(location.hash));
filters.hidden = false;
reveal(location.hash);
