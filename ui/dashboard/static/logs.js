import { follow } from "./feeds.js";

export const mount = (element) => follow(element, "logs");
