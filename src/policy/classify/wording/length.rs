//! The request is too big, for the model's window or in some other way.

use super::{
    super::phrases::{AnyOf, Saying, any, within},
    terms::OUTPUT_CAP,
};

const EXCEEDS: AnyOf = "exceed*, over, above, beyond, surpass*, more than, longer than, larger than, greater than";
const TOO_MUCH: AnyOf = "too long, too lengthy, too large, too big";
const WINDOW: AnyOf = "context length, context window*, context size, context limit*, max context, maximum context, \
    max model len, maximum model length, model max length, n ctx, max seq len, sequence length, max sequence";
const INPUT: AnyOf = "prompt, input, inputs, messages, message, conversation, context, history";
const INPUT_SIZE: AnyOf = "prompt token*, input token*, total token*, message token*, context token*, request token*, \
    token count, tokens in, number of tokens, prompt length, input length, message length, messages length, \
    total length, text length, prompt size, input size, message size, input characters, prompt has, prompt contains, \
    prompt is 0, input is 0, request has 0, request contains 0";
const LIMIT: AnyOf =
    "limit, limited, maximum, max, up to, at most, less than, exceed*, more than, too long, too large, only";

/// Limits that a shorter history would not help to meet.
pub(super) const OTHER_LIMIT: &[Saying] = &[
    within(1, &["image, images, file, audio, video, pdf, image size, image dimensions", "exceed*, too large, too big"]),
    within(2, &["too many, max number of, maximum number of", "images, tools, functions, documents"]),
    within(2, &["name, id, key, identifier, description", TOO_MUCH]),
    within(0, &["input validation error, invalid input", OUTPUT_CAP]),
    within(1, &[OUTPUT_CAP, "cannot be greater than, 超过, 超出, 不能"]),
    within(3, &["超过, 超出", "最大输出"]),
    within(1, &["requested output tokens", "exceed*"]),
    any(&["array too long, range of max tokens, number of output tokens for, fewer output tokens ."]),
];

pub(super) const TOO_LONG: &[Saying] = &[
    within(7, &[EXCEEDS, WINDOW]),
    within(5, &[WINDOW, "exceed*, overflow*, reached, is only, of only, too small, not enough, is full, error"]),
    within(8, &["too long, too large, not fit, cannot fit, doesnt fit, ran out of room, reached", WINDOW]),
    within(1, &["maximum, max", "context length, prompt length, input length, context window", "is, of"]),
    within(0, &["supports only, only supports, supports up to, limited to", "_ context, 0 context"]),
    within(3, &[INPUT, TOO_MUCH]),
    within(4, &["prompt, input, inputs, conversation, content", "exceed*", "length, token*, limit, maximum, max"]),
    within(5, &["input, prompt, message", "tokens, token count, length", "exceed*"]),
    within(3, &[EXCEEDS, "model token limit, max message tokens, input limit, max prompt tokens, input length"]),
    within(6, &["inputs, input, prompt", "tokens", "must be 0, cannot exceed"]),
    any(&["context overflow*, context the overflows, exceed context, context exceed*, range of input length, \
        too many input tokens, too much text, inputs must have less than, max tokens must be at least 0 got"]),
    within(8, &["上下文, 输入, 提示词, prompt, 对话, 消息, 文本", "过长, 超长, 太长"]),
    within(8, &["上下文, 输入, 提示词, prompt, 对话, 的 token", "超过, 超出, 超限", "长度, 限制, 上限, 最大, 窗口"]),
    within(8, &["超过, 超出", "上下文, 最大长度, 长度限制"]),
    within(2, &["输入", "token, tokens, 长度", "小于, 不超过, 不能超过"]),
    within(3, &["上下文", "超限, 溢出, 已满"]),
];

/// Advice, which throttles give too.
pub(super) const SHORTEN_IT: &[Saying] = &[
    within(3, &["reduce the length of, shorten", "messages, prompt, input, conversation"]),
    within(2, &["压缩, 缩短, 减少, 精简", "上下文, 输入, 对话"]),
];

/// A measure of the input beside any word for a limit.
pub(super) const OVER_A_LIMIT: &[Saying] = &[
    within(8, &[INPUT_SIZE, LIMIT]),
    within(2, &[LIMIT, "prompt token*, input token*, prompt length, input length, total token*"]),
    within(10, &[INPUT_SIZE, WINDOW]),
    within(8, &["prompt, input, requested 0 tokens", "n ctx, context length, context window, context size, _ context"]),
    within(2, &["request, payload, entity, body", TOO_MUCH]),
    within(3, &["request, payload, body", "exceed*", "size, bytes"]),
    within(3, &["exceed*, too many", "bytes, token limit"]),
    within(3, &["exceed*", "max, maximum, allowed", "tokens"]),
    within(0, &["token limit, tokens limit", "exceeded, reached"]),
    any(&["maximum context, too many tokens, content length exceeds, 请求体过大"]),
    within(6, &["token, tokens, 长度", "超过, 超出, 超限"]),
];
