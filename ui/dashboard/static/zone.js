// Offers the browser's time zone, if its clock differs from the agent's in winter or in summer.

const ours = Intl.DateTimeFormat().resolvedOptions().timeZone;

function clocksIn(timeZone) {
  const year = new Date().getFullYear();
  return [0, 6].map((month) => new Date(year, month).toLocaleString("en", { timeZone })).join();
}

export function mount(form) {
  form.querySelector("b").textContent = form.elements.zone.value = ours;
  try {
    form.hidden = clocksIn(ours) === clocksIn(form.dataset.zone);
  } catch {
    form.hidden = false; // A machine's zone may have no name.
  }
}
