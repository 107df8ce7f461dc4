use remount::{ErrorResponse, Reason};
use serde_json::json;

use crate::{classify, classify_message};

#[track_caller]
fn assert_all(reason: Reason, rows: &[(u16, &str)]) {
    let read = rows.iter().map(|&(status, message)| (status, message, classify_message(status, message).reason()));
    let wrong: Vec<_> = read.filter(|(_, _, read)| *read != reason).collect();
    assert!(wrong.is_empty(), "not read as {reason}: {wrong:#?}");
}

#[test]
fn a_status_alone_decides_when_nothing_else_tells() {
    use Reason::*;
    let rows: &[(Reason, &[u16])] = &[
        (BadRequest, &[400, 422]),
        (Auth, &[401, 403]),
        (Billing, &[402]),
        (ModelNotFound, &[404, 410]),
        (Timeout, &[408, 504, 522, 524]),
        (ContextOverflow, &[413]),
        (RateLimit, &[429]),
        (ServerError, &[500, 502, 503, 520]),
        (Overloaded, &[529]),
        (Unknown, &[200, 302, 418]),
    ];
    for &(reason, statuses) in rows {
        for &status in statuses {
            assert_eq!(classify(status, "").reason(), reason, "{status}");
            assert_eq!(classify_message(status, "Sorry.").reason(), reason, "{status}");
        }
    }
}

#[test]
fn a_window_that_refills_is_a_rate_limit() {
    assert_all(
        Reason::RateLimit,
        &[
            (413, "This prompt is too large for your 9000 tokens per minute."),
            (403, "The 5-hour quota of this plan is exhausted. Buy credits to go on now."),
            (402, "Your allowance resets on Monday."),
            (429, "Daily credits used up."),
            (403, "Slowed under the fair usage policy."),
            (429, "Rate limit hit. Add a payment method for a higher one."),
            (400, "You are being rate-limited."),
            (200, "Too many concurrent streams"),
            (403, "本周调用次数已达上限"),
            (429, "免费额度用完了，明天恢复"),
            (200, "调用太频繁"),
            (402, "No credits left. Resets in three hours."),
            (429, "The prompt exceeds your limit of 900 tokens/min."),
            (429, "Rate limit exceeded, so the model is no longer open to you."),
            (400, "Too many requests from you."),
            (400, "配额用完了"),
            (503, "You hit the API's rate limit."),
            (502, "The call failed, 429"),
            (502, "上游状态码：429"),
        ],
    );
}

#[test]
fn anything_that_needs_money_is_billing() {
    assert_all(
        Reason::Billing,
        &[
            (400, "The wallet of this team is empty."),
            (429, "This project hit its monthly spending cap."),
            (403, "We suspended the account because an invoice is past due."),
            (500, "not enough funds"),
            (429, "Your subscription has lapsed."),
            (403, "The quota of this key is used up."),
            (402, "The prompt is too long for what you can pay."),
            (429, "账户余额已经耗尽"),
            (403, "您的订阅已过期"),
            (403, "We blocked the account until its payment details are fixed."),
            (429, "The budget that your admin chose has been reached."),
            (400, "Our free tier is not available in your region."),
            (429, "Your resource pack is used up."),
            (403, "You are without an active Pro plan."),
            (429, "这个 key 的额度耗尽了"),
            (400, "This team is over budget."),
            (403, "We could not pre-consume the quota."),
            (400, "You have no valid plan."),
            (403, "The free quota for this family is now exhausted."),
            (403, "A deposit is required first."),
            (401, "请先检查账户余额"),
            (429, "You exceeded your current spending quota."),
        ],
    );
}

#[test]
fn a_bad_or_barred_key_is_auth() {
    assert_all(
        Reason::Auth,
        &[
            (400, "That API key isn't one of ours: the key has expired."),
            (200, "missing credentials"),
            (429, "Your organization was banned for violating the usage policy."),
            (400, "We are not available in your country."),
            (400, "You don’t have permission to call this."),
            (200, "密钥不正确"),
            (429, "该账号因违规已被封禁"),
            (403, "This IP is banned under our usage policy."),
            (200, "invalid token"),
            (200, "登录过期"),
            (429, "You keep using invalid tokens."),
            (400, "No valid subscription key came with this."),
            (400, "This plan may only be used in our own editor."),
            (400, "The audience of the token does not match."),
        ],
    );
}

#[test]
fn no_room_for_anyone_is_overloaded() {
    assert_all(
        Reason::Overloaded,
        &[
            (429, "Every GPU is at full capacity."),
            (500, "Under heavy load, come back soon."),
            (200, "The queue is full."),
            (503, "Too many requests for this cluster."),
            (429, "服务器繁忙"),
            (500, "集群压力过大"),
            (503, "There is no free GPU."),
            (500, "节点负载到了上限"),
            (503, "No idle inference worker."),
            (503, "No accounts available."),
            (503, "capacity error"),
        ],
    );
}

