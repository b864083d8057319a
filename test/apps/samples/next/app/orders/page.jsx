import Counter from '../counter.jsx';

export default function Orders() {
  return <Counter name="Orders" />;
}
