import { follow, patch } from "./feeds.js";

export function mount(element) {
  const region = element.querySelector("[data-region]");
  follow(element, "downloads", { react: ({ offline }) => offline && patch(region, "") });
}
