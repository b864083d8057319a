export default {
  /* vite.config.js */
};
