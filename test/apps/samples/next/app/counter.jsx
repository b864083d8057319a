'use client';
import { useEffect, useState } from 'react';

// The button is disabled until the page's scripts have run.
export default function Counter({ name }) {
  const [count, setCount] = useState();
  useEffect(() => setCount(0), []);
  return (
    <button type="button" disabled={count === undefined} onClick={() => setCount(count + 1)}>
      {name}: {count}
    </button>
  );
}
