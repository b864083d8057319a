import { createApp, h } from 'vue';
import { createRouter, createWebHistory, RouterLink, RouterView } from 'vue-router';
import Counter from './counter.js';

const Home = {
  render: () => [h(Counter, { name: 'Visits' }), h(RouterLink, { to: '/orders' }, () => 'See the orders')],
};
const routes = [
  { path: '/', component: Home },
  { path: '/orders', component: () => import('./orders.js') },
];

createApp({ render: () => h(RouterView) })
  .use(createRouter({ history: createWebHistory(/* createWebHistory() */), routes }))
  .mount('#root');