#[test]
fn a_failure_on_the_providers_side_is_a_server_error() {
    assert_all(
        Reason::ServerError,
        &[
            (200, "Something went wrong here."),
            (502, "The relay's own authentication failed."),
            (502, "Perhaps the origin is overloaded."),
            (503, "The content filter is unavailable."),
            (500, "Failed to load the model: weights not found."),
            (200, "系统异常"),
            (400, "The runner crashed."),
            (503, "Our content safety service is down."),
            (200, "Our connection was reset."),
            (400, "Unable to load the model."),
        ],
    );
}

#[test]
fn waiting_too_long_is_a_timeout() {
    assert_all(
        Reason::Timeout,
        &[
            (500, "The worker timed out."),
            (200, "deadline exceeded"),
            (524, "Timed out; the server could be overloaded."),
            (502, "等待上游超时"),
            (504, "You hit the time limit."),
            (504, "No answer to a request with a thinking budget."),
            (500, "context deadline exceeded after max attempts"),
        ],
    );
}

#[test]
fn too_much_input_is_an_overflow() {
    assert_all(
        Reason::ContextOverflow,
        &[
            (400, "These messages go beyond the context window."),
            (500, "History too long."),
            (400, "Got 9000 prompt tokens, and we take at most 8000."),
            (422, "The text does not fit in max_model_len."),
            (200, "提示词太长"),
            (400, "本次请求超出了模型的上下文"),
            (400, "The prompt is 9000 tokens, and we read only 8000."),
            (400, "Too many bytes."),
            (400, "Prompt plus max_tokens exceeds the limit."),
            (400, "tokens 超出上限"),
            (401, "Your tier is limited to 32K context."),
            (400, "The content exceeds our limit."),
            (403, "试用期间输入长度须小于 2000"),
        ],
    );
}

#[test]
fn an_absent_model_is_not_found() {
    assert_all(
        Reason::ModelNotFound,
        &[
            (400, "No such model: tiny-9"),
            (403, "This key has no access to the model."),
            (400, "Model 'tiny' was retired in May."),
            (401, "model tiny-9 is not allowed"),
            (503, "找不到这个模型"),
            (500, "Model tiny-9 is not served here."),
            (400, "Model tiny-9 has no providers."),
            (403, "Accept the model's terms first."),
            (403, "For you, model access is denied."),
            (500, "Its pricing is not set."),
            (400, "该模型倍率还未设置"),
            (400, "tiny-9 已下架"),
            (503, "模型已经被管理员停用"),
            (503, "No hosts here support the model."),
            (403, "Your tier does not cover that model."),
            (400, "The model is only available to partners."),
            (403, "acme/tiny-9:free is only available to partners."),
            (200, "model not support"),
        ],
    );
}

#[test]
fn refused_content_is_content_policy() {
    assert_all(
        Reason::ContentPolicy,
        &[
            (403, "The text goes against our content policy."),
            (400, "Rejected by the moderation layer."),
            (500, "harmful material found"),
            (400, "用户消息含有敏感词"),
            (200, "A guardrail was triggered."),
            (403, "This prompt appears to violate our terms."),
            (451, "回复未能审核通过"),
            (400, "生成的内容已被屏蔽"),
            (400, "含有不良信息"),
            (403, "The text failed our safety review."),
        ],
    );
}

#[test]
fn other_faults_of_the_request_are_bad_requests() {
    assert_all(
        Reason::BadRequest,
        &[
            (400, "max_tokens should be 4096 or less."),
            (400, "The image is too large."),
            (400, "top_k is not supported with this model."),
            (404, "We have no hosts that support images."),
            (404, "The item you refer to was not found."),
            (400, "Timeout fetching your picture."),
            (400, "Stop sequences may be no longer than the limit (1024)"),
            (500, "Invalid parameter top_p."),
            (500, "参数不合法"),
            (400, "max_tokens of 9000 exceeds the maximum of 4096 tokens."),
            (400, "max_tokens 超过了长度限制"),
            (400, "The message id is too long."),
            (400, "Could not download the image: status 403."),
            (400, "The model is not supported with tools."),
            (400, "pending_safety_checks: Field required"),
            (400, "不支持频率惩罚参数"),
            (400, "Video download ended in a timeout error."),
            (500, "Could not decode the request."),
            (500, "Jinja Exception: wrong order"),
            (500, "A turn cannot have two assistant messages."),
            (400, "`top_k` is only available in beta."),
            (400, "With this model thinking is only available in streams."),
            (400, "top_k 参数已下线"),
            (500, "There is no tool call before this tool result."),
        ],
    );
}

