// The ticks in a list of what is to be erased.

/** A row that only goes along with others is unticked with them, as the server will do. */
function follow(form) {
  const boxes = [...form.querySelectorAll("[data-row]")];
  const keep = boxes.filter((box) => !box.checked && !box.disabled).map((box) => box.dataset.row);
  const kept = new Set(keep);
  const isSpared = (box) => {
    const follows = JSON.parse(box.dataset.follows);
    return follows.length > 0 && follows.every((key) => kept.has(key));
  };
  for (let size = -1; size !== kept.size; ) {
    size = kept.size;
    for (const box of boxes.filter(isSpared)) kept.add(box.dataset.row);
  }
  for (const box of boxes) {
    box.checked = !kept.has(box.dataset.row);
    box.disabled = !box.checked && !keep.includes(box.dataset.row);
  }
  form.elements.keep.value = JSON.stringify(keep);
  form.querySelector("[data-unticked]").textContent = `${kept.size} unticked, which will stay.`;
}

document.addEventListener("change", ({ target }) => "row" in target.dataset && follow(target.form));
document.addEventListener("et:patched", ({ target }) => {
  for (const box of target.querySelectorAll("[data-row]:not(:checked)")) follow(box.form);
});
