// What the tests of the page see and do, as a reader would.

const texts = (selector) => [...document.querySelectorAll(selector)].map((element) => element.textContent);
const names = () => texts("#matrix tbody th");
const click = (selector) => document.querySelector(selector).click();

function search(words) {
  const input = document.getElementById("search");
  input.value = words;
  input.dispatchEvent(new Event("input"));
}

function answer(steps) {
  const output = document.createElement("output");
  let value;
  try {
    value = steps();
  } catch (error) {
    errors.push(String(error));
  }
  output.textContent = JSON.stringify({ value, errors });
  document.body.replaceChildren(output);
}
