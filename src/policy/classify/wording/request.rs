//! This request is at fault: its fields, or the model that it names.

use super::{
    super::phrases::{AnyOf, Saying, any, within},
    terms::OUTPUT_CAP,
};

const MODEL: AnyOf = "model, models, deployment, engine, model id, model name, model identifier";
const GONE: AnyOf = "not found, not exist*, doesnt exist, not be found, decommissioned, deprecated, retired, \
    discontinued, deactivated, no longer, end of life, end of its life, been removed, not recognized, not deployed, \
    not registered, not servable, not served, not priced, not been priced";
/// What a request can refer to by an id.
const STORED: AnyOf = "file, image, document, attachment, container, vector store, cached content, skill";
const FEATURE: AnyOf = "tool*, function*, image*, vision, multimodal, audio, thinking, reasoning, streaming, system, \
    developer, temperature, parameter*, response format, json*, structured, prefill, cach*, role, content type*";

pub(super) const BAD_FIELD: &[Saying] = &[
    within(1, &["unknown, unrecognized, unsupported, unexpected", "parameter*, argument*, field, name _, variant"]),
    any(&["invalid schema, duplicate tool, invalid json payload, extra inputs are not permitted, unsupported value, \
        thinking budget, budget tokens, reasoning effort, safety settings, field required, input should be a valid"]),
];

/// The server read the model's call itself, and could not.
pub(super) const BAD_CALL: &[Saying] = &[any(&["tool call validation failed, tool use failed, \
    failed to call a function, error parsing tool call, model produced invalid sequence"])];

/// It is counted in tokens, and no money would raise it.
pub(super) const THINKING_BUDGET: &[Saying] = &[
    within(2, &["thinking, reasoning, thought", "budget"]),
    within(0, &["budget", "for, of", "thinking, reasoning, extended thinking"]),
];

/// The status or the timeout that follows is of whoever hosts what the request links to.
pub(super) const BROKEN_LINK: &[Saying] = &[
    within(3, &["download*, to fetch, fetching", "image*, file, media, video, audio, multimodal"]),
    within(0, &["image, file, media, video, audio, multimodal", "download*"]),
    any(&["while downloading, 图片下载, 下载图片"]),
];

/// The model is there, but not with something that this request uses.
pub(super) const UNSUPPORTED: &[Saying] = &[
    within(3, &["not support, doesnt support, that support, that supports, not supports, can handle", FEATURE]),
    within(3, &["not supported with, incompatible with, not compatible with", FEATURE]),
    within(4, &[FEATURE, "not supported, unsupported, only supported, not enabled"]),
    within(0, &["not supported, unsupported, deprecated", "with, by, for, on, in", "this model, the model, model"]),
    within(4, &[OUTPUT_CAP, "too large, must be, should be, exceed*"]),
    within(3, &["exceed*", "max output, maximum output, output limit, output token limit"]),
    within(4, &["item, previous response, tool, tool id, file id, conversation", "not found"]),
    within(0, &[STORED, "_", "not found, was not found, does not exist, has expired"]),
    within(0, &[STORED, "not found", "_"]),
    within(0, &["no such", STORED]),
    any(&["not a multimodal model, not a vlm, requires jinja"]),
    within(4, &["不支持", "参数, 图片, 图像, 工具, 函数, 多模态, 流式, 思考"]),
];

pub(super) const NO_SUCH_MODEL: &[Saying] = &[
    within(4, &[MODEL, GONE]),
    within(2, &[MODEL, "not supported, is invalid, not valid, disabled, not allowed, not enabled, not loaded"]),
    within(2, &[MODEL, "has no provider*, has no endpoint*, not support ., access denied, access is denied"]),
    within(1, &["price, pricing, ratio", "not configured, not set"]),
    within(0, &["unknown, unsupported, invalid, no such, not a valid, unrecognized, unavailable, incorrect", MODEL]),
    within(2, &["not find, cannot find, couldnt find, not found, failed to find, not activated, not support", MODEL]),
    within(3, &["not have access, dont have access, no access, not allowed to, not authorized to use", MODEL]),
    within(4, &["plan, subscription", "not include, not yet include, not support"]),
    within(2, &["plan, subscription, tier", "not allow, not cover", MODEL]),
    within(1, &["no", "endpoints found, available channel*, valid channel*, allowed providers, models loaded"]),
    within(3, &["no, unknown", "provider for, router for, route for, backend for, deployments for", MODEL]),
    within(6, &["no", "supporting, supports, serving, serves", MODEL]),
    within(4, &["no accounts, no channels, no providers, no hosts", "support", MODEL]),
    any(&["non serverless model, on demand throughput, not a chat model, \
        llm provider not provided, must be verified to use the model"]),
    within(6, &["模型", "不存在, 未找到, 已下线, 已下架, 已停用, 已弃用, 未开通, 未配置, 无效, 未开放, 暂未"]),
    within(5, &["不存在, 找不到, 未找到, 未知, 无效, 不支持, 无权, 未开通", "模型, model"]),
    within(7, &["模型", "被", "禁用, 停用"]),
    within(4, &["价格, 倍率", "未", "配置, 设置"]),
    within(0, &["_", "已下线, 已下架"]),
    any(&["无可用渠道, 可用渠道不存在, 没有可用的渠道"]),
];

pub(super) const MODEL_UNAVAILABLE: &[Saying] = &[
    within(3, &[MODEL, "not available, is unavailable, blocked, restricted, not accessible, not permitted"]),
    within(0, &[MODEL, "is only available, _ is only available"]),
    within(2, &[MODEL, "not one of, must be one of, terms"]),
    within(2, &["supported, available, valid, allowed", "models, model names"]),
    within(2, &["unable to access, cannot access", MODEL]),
    within(4, &["模型", "不可用, 不支持"]),
];

pub(super) const HOST_WITHHELD: &[Saying] =
    &[within(0, &["host, hostname, domain, site, url, address, ip", "_", "is not, is only, is unavailable"])];

/// Any other name that is forbidden in these words is a model's. In a bad request it could be a field's.
pub(super) const NAME_WITHHELD: &[Saying] = &[within(1, &["_", "is not available, is only available, is unavailable"])];

pub(super) const MALFORMED: &[Saying] = &[
    within(
        2,
        &["field, parameter, message, messages, model, prompt, input, contents", "required, cannot be empty, must"],
    ),
    within(1, &["parse, parsing, decode, deserialize", "request"]),
    // Local servers answer 500 when the chat template refuses the messages.
    within(4, &["cannot have, only supports", "assistant message*, tool call*"]),
    within(3, &["no tool call*", "tool output, tool result*"]),
    any(&["invalid request, invalid param*, invalid argument, validation error, validation exception, bad request, \
        cannot unmarshal, roles must alternate, improperly formed request, convert request failed, jinja exception"]),
    within(3, &["参数", "错误, 有误, 非法, 无效, 不合法, 不能为空, 缺失"]),
];

pub(super) const NOT_FOUND: &[Saying] = &[any(&["not found error, resource not found, not found ."])];

pub(super) const INVALID: &[Saying] =
    &[any(&["invalid, malformed, unprocessable, failed precondition, unsupported, \
    not supported, must be, is required, 非法, 不能为空"])];
