// What the tests of the page see and do, as a reader would.

const texts = (selector) => [...document.querySelectorAll(selector)].map((element) => element.textContent);
const names = () => texts("#matrix tbody th");
const click = (selector) => document.querySelector(selector).click();

function search(words) {
  const input = document.getElementById("search");
  input.value = words;
  input.dispatchEvent(new Event("input"));
}

const press = (key) => document.activeElement.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true, cancelable: true }));
const chosen = () => texts("#detail h2, #detail .quiet").slice(0, 2).join(" ");
const chips = () => texts("#filters .chip").join(", ");

function pick(folder) {
  const select = document.getElementById("folder");
  select.value = folder;
  select.dispatchEvent(new Event("change"));
}

// Waits until the page has heard of the address that `act` leads to.
async function navigate(act) {
  await new Promise((resolve) => setTimeout(resolve, 50));
  await new Promise((resolve) => (addEventListener("hashchange", resolve, { once: true }), act()));
}

// Whether the reader sees its start: it is in the window, and nothing covers it.
function isSeen(selector) {
  const element = typeof selector === "string" ? document.querySelector(selector) : selector;
  const [box] = element.getClientRects();
  return element.contains(document.elementFromPoint(box.left + 3, box.top + box.height / 2));
}

async function answer(steps) {
  const output = document.createElement("output");
  let value;
  // Until the page has loaded, a new address replaces the old one in the history.
  await new Promise((resolve) => addEventListener("load", () => setTimeout(resolve)));
  try {
    value = await steps();
  } catch (error) {
    errors.push(String(error));
  }
  output.textContent = JSON.stringify({ value, errors });
  document.body.replaceChildren(output);
}
