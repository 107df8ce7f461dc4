//! The provider cannot serve this key, or anyone, right now.

use super::{
    super::phrases::{AnyOf, Saying, any, within},
    terms::USED_UP,
};

const PERIOD: AnyOf = "daily, weekly, monthly, hourly, hour, hours, day, week, month, minute, rolling, todays";
const ALLOWANCE: AnyOf = "limit, limits, quota, allowance, allocation, cap";

pub(super) const REFILLS: &[Saying] = &[
    within(2, &["daily, hourly, weekly, todays", "credits, free quota, free tier"]),
    within(6, &["credits, extra usage, free quota", "resets, will reset, refills, will refresh"]),
    any(&["fair use, fair usage, resets at, resets in"]),
    within(6, &["今日, 当日, 每日, 本周", "额度"]),
    within(16, &["额度", "重置, 明天, 明日, 次日"]),
    within(
        3,
        &["temporarily restricted, temporarily suspended, temporarily blocked", "too many requests, rate limit*"],
    ),
];

/// What requests under way have taken up comes back when they end.
pub(super) const TAKEN_UP: &[Saying] = &[
    within(3, &["in flight, inflight, concurrency, concurrent, retry", "budget"]),
    within(6, &["budget, credits, balance", "in flight, inflight, concurrent, concurrency"]),
];

pub(super) const WINDOW_USED_UP: &[Saying] = &[
    any(&[
        "per second, per sec, per min, per minute, per hour, per day, per week, tpm, rpm, tpd, rpd, itpm, otpm, qps, \
        qpm, usage limit*, usage cap, usage quota, session limit, quota metric, quota exceeded for, \
        allocated quota exceeded, exhausted your capacity, token rate limit, call rate limit, try again tomorrow, \
        for this billing period, for this billing cycle",
    ]),
    within(0, &["tokens, requests, calls", "sec, min, minute, hour, day"]),
    within(3, &[PERIOD, ALLOWANCE]),
    within(5, &[ALLOWANCE, "reset*, refresh*, renews, replenish*, refill*"]),
    within(3, &["too many tokens", "wait"]),
    // Gemini and DashScope borrow OpenAI's sentence about billing for a throttle, and differ only in how they go on.
    within(8, &["billing details . for", "head to, details see"]),
    within(
        8,
        &[
            "每分钟, 每秒, 每小时, 每日, 每天, 每周, 每月, 今日, 当日, 本周, 小时, 分钟内",
            "上限, 限制, 限额, 额度, 最多",
        ],
    ),
    within(16, &["限额, 额度, 配额, 上限", "重置, 刷新, 恢复"]),
    any(&["流量限制, 速率限制"]),
];

/// Said outright, unlike the name of a status or an exception that a relay puts before any 429.
pub(in super::super) const THROTTLED: &[Saying] = &[
    within(2, &["rate limit, rate limits", "exceeded, reached, hit, in place"]),
    within(3, &[USED_UP, "rate limit*"]),
    any(&["rate limited, too frequent*, too quickly, too fast, request rate, high concurrency, high frequency"]),
    any(&["限流, 频繁, 速率, 流控, 请求过快, 请求太快, 请求频率, 调用频率, 访问频率"]),
    within(1, &["频率", "限, 高, 快, 超"]),
];

pub(super) const RATE_LIMITED: &[Saying] =
    &[any(&["rate limit*, ratelimit*, too many requests, cooling down, cooldown, \
    no deployments available, throttling exception, 冷却"])];

/// Whose limit it is, the key's or the server's, only the status tells.
pub(super) const SOME_LIMIT: &[Saying] = &[
    any(&["too many requests, throttl*, resource exhausted, resource has been exhausted, slow down"]),
    within(3, &["too many, max, maximum, reduce", "concurrent, concurrency, simultaneous, parallel, pending"]),
    within(4, &[USED_UP, "quota, limit, allowance"]),
    within(3, &["quota, limit, allowance", USED_UP]),
    any(&["并发, 请求过多, 请求数限制, 次数超, 超限, 达到上限, 已达上限, 使用上限"]),
];

