//! What one request brought on itself, and what any request would have met.

use remount::{ErrorResponse, Reason};
use serde_json::json;

use crate::{classify, classify_message};

#[track_caller]
fn check(reason: Reason, rows: &[(bool, u16, &str)]) {
    for &(is_own, status, message) in rows {
        let failure = classify_message(status, message);
        assert_eq!((failure.reason(), failure.is_caused_by_request()), (reason, is_own), "{message}");
    }
}

#[test]
fn a_request_larger_than_the_limit_is_its_own_trouble() {
    let rows = [
        (true, 429, "Request too large for m-1 on tokens per min (TPM): Limit 900, Requested 901."),
        (true, 413, "Request too large for model `m-1` on tokens per minute (TPM), so reduce your message size."),
        (true, 429, "Rate limit reached on tokens per min. Limit 900, Used 0, Requested 2000."),
        (true, 429, "A single request exceeds the 900 tokens per minute of this key."),
        (true, 429, "单次请求的 token 数超过每分钟上限"),
        (true, 429, "请求过大，已触发 TPM 限流"),
        (false, 429, "Rate limit reached on tokens per min (TPM): Limit 900, Used 800, Requested 200."),
        (false, 429, "Request too large for m-1 on requests per min (RPM): Limit 0, Requested 1."),
        (false, 429, "Rate limit exceeded. Shorten the prompt or try again later."),
        (false, 429, "请求过于频繁，已达到每分钟上限"),
    ];
    check(Reason::RateLimit, &rows);
}

#[test]
fn anthropics_refusal_is_the_requests_only_if_the_key_has_used_nothing() {
    let message =
        "This request would exceed the rate limit for your organization (a1) of 9,000 input tokens per minute.";
    let is_own = |input: &str, output: &str| {
        let response = ErrorResponse::new(message)
            .with_header("anthropic-ratelimit-input-tokens-limit", "9000")
            .with_header("anthropic-ratelimit-input-tokens-remaining", input)
            .with_header("anthropic-ratelimit-output-tokens-limit", "2000")
            .with_header("anthropic-ratelimit-output-tokens-remaining", output);
        response.with_status(429).classify().is_caused_by_request()
    };
    assert_eq!([is_own("9000", "2000"), is_own("1000", "2000"), is_own("9000", "0")], [true, false, false]);
    assert!(!classify_message(429, message).is_caused_by_request());
}

#[test]
fn geminis_refusal_is_the_requests_only_if_the_prompt_is_past_the_quota() {
    let metric = |name: &str| format!("example.test/generate_content_paid_tier_{name}");
    let in_prose = |name, limit| json!({"error": {"message": format!("Quota exceeded for metric: {}, limit: {limit}, model: m", metric(name))}});
    let in_fields = |name, limit: u32| {
        let violation = json!({"quotaMetric": metric(name), "quotaValue": limit.to_string()});
        json!({"error": {"status": "RESOURCE_EXHAUSTED", "details": [{"violations": [violation]}]}})
    };
    let tokens = "input_token_count";
    for (name, limit, is_own) in
        [(tokens, 4000, true), (tokens, 6000, false), (tokens, 0, false), ("requests", 9, false)]
    {
        let quoted = json!({"error": {"message": in_fields(name, limit).to_string()}});
        for body in [in_prose(name, limit), in_fields(name, limit), quoted].map(|body| body.to_string()) {
            let failure = ErrorResponse::new(&body).with_status(429).with_prompt_tokens(5000).classify();
            assert_eq!((failure.reason(), failure.is_caused_by_request()), (Reason::RateLimit, is_own), "{body}");
        }
    }
}

