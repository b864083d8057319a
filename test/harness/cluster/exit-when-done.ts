// A cluster that a failed test never stopped would keep its process alive until ava's timeout.
import { registerCompletionHandler } from 'ava';

registerCompletionHandler(() => process.exit());
