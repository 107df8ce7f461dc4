//! This one request asks for more than the key has, where a smaller or plainer one would be served.

use super::super::phrases::{AnyOf, Saying, any, within};

const ONE_REQUEST: AnyOf = "single request, request alone, prompt alone, request size, prompt size, message size";

pub(in super::super) const OVER_THE_LIMIT: &[Saying] = &[
    within(2, &["request, prompt, input, message", "too large, too big"]),
    within(4, &[ONE_REQUEST, "exceed*, larger than, more than, greater than"]),
    within(3, &["request, prompt", "is larger than, is bigger than"]),
    any(&["tokens must be reduced, reduce your message size, 请求过大, 请求太大, 请求体过大"]),
    within(8, &["单次请求, 单个请求, 单条请求", "超过, 超出, 大于"]),
];

/// Also said of a key that has only too little left.
pub(in super::super) const WOULD_EXCEED_TOKENS: &[Saying] =
    &[within(12, &["would exceed", "rate limit", "tokens per minute"])];

pub(in super::super) const OVER_THE_BALANCE: &[Saying] = &[
    any(&["fewer max tokens, can only afford, prompt tokens limit exceeded, need quota, pre consume*, preconsume*, \
        pre charge*, precharge*, pre deduct*, 预扣"]),
    within(6, &["estimated cost, request cost, cost of this request", "exceed*, more than, higher than, greater than"]),
    within(6, &["balance, credits, funds", "to cover, for this request"]),
    within(6, &["本次请求, 本次调用, 此次请求, 该请求", "需要, 所需, 预计, 预估"]),
    within(4, &["不足以", "本次, 此次, 该请求"]),
];

/// The key works, but may not use something that this request asks for.
pub(in super::super) const NEEDS_A_FEATURE: &[Saying] = &[
    any(&["long context"]),
    within(4, &["beta", "not available, not yet available, not enabled, not supported, not allowed"]),
    within(4, &["incompatible with, access to", "beta"]),
];
