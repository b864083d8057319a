import Link from 'next/link';
import Counter from './counter.jsx';

export default function Home() {
  return (
    <>
      <Counter name="Visits" />
      <Link href="/orders">See the orders</Link>
    </>
  );
}