pub(super) const NO_CAPACITY: &[Saying] = &[
    any(&["overload*, over loaded, too busy, saturated, queue is full, queue full, maximum pending requests, \
        too many connections, congest*, load shed*, insufficient system resource"]),
    within(0, &["no", "slot, slots, instances, workers, accounts", "available"]),
    within(2, &["at, over, no, out of, insufficient, not enough, full, lack of, system, maximum, due to", "capacity"]),
    within(1, &["insufficient, not enough, no available, no free", "gpu, gpus, compute"]),
    within(1, &["no available, no free, no idle", "slot*, worker*, instance*, account*"]),
    within(3, &["capacity", "exceeded, exhausted, reached, constrain*, unavailable, full, issue*, error"]),
    within(1, &["too many", "people, users"]),
    within(4, &["worker, workers", "request limit"]),
    within(1, &["high, heavy, peak, excessive, unprecedented", "demand, load, traffic"]),
    within(3, &["traffic, load, demand", "too high, is high, currently high"]),
    within(3, &["server, servers, service, system, model, engine, workers, slots, upstream, currently, is", "busy"]),
    any(&["过载, 繁忙, 饱和, 拥挤, 拥堵, 算力不足, 算力紧张, 资源不足, 资源紧张, 服务忙, 正忙, 队列已满, 高峰"]),
    within(3, &["负载, 访问量, 流量, 请求量, 压力, 人数", "高, 大, 满, 多"]),
    within(4, &["负载", "上限"]),
];

pub(super) const BACKEND_DOWN: &[Saying] =
    &[within(3, &["origin", "overloaded"]), any(&["degraded function, no healthy upstream, no upstreams available"])];

/// Some relays forbid when the server behind them is away.
pub(super) const UPSTREAM_AWAY: &[Saying] = &[
    within(4, &["upstream*, backend*, origin server", "unavailable, not available, unreachable, is down, offline"]),
    within(2, &["service, server, provider, channel", "temporarily unavailable, temporarily not available"]),
    within(
        2,
        &["no available, no healthy, cannot reach, unable to reach, failed to connect to", "upstream*, backend*"],
    ),
    within(6, &["上游", "不可用, 无法连接, 故障, 维护"]),
];

pub(super) const TIMED_OUT: &[Saying] =
    &[any(&["timeout, timed out, time out, timing out, etimedout, took too long, \
    deadline exceeded, deadline expired, did not respond in time, time limit, time exceeded, 超时"])];

/// Unlike a timeout while fetching an image that the request links to.
pub(super) const REQUEST_TIMED_OUT: &[Saying] =
    &[any(&["request timed out, request timeout, timeout error, 请求超时"])];

pub(super) const MODEL_WOULD_NOT_LOAD: &[Saying] =
    &[within(1, &["failed to load, unable to load, error loading", "model"])];

pub(super) const INTERNAL_ERROR: &[Saying] =
    &[any(&["internal server error ., internal error ., internal error encountered, had an error, crashed, 内部错误"])];

pub(super) const UNREACHABLE: &[Saying] = &[any(&["connection refused, connection error, connection failed, \
    econnrefused, enotfound, ehostunreach, enetunreach, error sending request, unable to connect, \
    failed to connect, could not connect, cannot connect, dns error, fetch failed, network is unreachable"])];

pub(super) const BROKE: &[Saying] = &[
    any(&["server error, internal, unavailable, bad gateway, upstream, backend, provider returned error, \
        an error occurred, encountered an error, unexpected error, unknown error, went wrong, out of memory, \
        crash*, engine dead, model error, try again later, maintenance"]),
    any(&["服务异常, 系统错误, 系统异常, 服务器错误, 网络错误, 未知错误, 不可用, 稍后, 维护"]),
];

pub(super) const CUT_OFF: &[Saying] = &[
    within(
        2,
        &[
            "stream, connection, socket",
            "disconnected, closed, ended, reset, lost, interrupted, aborted, read error, hang up",
        ],
    ),
    any(&["econnreset, unexpected eof, premature close, broken pipe"]),
];

pub(super) const FAILED: &[Saying] = &[any(&[
    "api error ., stream error, generation failed, inference failed, request failed, exception, unexpectedly, \
    provider error, network error, finish reason error, 失败, 异常",
])];
