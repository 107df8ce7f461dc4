//! Documented error codes whose spelling does not give their meaning away.

use super::report::Report;
use crate::vocabulary::Reason;

/// The reason that a provider documents for one of the report's codes.
pub(super) fn documented(report: &Report<'_>) -> Option<Reason> {
    // MiniMax's compatible routes move its number to the end of the message.
    let in_brackets = || {
        let number = report.messages.last()?.strip_suffix(')')?.rsplit_once('(')?.1.parse().ok()?;
        // Round numbers are more likely a limit.
        (number != 1000 && number != 1024).then_some(number)
    };
    let innermost_first = || report.codes.iter().rev();
    (report.base_resp_code.or_else(in_brackets).and_then(minimax))
        .or_else(|| innermost_first().find_map(|code| code.parse().map_or_else(|_| named(code), numbered)))
}

fn named(code: &str) -> Option<Reason> {
    Some(match code {
        // OpenAI and Azure
        "insufficient_quota" | "usage_not_included" => Reason::Billing,
        "invalid_organization" | "ip_not_authorized" | "mismatched_organization" => Reason::Auth,
        "slow_down" | "resource_unavailable" => Reason::Overloaded,
        "cyber_policy" | "bio_policy" => Reason::ContentPolicy,
        "OperationNotSupported" | "unsupported_api_for_model" => Reason::ModelNotFound,
        // Anthropic
        "billing_error" => Reason::Billing,
        "refusal" => Reason::ContentPolicy,
        // Google
        "SERVICE_DISABLED" | "CONSUMER_INVALID" | "API_KEY_SERVICE_BLOCKED" => Reason::Auth,
        "MODEL_CAPACITY_EXHAUSTED" => Reason::Overloaded,
        "RESOURCE_EXHAUSTED" => Reason::RateLimit,
        "SAFETY" | "RECITATION" | "BLOCKLIST" | "SPII" | "IMAGE_SAFETY" => Reason::ContentPolicy,
        // Bedrock
        "UnrecognizedClientException" | "InvalidSignatureException" => Reason::Auth,
        "ModelNotReadyException" | "modelNotReadyException" => Reason::Overloaded,
        // Its names inside a stream, which has no status to tell them by.
        "throttlingException" => Reason::RateLimit,
        "serviceUnavailableException" => Reason::Overloaded,
        "modelTimeoutException" => Reason::Timeout,
        "internalServerException" | "modelStreamErrorException" => Reason::ServerError,
        "validationException" => Reason::BadRequest,
        // Groq
        "tool_use_failed" | "output_parse_failed" | "json_validate_failed" => Reason::MalformedOutput,
        // Cerebras, Moonshot
        "queue_exceeded" => Reason::Overloaded,
        "exceeded_current_quota_error" => Reason::Billing,
        // DashScope
        "AllocationQuota.FreeTierOnly" | "CommodityNotPurchased" | "AccessDenied.Unpurchased" => Reason::Billing,
        "IPInfringementSuspect" | "FaqRuleBlocked" | "CustomRoleBlocked" => Reason::ContentPolicy,
        // Volcengine
        "SetLimitExceeded" | "InvalidSubscription" => Reason::Billing,
        "ModelNotOpen" | "InvalidEndpoint.ClosedEndpoint" | "InvalidEndpoint.NotFound" => Reason::ModelNotFound,
        "InvalidAccountStatus" => Reason::Auth,
        "ModelLoadingError" => Reason::Overloaded,
        "ContentSecurityDetectionError" => Reason::ServerError,
        // Hunyuan
        "OperationDenied.TextIllegalDetected" | "OperationDenied.ImageIllegalDetected" => Reason::ContentPolicy,
        "FailedOperation.EngineServerLimitExceeded" => Reason::Overloaded,
        // Relays
        "CreditsError" | "quota_for_entity_exceeded" => Reason::Billing,
        "prompt_blocked" => Reason::ContentPolicy,
        "model_price_error" => Reason::ModelNotFound,
        _ => return None,
    })
}

/// Only numbers that one provider alone uses in this place.
fn numbered(code: u32) -> Option<Reason> {
    Some(match code {
        // Z.ai and Zhipu
        1110..=1112 | 1121 | 1220 => Reason::Auth,
        1113 | 1309 => Reason::Billing,
        1211 | 1221 | 1222 | 1311 => Reason::ModelNotFound,
        1210 | 1212..=1215 => Reason::BadRequest,
        1230 | 1234 => Reason::ServerError,
        1261 => Reason::ContextOverflow,
        1301 => Reason::ContentPolicy,
        1302..=1304 | 1308 | 1310 | 1313 | 1316..=1321 => Reason::RateLimit,
        1305 | 1312 => Reason::Overloaded,
        // Cloudflare Workers AI
        3036 => Reason::RateLimit,
        3040 => Reason::Overloaded,
        3041 | 5007 | 5016 | 5018 => Reason::ModelNotFound,
        // Spark
        10013 | 10014 | 10019 | 10021 => Reason::ContentPolicy,
        10110 => Reason::Overloaded,
        10907 => Reason::ContextOverflow,
        10015 | 11200 => Reason::Auth,
        10007 | 11201..=11203 => Reason::RateLimit,
        // SiliconFlow
        20012 | 30003 => Reason::ModelNotFound,
        30001 | 30011 => Reason::Billing,
        50505 | 50508 => Reason::Overloaded,
        // Qianfan
        336_000 => Reason::ServerError,
        336_001..=336_003 | 336_006 | 336_101 | 336_104 | 336_105 => Reason::BadRequest,
        336_004 => Reason::Auth,
        336_005 => Reason::ModelNotFound,
        336_007 | 336_103 => Reason::ContextOverflow,
        336_100 => Reason::Overloaded,
        336_501 | 336_502 => Reason::RateLimit,
        _ => return None,
    })
}

fn minimax(code: u32) -> Option<Reason> {
    Some(match code {
        1000 | 1013 | 1024 | 1033 => Reason::ServerError,
        1001 => Reason::Timeout,
        1002 | 1039 | 1041 | 2045 | 2056 | 2062 => Reason::RateLimit,
        1004 | 2049 => Reason::Auth,
        1008 => Reason::Billing,
        1026 | 1027 => Reason::ContentPolicy,
        1042 | 2013 => Reason::BadRequest,
        2061 => Reason::ModelNotFound,
        2064 => Reason::Overloaded,
        _ => return None,
    })
}
