import { h } from 'vue';

export default {
  props: ['name'],
  data: () => ({ count: 0 }),
  render() {
    return h('button', { type: 'button', onClick: () => this.count++ }, `${this.name}: ${this.count}`);
  },
};