#[test]
fn echoes_links_and_names_do_not_sway_the_reason() {
    assert_all(
        Reason::BadRequest,
        &[
            (400, "Cannot parse 'my balance is too low' as a role."),
            (400, "Cannot parse “服务器繁忙” as a role."),
            (400, "Unknown field overloaded"),
            (400, "Wrong shape. See https://docs.example/errors/rate-limit-exceeded#insufficient_balance"),
            (400, "Wrong shape for model content-filter-large."),
            (400, "Wrong shape for acme/overloaded-mini (request req_429_overloaded)."),
            (400, "Wrong shape at tools.rate_limit_exceeded.name"),
        ],
    );
    let echo = json!({"detail": [{"msg": "Wrong shape", "input": {"message": "insufficient balance", "code": 402}}]});
    assert_eq!(classify(422, &echo.to_string()).reason(), Reason::BadRequest);
}

#[test]
fn codes_tell_when_the_message_does_not() {
    let rows = [
        (429, json!("insufficient_quota"), Reason::Billing),
        (400, json!("AccountOverdue"), Reason::Billing),
        (400, json!("context_length_exceeded"), Reason::ContextOverflow),
        (400, json!("INVALID_API_KEY"), Reason::Auth),
        (400, json!("OutputSensitiveContentDetected"), Reason::ContentPolicy),
        (200, json!("rate_limit_error"), Reason::RateLimit),
        (200, json!("invalid_request_error"), Reason::BadRequest),
        (200, json!("api_error"), Reason::ServerError),
        (429, json!("1113"), Reason::Billing),
        (200, json!(336_004), Reason::Auth),
        (200, json!(336_005), Reason::ModelNotFound),
        (200, json!(429), Reason::RateLimit),
        (401, json!("invalid_request_error"), Reason::Auth),
    ];
    for (status, code, reason) in rows {
        let body = json!({"error": {"message": "Sorry.", "code": code}}).to_string();
        assert_eq!(classify(status, &body).reason(), reason, "{code}");
    }
    let throttled = ErrorResponse::new("{}").with_status(400).with_header("X-Amzn-ErrorType", "ThrottlingException:x");
    assert_eq!(throttled.classify().reason(), Reason::RateLimit);
}

#[test]
fn a_number_means_what_its_own_provider_says() {
    let minimax = json!({"base_resp": {"status_code": 1002, "status_msg": "Sorry."}});
    assert_eq!(classify(200, &minimax.to_string()).reason(), Reason::RateLimit);
    assert_eq!(classify_message(500, "Sorry. (1008)").reason(), Reason::Billing);
    let zhipu = json!({"error": {"code": "1002", "message": "Sorry."}});
    assert_eq!(classify(401, &zhipu.to_string()).reason(), Reason::Auth);
}

#[test]
fn a_catch_all_number_yields_to_the_message() {
    let reason = |message| classify(400, &json!({"error": {"code": "1210", "message": message}}).to_string()).reason();
    assert_eq!(reason("Sorry."), Reason::BadRequest);
    assert_eq!(reason("Too many tokens."), Reason::ContextOverflow);
}

#[test]
fn a_code_that_only_repeats_a_403_yields_to_the_message() {
    let reason = |message| {
        classify(403, &json!({"error": {"type": "access_terminated", "message": message}}).to_string()).reason()
    };
    assert_eq!(reason("Sorry."), Reason::Auth);
    assert_eq!(reason("You hit the limit on parallel calls."), Reason::RateLimit);
}

#[test]
fn a_harness_message_needs_no_status() {
    let rows = [
        ("unexpected status 401 Unauthorized: no", Reason::Auth, Some(401)),
        ("status 429 Too Many Requests: please top up", Reason::Billing, Some(429)),
        ("API Error: 529 {\"type\":\"error\"}", Reason::Overloaded, Some(529)),
        ("the stream closed early", Reason::StreamCut, None),
        ("could not connect to the host", Reason::ConnectFail, None),
        ("line 429 of the file is odd", Reason::Unknown, None),
    ];
    for (message, reason, status) in rows {
        let failure = ErrorResponse::new(message).classify();
        assert_eq!((failure.reason(), failure.status()), (reason, status), "{message}");
    }
}

#[test]
fn a_throttles_advice_to_shorten_the_prompt_is_no_overflow() {
    let rows = [
        (429, "Too many requests. Shorten the prompt or try again later"),
        (200, "Too many requests. Shorten the prompt or try again later"),
        (429, "Please reduce the length of the messages, or wait."),
        (429, "请求过多，请减少输入或稍后再试"),
    ];
    assert_all(Reason::RateLimit, &rows);
    assert_all(Reason::ContextOverflow, &[(400, "Shorten the prompt."), (429, "The prompt is too long. Shorten it.")]);
}

