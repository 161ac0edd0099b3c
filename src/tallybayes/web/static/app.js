// The server renders every state of the page. This script requests the page for the current
// inputs, and replaces the elements marked data-swap, so that typing is never interrupted.

const DEBOUNCE_MS = 40;
const PROGRESS_DELAY_MS = 400;
const HISTORY_MERGE_MS = 1000;
const NO_SERVER_TEXT = "The server does not answer. Run tallybayes serve again.";

const getElement = (id) => document.getElementById(id);
const form = getElement("inputs");
let activeRequest = null;
let debounceTimer = 0;
let progressTimer = 0;
let lastEdit = { target: null, time: 0 };

function showProgress(text, fraction) {
  const progress = getElement("progress");
  progress.hidden = !text;
  progress.querySelector("span").textContent = text;
  if (fraction === undefined) progress.querySelector("progress").removeAttribute("value");
  else progress.querySelector("progress").value = fraction;
  getElement("answer")?.setAttribute("aria-busy", Boolean(text));
}

function showError(text) {
  showProgress("");
  getElement("request-error").textContent = text;
}

function buildUrl(path = form.getAttribute("action")) {
  // Empty grid cells are kept, because they align the grid's columns.
  const entries = [...new FormData(form)].filter(([name, value]) => value || name.startsWith("row_"));
  return `${path}?${new URLSearchParams(entries)}`;
}

function swapElements(page) {
  const focusedId = document.activeElement.id;
  for (const element of document.querySelectorAll("[data-swap]")) {
    const replacement = page.getElementById(element.id);
    const isEdited = element.querySelector("input:not([type=radio]):focus");
    if (replacement && !isEdited && replacement.innerHTML !== element.innerHTML) {
      element.replaceChildren(...replacement.childNodes);
    }
  }
  getElement("prior").hidden = page.getElementById("prior").hidden;
  for (const details of form.querySelectorAll("details:has(.error:not(:empty))")) details.open = true;
  getElement("announcement").textContent = getElement("headline")?.textContent ?? "";
  if (document.activeElement === document.body) getElement(focusedId)?.focus({ preventScroll: true });
}

async function updateAnswer(url) {
  const request = (activeRequest = new AbortController());
  progressTimer = setTimeout(() => showProgress("Working…"), PROGRESS_DELAY_MS);
  let errorText = "";
  try {
    const response = await fetch(url, { signal: request.signal });
    const text = await response.text();
    if (request.signal.aborted) return;
    if (response.ok) swapElements(new DOMParser().parseFromString(text, "text/html"));
    else errorText = text;
  } catch {
    if (request.signal.aborted) return;
    errorText = NO_SERVER_TEXT;
  }
  activeRequest = null;
  clearTimeout(progressTimer);
  showError(errorText);
  getElement("answer").classList.toggle("stale", Boolean(errorText));
}

function scheduleUpdate(target) {
  const url = buildUrl();
  // A run of edits to one control is one step of the history.
  const isSameEdit = target === lastEdit.target && Date.now() - lastEdit.time < HISTORY_MERGE_MS;
  history[isSameEdit ? "replaceState" : "pushState"](null, "", url);
  lastEdit = { target, time: Date.now() };
  activeRequest?.abort(); // Its reply is stale from now on.
  clearTimeout(progressTimer);
  clearTimeout(debounceTimer);
  debounceTimer = setTimeout(() => updateAnswer(url), DEBOUNCE_MS);
}

function setPriorFromSlider(slider) {
  const concentration = Number((10 ** slider.value).toPrecision(2));
  slider.dataset.concentration = concentration;
  slider.setAttribute("aria-valuetext", concentration);
  slider.nextElementSibling.textContent = concentration;
  const sliders = [...getElement("sliders").querySelectorAll("input")];
  getElement("option-prior").value = sliders.map((each) => Number(each.dataset.concentration)).join(",");
}

