export default {
  /* next.config.mjs */
};
