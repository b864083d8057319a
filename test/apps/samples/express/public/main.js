import { double } from '/api.js';

document.querySelector('button').onclick = async () => {
  document.querySelector('output').textContent = `Result: ${await double(21)}`;
};