#[test]
fn a_request_larger_than_the_balance_is_its_own_trouble() {
    let rows = [
        (true, 402, "It requires more credits, or fewer max_tokens. You asked for 9000, but can only afford 1200."),
        (true, 402, "Prompt tokens limit exceeded: 9000 > 1200."),
        (true, 402, "The estimated cost of $0.90 exceeds your balance of $0.25."),
        (true, 403, "token quota is not enough, token remain quota: $0.25, need quota: $0.90"),
        (true, 403, "预扣费额度失败, 用户剩余额度: ＄0.250000, 需要预扣费额度: ＄0.900000"),
        (true, 402, "余额不足以支付本次请求"),
        (false, 402, "It requires more credits, or fewer max_tokens. You asked for 9000, but can only afford 0."),
        (false, 403, "token quota is not enough, token remain quota: $0.000000, need quota: $0.90"),
        (false, 403, "预扣费额度失败, 用户剩余额度: ＄-0.010000, 需要预扣费额度: ＄0.900000"),
        (false, 402, "Insufficient credits. Add more to go on."),
        (false, 400, "Your credit balance is too low."),
        (false, 403, "用户额度不足"),
    ];
    check(Reason::Billing, &rows);
}

#[test]
fn a_firewalls_block_is_the_requests_unless_it_is_of_the_region_or_the_address() {
    let page = |title: &str, text: &str| format!("<html><head><title>{title}</title></head><body>{text}</body></html>");
    let cloudflare = |text| page("Attention Required! | Cloudflare", text);
    let cloudfront = |text| page("ERROR: The request could not be satisfied", text);
    let blocked = cloudflare("<h1>Sorry, you have been blocked</h1><span>Your IP: 192.0.2.1</span>");
    for (is_own, status, body) in [
        (true, 403, blocked.clone()),
        (true, 403, "error code: 1020".into()),
        (true, 403, cloudfront("Request blocked. There might be too much traffic.")),
        (true, 403, page("Access Denied", "Reference&#32;&#35;18&#46;1a2b")),
        (true, 405, page("405", "您的请求可能造成安全威胁，已被阻断")),
        (true, 405, page("405", r#"<script>tips = {en: "Your request has been blocked."}</script>"#)),
        (true, 406, page("Not Acceptable!", "This error was generated by Mod_Security.")),
        (true, 403, json!({"error": {"message": "请求被 Web 应用防火墙拦截"}}).to_string()),
        (true, 502, json!({"error": {"message": format!("upstream status 403: {blocked}")}}).to_string()),
        (true, 429, blocked.clone()),
        (
            false,
            429,
            page("Access denied | Cloudflare", r#"<div id="cf-error-details">You are being rate limited</div>"#),
        ),
        (false, 429, page("429 Too Many Requests", "nginx")),
        (false, 503, cloudfront("Request blocked.")),
        (false, 502, page("502: Bad gateway | Cloudflare", r#"<div id="cf-error-details"></div>"#)),
        (false, 403, cloudflare("Error 1009: the owner has banned the country or region that you are in.")),
        (false, 403, cloudflare("The owner has banned your IP address.")),
        (false, 403, cloudfront("It is configured to block access from your country.")),
        (false, 403, page("WAF", "Your IP 192.0.2.1 has been blocked.")),
        (false, 403, page("访问被拦截", "您所在的地区无法访问")),
        (false, 403, page("访问被拦截", "您的 IP 已被封禁")),
        (false, 403, page("403 Forbidden", "nginx")),
        (false, 405, page("405 Not Allowed", "nginx")),
        (false, 403, json!({"error": {"message": "Request blocked: this API key is revoked."}}).to_string()),
        (false, 401, json!({"error": {"message": "Incorrect API key."}}).to_string()),
    ] {
        assert_eq!(classify(status, &body).is_caused_by_request(), is_own, "{status} {body}");
    }
    let bare = page("403 Forbidden", "");
    let failure = ErrorResponse::new(&bare).with_status(403).with_header("server", "awselb/2.0").classify();
    assert_eq!((failure.reason(), failure.is_caused_by_request()), (Reason::Auth, true));
}

#[test]
fn a_feature_that_the_key_lacks_is_the_requests_own_trouble() {
    let rows = [
        (true, 401, "The long context beta is not yet available for this subscription."),
        (true, 403, "Your organization has no access to the files beta."),
        (false, 401, "Incorrect API key."),
    ];
    check(Reason::Auth, &rows);
    check(Reason::Billing, &[(true, 429, "Extra usage is required for long context requests.")]);
}
