import { createRoot } from 'react-dom/client';
import { RouterProvider } from 'react-router';
import { router } from './router.js';

createRoot(document.getElementById('root')).render(<RouterProvider router={router} />);
