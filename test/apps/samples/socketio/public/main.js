const socket = io({
  /* io() */
});

socket.io.engine.on('upgrade', ({ name }) => {
  document.querySelector('span').textContent = name;
});
document.querySelector('button').onclick = async () => {
  document.querySelector('output').textContent = await socket.emitWithAck('shout', 'hello');
};
