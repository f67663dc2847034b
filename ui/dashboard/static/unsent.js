// Keeps the files that wait in a message box in the browser's storage, under the box's draft key.

const DATABASE = "et-unsent";
const STORE = "files";
const otherTabs = new BroadcastChannel(DATABASE);

let opened;

/** Does one thing with the store, and gives its result once it is on disk. They run in order. */
async function inStore(mode, use) {
  const database = await (opened ??= new Promise((resolve, reject) => {
    const opening = indexedDB.open(DATABASE);
    opening.onupgradeneeded = () => opening.result.createObjectStore(STORE);
    opening.onsuccess = () => {
      opening.result.onversionchange = () => opening.result.close();
      resolve(opening.result);
    };
    opening.onerror = () => reject(opening.error);
  }));
  return new Promise((resolve, reject) => {
    const transaction = database.transaction(STORE, mode);
    const asked = use(transaction.objectStore(STORE));
    transaction.oncomplete = () => resolve(asked.result);
    transaction.onabort = () => reject(transaction.error);
  });
}

export const keptFiles = (key) => inStore("readonly", (store) => store.get(key));

export async function keepFiles(key, files) {
  await inStore("readwrite", (store) => (files.length ? store.put(files, key) : store.delete(key)));
  otherTabs.postMessage(key);
}

/** Calls `react` with the key of each box whose files another tab has changed. */
export const onKeptElsewhere = (react) => otherTabs.addEventListener("message", ({ data }) => react(data));

// Unlike a transaction, this is carried out even though the page reloads at once.
document.addEventListener("et:signed-out", () => indexedDB.deleteDatabase(DATABASE));
