import { useState } from 'react';
import { Link } from 'react-router';

function Counter({ name }) {
  const [count, setCount] = useState(0);
  return (
    <button type="button" onClick={() => setCount(count + 1)}>
      {name}: {count}
    </button>
  );
}

function Home() {
  return (
    <>
      <Counter name="Visits" />
      <Link to="/orders">See the orders</Link>
    </>
  );
}

export const routes = [
  { path: '/', element: <Home /> },
  { path: '/orders', element: <Counter name="Orders" /> },
];
