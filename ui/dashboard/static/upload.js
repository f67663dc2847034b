// A label around a file field, which sends what is chosen or dropped to `data-to`, with progress.

import { complain, showResult } from "./controls.js";
import { address } from "./location.js";

export function mount(label) {
  const [field, words] = [label.querySelector("input"), label.querySelector("span")];
  const idle = words.textContent;
  field.addEventListener("change", () => {
    if (!field.files.length) return;
    const body = new FormData();
    for (const file of field.files) body.append("files", file);
    field.value = "";
    // Only this kind of request tells how much of it has been sent.
    const sending = Object.assign(new XMLHttpRequest(), { responseType: "json" });
    sending.upload.onprogress = ({ loaded, total }) => {
      words.textContent = `Uploading… ${Math.floor((100 * loaded) / total)}%`;
    };
    sending.onloadend = () => {
      words.textContent = idle;
      if (sending.status === 200) showResult(sending.response);
      else complain(sending.response?.error ?? new Error("The upload failed. Try again. A folder must be zipped first."));
    };
    sending.open("POST", address(label.dataset.to));
    sending.send(body);
  });
}