function incrementCounts(button) {
  for (const input of button.closest("tr").querySelectorAll("[inputmode]")) {
    const count = Number(input.value.replaceAll(",", ""));
    if (Number.isInteger(count)) input.value = count + button.dataset.increment.includes(input.name);
  }
  scheduleUpdate(button);
}

function addGridRow() {
  const body = form.querySelector(".grid tbody");
  const row = body.appendChild(body.lastElementChild.cloneNode(true));
  for (const input of row.querySelectorAll("input")) input.value = "";
  row.querySelector("input").focus();
}

function replaceMenuWithTextInput(menu) {
  const input = document.createElement("input");
  for (const { name, value } of menu.attributes) input.setAttribute(name, value);
  menu.replaceWith(input);
  input.focus();
}

function openSuggestion() {
  showProgress("Reading…");
  location.assign(buildUrl("/suggestion"));
}

async function downloadFile(link) {
  // A plain link would show neither progress nor the text of an error.
  showProgress("Preparing the file…");
  try {
    const response = await fetch(link.href);
    if (!response.ok) return showError(await response.text());
    const href = URL.createObjectURL(await response.blob());
    Object.assign(document.createElement("a"), { href, download: link.textContent }).click();
    URL.revokeObjectURL(href);
    showError("");
  } catch {
    showError(NO_SERVER_TEXT);
  }
}

function uploadFiles(files) {
  if (!files.length) return;
  const { maxBytes, limitText } = document.body.dataset;
  if ([...files].reduce((sum, file) => sum + file.size, 0) > maxBytes) return showError(limitText);
  const body = new FormData();
  for (const file of files) body.append("files", file);
  const request = new XMLHttpRequest(); // fetch() reports no upload progress.
  request.upload.onprogress = ({ loaded, total }) => showProgress("Uploading…", loaded / total);
  request.upload.onload = () => showProgress("Reading…");
  request.onload = () =>
    request.status === 200 ? location.assign(request.responseURL) : showError(request.responseText);
  request.onerror = () => showError("The upload failed.");
  request.open("POST", "/uploads");
  request.send(body);
}

document.addEventListener("input", ({ target }) => {
  if (target.type === "file") return uploadFiles(target.files);
  if (target.name === "input") return location.assign(`${form.getAttribute("action")}?input=${target.value}`);
  if (target.closest("#table-choice")) return openSuggestion();
  if (target.selectedOptions?.[0].hasAttribute("data-other")) return replaceMenuWithTextInput(target);
  if (target.type === "range") setPriorFromSlider(target);
  scheduleUpdate(target);
});
document.addEventListener("click", (event) => {
  const { target } = event;
  if (target.dataset.increment) incrementCounts(target);
  else if (target.id === "add-row") addGridRow();
  else if (target.id === "suggest") openSuggestion();
  else if (target.id === "reset-prior") {
    getElement("option-prior").value = "";
    scheduleUpdate(target);
  } else if (target.matches(".downloads a")) {
    event.preventDefault();
    downloadFile(target);
  }
});
document.addEventListener("submit", (event) => event.preventDefault());
document.addEventListener("dragover", (event) => event.preventDefault());
document.addEventListener("drop", (event) => {
  if (!event.dataTransfer.files.length) return;
  event.preventDefault();
  uploadFiles(event.dataTransfer.files);
});
window.addEventListener("popstate", () => location.hash || location.reload());
window.addEventListener("pageshow", () => showProgress(""));
if (form) {
  const navigation = getElement("navigation"); // It scrolls sideways on a phone.
  navigation.scrollLeft = navigation.querySelector("[aria-current]").offsetLeft - navigation.clientWidth / 2;
  // The style sheet needs the answer's height to keep its end in view.
  new ResizeObserver(([{ target }]) => {
    target.style.setProperty("--height", `${target.offsetHeight}px`);
  }).observe(getElement("answer"));
}
