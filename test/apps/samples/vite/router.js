import { createBrowserRouter } from 'react-router';
import { routes } from './routes.jsx';

export const router = createBrowserRouter(routes, {
  /* createBrowserRouter() */
});
