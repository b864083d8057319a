import { h } from 'vue';
import Counter from './counter.js';

export default { render: () => h(Counter, { name: 'Orders' }) };
