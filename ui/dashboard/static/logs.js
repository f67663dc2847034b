import { follow } from "./showing.js";

export const mount = (element) => follow(element, "logs");
