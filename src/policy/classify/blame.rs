//! Tells what one request brought on itself from what any request would have met.

use std::sync::LazyLock;

use regex::Regex;

use super::{
    ErrorResponse,
    buckets::Buckets,
    page,
    phrases::{Matcher, Saying, regex},
    report::Report,
    wording::own::{NEEDS_A_FEATURE, OVER_THE_BALANCE, OVER_THE_LIMIT, WOULD_EXCEED_TOKENS},
    words::Words,
};
use crate::vocabulary::{Failure, Reason};

static TOO_LARGE: LazyLock<Matcher> = LazyLock::new(|| matcher(OVER_THE_LIMIT));
static WOULD_EXCEED: LazyLock<Matcher> = LazyLock::new(|| matcher(WOULD_EXCEED_TOKENS));
static TOO_DEAR: LazyLock<Matcher> = LazyLock::new(|| matcher(OVER_THE_BALANCE));
static FEATURE: LazyLock<Matcher> = LazyLock::new(|| matcher(NEEDS_A_FEATURE));

static LIMIT_AND_REQUESTED: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(?i-u)\blimit:? ([0-9]+)[,;] (?:used:? [0-9]+[,;] )?requested:? ~?([0-9]+)"));
/// It follows the name of one of Gemini's metrics, in prose or as a field that may be quoted.
static QUOTA: LazyLock<Regex> = LazyLock::new(|| regex(r#"(?:^, limit|quotaValue)[\\"': ]+([0-9]+)"#));
static BALANCE: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?x) (?: (?i-u: afford | remain(?:ing)? (?:\s quota)? | balance (?:\s is | \s of)? | available ) | [0-9]\ > | 剩余额度 | 余额 )
        [\ :：为$＄¥￥]* (-? [$＄¥￥]? [0-9]+ (?:[.,][0-9]+)*)",
    )
});

/// Words that name a web application firewall, in a body of any kind.
static FIREWALL: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(?i-u:\bwaf\b|web application firewall|mod_?security|error code:? 1020)|应用防火墙"));
/// What block pages say, and the links and names by which their makers are known.
static BLOCK_PAGE: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?x) (?i-u: (?: you | request | access ) (?: \s (?: has | have | been | is | was ) )* \s (?: blocked | rejected )
            | attention \s required | url \s was \s rejected | firewall | cf-error-details | incapsula | edgesuite
            | reference (?: \s | &\#32; ) (?: \# | &\#35; ) | errors\.aliyun | azure-application-gateway | safeline )
        | 拦截 | 阻断 | 防火墙 | 安全威胁",
    )
});
static THROTTLE: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(?i-u:rate[ _-]?limit|too many requests|\b1015\b)|频繁|频率|限流"));
/// A block of the region or the address, which every request from this gateway meets.
static BLOCK_OF_ALL: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?x) (?i-u: (?: your | unsupported | restricted | banned ) \s (?: country | region | location | network )
            | country \s or \s region | geo-?(?: block | restrict ) | autonomous \s system | \bvpn\b
            | (?: banned | blocked | blacklisted ) \s your \s ip | \b(?: error | code ):? \s 100[5-9]\b
            | \bip \s (?: address \s )? (?: \(?[0-9a-f.:]+\)? \s )? (?: (?: has | been | is | was ) \s )+
                (?: banned | blocked | blacklisted | not \s allowed ) )
        | 所在的?(?: 地区 | 国家 | 区域 ) | 地[域区](?: 封禁 | 限制 ) | (?i-u: ip ) \ ?(?: 地址 )? 已?被?(?: 封 | 禁 | 列入 | 拉黑 | 黑名单 )",
    )
});

pub(super) fn is_the_requests(
    response: &ErrorResponse<'_>,
    report: &Report<'_>,
    buckets: &Buckets<'_>,
    failure: &Failure,
    status: Option<u16>,
) -> bool {
    // Firewalls also throttle whole addresses, and then say so or state a delay.
    let may_be_a_block =
        || failure.is_unexplained && failure.retry_after.is_none() && !THROTTLE.is_match(response.body);
    match failure.reason {
        Reason::RateLimit => {
            is_over_the_limit(response, report, buckets) || (may_be_a_block() && is_firewalls_block(response))
        }
        Reason::Auth | Reason::Billing if says(&FEATURE, &Words::of(&report.messages)) => true,
        Reason::Billing => is_over_the_balance(report),
        _ => matches!(status, Some(403 | 405 | 406)) && is_firewalls_block(response),
    }
}

/// Whether the request is larger than the key's whole allowance, and not just than what is left of it.
fn is_over_the_limit(response: &ErrorResponse<'_>, report: &Report<'_>, buckets: &Buckets<'_>) -> bool {
    // A limit of 0 serves no request at all.
    let exceeds = |asked: u64, limit: &str| limit.parse().is_ok_and(|limit| (1..asked).contains(&limit));
    if let Some(figures) = report.messages.iter().find_map(|message| LIMIT_AND_REQUESTED.captures(message)) {
        let (_, [limit, asked]) = figures.extract();
        return asked.parse().is_ok_and(|asked| exceeds(asked, limit));
    }
    let words = Words::of(&report.messages);
    // Anthropic and Gemini have the same words for both, so only figures tell.
    says(&TOO_LARGE, &words)
        || buckets.tokens_are_untouched() && says(&WOULD_EXCEED, &words)
        || gemini_token_limits(response.body).any(|limit| exceeds(response.prompt_tokens, limit))
}

fn gemini_token_limits(body: &str) -> impl Iterator<Item = &str> {
    let after_metric = body.split("input_token_count").skip(1);
    after_metric.filter_map(|rest| Some(QUOTA.captures(rest.split("quotaMetric").next()?)?.get(1)?.as_str()))
}

/// Whether the account has money, but less than this request might cost.
fn is_over_the_balance(report: &Report<'_>) -> bool {
    let mut balances = report.messages.iter().filter_map(|message| Some(BALANCE.captures(message)?.get(1)?.as_str()));
    let is_empty = |balance: &str| balance.starts_with('-') || !balance.contains(|c| matches!(c, '1'..='9'));
    says(&TOO_DEAR, &Words::of(&report.messages)) && !balances.any(is_empty)
}

/// The whole body is searched, as some pages keep their words in a script and relays quote others.
fn is_firewalls_block(response: &ErrorResponse<'_>) -> bool {
    let body = response.body;
    // AWS's load balancer sends its firewall's block as a bare page.
    let is_from_aws = || response.header("server").is_some_and(|server| server.starts_with("awselb"));
    let is_block_page = || page::split(body).is_some() && (BLOCK_PAGE.is_match(body) || is_from_aws());
    (FIREWALL.is_match(body) || is_block_page()) && !BLOCK_OF_ALL.is_match(body)
}

fn matcher(sayings: &'static [Saying]) -> Matcher {
    Matcher::new([sayings].into_iter())
}

fn says(matcher: &Matcher, words: &Words) -> bool {
    matcher.first(words, |_| true).is_some()
}