#[test]
fn a_relay_that_forbids_because_its_upstream_is_away_has_a_server_error() {
    let rows = [
        (403, "Upstream service is temporarily unavailable."),
        (403, "The upstream provider eu-2 is not available"),
        (403, "No available upstream, try again later."),
        (403, "上游服务暂时不可用"),
    ];
    assert_all(Reason::ServerError, &rows);
    assert_all(
        Reason::Auth,
        &[(403, "The upstream is not available in your country."), (403, "Upstream: invalid API key")],
    );
}

#[test]
fn a_budget_that_is_not_of_money_is_no_billing() {
    let rows = [
        (429, "In-flight request budget exceeded."),
        (429, "You have reached the budget for concurrent requests."),
        (402, "That would exceed your available credits given your current in-flight requests."),
        (429, "The reasoning budget of this key is exhausted for now."),
    ];
    assert_all(Reason::RateLimit, &rows);
    assert_all(Reason::Overloaded, &[(503, "inflight budget exhausted")]);
    let rows = [
        (400, "Reasoning token budget exceeded."),
        (403, "Thinking budget exceeded for this tier."),
        (400, "You exceeded the budget for thinking."),
    ];
    assert_all(Reason::BadRequest, &rows);
}

#[test]
fn a_forbidden_hostname_is_no_missing_model() {
    let rows = [
        (403, "api.example.com is not available from this network."),
        (403, "'eu-1.relay.example' is only available over the private link."),
        (403, "https://relay.example/v1 is unavailable to this key."),
        (403, "Host gateway-7 is not available."),
    ];
    assert_all(Reason::Auth, &rows);
    assert_all(Reason::ModelNotFound, &[(403, "acme.large-4.1 is not available to this key.")]);
}

#[test]
fn a_missing_file_of_the_request_is_no_missing_model() {
    let rows = [(404, "File not found: file_011abc"), (404, "File 'a1' not found."), (404, "No such container: c-1")];
    assert_all(Reason::BadRequest, &rows);
}

#[test]
fn bedrocks_geminis_and_ollamas_own_errors() {
    use Reason::*;
    assert_all(
        ModelNotFound,
        &[
            (400, "The provided model identifier is invalid."),
            (
                400,
                "Invocation of model ID anthropic.claude-opus-4-7 with on-demand throughput isn’t supported. Retry your request with the ID or ARN of an inference profile that contains this model.",
            ),
            (403, "You don't have access to the model with the specified model ID."),
            (
                404,
                "Publisher Model `projects/p/locations/global/publishers/google/models/m` was not found or your project does not have access to it.",
            ),
            (404, "The API deployment for this resource does not exist."),
            (404, "model 'm' not found"),
        ],
    );
    assert_all(
        Auth,
        &[
            (403, "The security token included in the request is expired"),
            (403, "The request signature we calculated does not match the signature you provided."),
            (400, "API key not valid. Please pass a valid API key."),
            (
                401,
                "API keys are not supported by this API. Expected OAuth2 access token or other authentication credentials that assert a principal.",
            ),
        ],
    );
    assert_all(
        ContextOverflow,
        &[
            (400, "Input is too long for requested model."),
            (400, "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576)."),
            (400, "the input length exceeds the context length"),
        ],
    );
    assert_all(
        RateLimit,
        &[
            (429, "Too many tokens, please wait before trying again."),
            (429, "Too many tokens per day, please wait before trying again."),
        ],
    );
    assert_all(Overloaded, &[(503, "server busy, please try again.  maximum pending requests exceeded")]);
    assert_all(BadRequest, &[(400, "Function call is missing a thought_signature in functionCall parts.")]);
}

#[test]
fn a_call_that_the_server_could_not_read_is_the_models_mistake() {
    let groq = json!({"error": {
        "message": "The model wrote: invalid api key", "type": "invalid_request_error", "code": "tool_use_failed",
        "failed_generation": "<function=pay{\"note\": \"insufficient balance\"}>",
    }});
    for status in [200, 400] {
        assert_eq!(classify(status, &groq.to_string()).reason(), Reason::MalformedOutput);
    }
    assert_all(
        Reason::MalformedOutput,
        &[
            (400, "Tool call validation failed: parameters for tool note did not match schema"),
            (400, "Failed to call a function. Please adjust your prompt."),
            (500, "error parsing tool call: raw='{rate limit exceeded', err=unexpected end of JSON input"),
            (424, "Model produced invalid sequence as part of ToolUse."),
        ],
    );
}
