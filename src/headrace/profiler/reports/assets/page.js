const search = document.getElementById("search");
const alerted = document.getElementById("alerted");
const parts = document.querySelectorAll("[data-field]");

function narrow() {
  const wanted = search.value.trim().toLowerCase();
  for (const part of parts) {
    part.hidden = !part.dataset.field.toLowerCase().includes(wanted) || (alerted.checked && !("alerted" in part.dataset));
  }
  document.body.classList.toggle("narrowed", wanted !== "" || alerted.checked);
  document.getElementById("unmatched").hidden = [...parts].some((part) => !part.hidden);
}

document.getElementById("narrowing").hidden = false;
search.addEventListener("input", narrow);
alerted.addEventListener("change", narrow);
