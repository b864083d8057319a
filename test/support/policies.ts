// Tests of address ranges send from two loopback addresses, which Linux has without any set-up.
export const OFFICE_RANGE = '127.0.7.0/24';
export const OFFICE_ONLY = { sourceRanges: [OFFICE_RANGE] };
/** Options for `send`. A request without them comes from 127.0.0.1. */
export const FROM_OFFICE = { localAddress: '127.0.7.7' };
