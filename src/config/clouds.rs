//! Bedrock, Vertex and Azure, whose endpoints depend on a region, a project or a resource.

use url::Url;

use super::{Env, base_url::BaseUrl, secrets::Available};
use crate::vocabulary::Api;

/// OpenClaw writes this as the key of a provider that signs in with Google's credentials.
pub(super) const GOOGLE_MARKER: &str = "gcp-vertex-credentials";
/// The variables that hold a cloud's secrets.
pub(super) const SECRET_VARIABLES: [&str; 5] =
    [BEDROCK_KEY, VERTEX_KEY, AZURE_KEY, "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"];

const BEDROCK_KEY: &str = "AWS_BEARER_TOKEN_BEDROCK";
const VERTEX_KEY: &str = "GOOGLE_CLOUD_API_KEY";
const AZURE_KEY: &str = "AZURE_OPENAI_API_KEY";
const AZURE_DOMAINS: [&str; 3] = [".openai.azure.com", ".cognitiveservices.azure.com", ".services.ai.azure.com"];
const VERTEX_HOST: &str = "aiplatform.googleapis.com";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Cloud {
    Bedrock,
    /// Bedrock's hosts for OpenAI's and Anthropic's apis.
    Mantle,
    Vertex,
    Azure,
}

/// How a route signs in where it has no key.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct SignIn {
    pub(crate) account: Account,
    /// Whether the cloud's metadata service may be asked for the machine's own identity.
    pub(crate) asks_metadata: bool,
    pub(crate) env: Env,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Account {
    Aws { service: &'static str, region: String },
    Google,
}

impl Cloud {
    /// The cloud that a provider's id stands for, and its usual api.
    pub(super) fn named(provider: &str) -> Option<(Self, Api)> {
        Some(match provider {
            "amazon-bedrock" => (Self::Bedrock, Api::BEDROCK_CONVERSE_STREAM),
            "google-vertex" => (Self::Vertex, Api::GOOGLE_VERTEX),
            "anthropic-vertex" => (Self::Vertex, Api::ANTHROPIC_MESSAGES),
            "azure" | "azure-openai" | "azure-openai-responses" | "microsoft-foundry" => {
                (Self::Azure, Api::AZURE_OPENAI_RESPONSES)
            }
            _ => return None,
        })
    }

    /// The cloud that owns this endpoint's host.
    pub(super) fn hosting(url: &BaseUrl) -> Option<Self> {
        match url.host() {
            _ if url.url().scheme() != "https" => None,
            host if bedrock_region(host).is_some() => Some(Self::Bedrock),
            host if mantle_region(host).is_some() => Some(Self::Mantle),
            host if vertex_location(host).is_some() => Some(Self::Vertex),
            host => AZURE_DOMAINS.iter().any(|domain| host.ends_with(domain)).then_some(Self::Azure),
        }
    }

    /// The cloud whose form of a request the route takes, which a gateway before it keeps.
    pub(super) fn spoken(url: &BaseUrl, api: &Api) -> Option<Self> {
        let path = url.url().path();
        match Self::hosting(url) {
            _ if *api == Api::BEDROCK_CONVERSE_STREAM => Some(Self::Bedrock),
            _ if *api == Api::AZURE_OPENAI_RESPONSES => Some(Self::Azure),
            _ if *api == Api::GOOGLE_VERTEX || names_project(path) => Some(Self::Vertex),
            // Azure's other services take a key as their own apis do.
            Some(Self::Azure) if !path.starts_with("/openai") => None,
            hosting => hosting,
        }
    }

    pub(super) fn key_variable(self, api: &Api) -> Option<&'static str> {
        match self {
            Self::Bedrock | Self::Mantle => Some(BEDROCK_KEY),
            Self::Vertex => (*api == Api::GOOGLE_VERTEX).then_some(VERTEX_KEY),
            Self::Azure => Some(AZURE_KEY),
        }
    }

    /// The feature that signs in to it, if this build lacks it.
    pub(super) fn missing_feature(self) -> Option<&'static str> {
        match self {
            Self::Bedrock | Self::Mantle => (!cfg!(feature = "aws")).then_some("aws"),
            Self::Vertex => (!cfg!(feature = "gcp")).then_some("gcp"),
            Self::Azure => None,
        }
    }

    /// The endpoint of a provider that has no `baseUrl`, before it is [completed](complete).
    pub(super) fn usual_url(self, region: Option<&str>, env: &Env) -> Available<BaseUrl> {
        let url = match self {
            Self::Bedrock => format!("https://bedrock-runtime.{}.amazonaws.com", word(aws_region(region, env))?),
            Self::Mantle => format!("https://bedrock-mantle.{}.api.aws", word(aws_region(region, env))?),
            Self::Vertex => format!("https://{}", vertex_host(word(google_location(region, env))?)),
            Self::Azure => first(env, &["AZURE_OPENAI_ENDPOINT", "AZURE_OPENAI_BASE_URL"])
                .ok_or("Azure has no usual endpoint: set AZURE_OPENAI_ENDPOINT, or the provider's `baseUrl`")?
                .into(),
        };
        BaseUrl::parse(&url).ok_or_else(|| "AZURE_OPENAI_ENDPOINT must start with https://".into())
    }
}

/// What a route says beside its endpoint.
pub(super) struct Wanted<'a> {
    /// The name under which the endpoint serves the model.
    pub(super) model: &'a str,
    pub(super) region: Option<&'a str>,
    pub(super) env: &'a Env,
}

/// Whether the URL is a cloud's own, and names none of its OpenAI-compatible routes.
pub(super) fn is_native(url: &BaseUrl) -> bool {
    let path = url.url().path();
    let is_vertex = names_project(path) && !path.contains("/endpoints/");
    is_vertex || Cloud::hosting(url).is_some() && path == "/" && url.url().query().is_none()
}

/// Adds what a cloud's bare host leaves unsaid.
pub(super) fn complete(base: BaseUrl, mut api: Api, wanted: &Wanted<'_>) -> (Available<BaseUrl>, Api) {
    if api == Api::GOOGLE_VERTEX && wanted.model.starts_with("claude") && is_native(&base) {
        api = Api::ANTHROPIC_MESSAGES;
    }
    let url = base.url().clone();
    let url = match Cloud::hosting(&base) {
        Some(Cloud::Bedrock) => Ok(in_region_of_arn(url, wanted.model)),
        Some(Cloud::Mantle) => Ok(at_mantles_route(url, &api, wanted.model)),
        Some(Cloud::Vertex) if [Api::GOOGLE_VERTEX, Api::ANTHROPIC_MESSAGES].contains(&api) => {
            in_project(url, &api, wanted)
        }
        Some(Cloud::Azure) => Ok(at_azures_route(url, &api, wanted.model)),
        _ => return (Ok(base), api),
    };
    (url.map(|url| BaseUrl::parse(url.as_str()).unwrap_or(base)), api)
}

/// `auth` is the operator's word. Without one, a cloud's credentials go only to its own hosts.
pub(super) fn sign_in(url: &BaseUrl, cloud: Cloud, auth: Option<&str>, wanted: &Wanted<'_>) -> Option<SignIn> {
    let asks_metadata = auth == Some("instance-role");
    let (account, consent) = match cloud {
        Cloud::Bedrock => {
            let region = bedrock_region(url.host()).or(arn_region(wanted.model));
            let region = region.unwrap_or(aws_region(wanted.region, wanted.env)).into();
            (Account::Aws { service: "bedrock", region }, "aws-sdk")
        }
        Cloud::Mantle => {
            (Account::Aws { service: "bedrock-mantle", region: mantle_region(url.host())?.into() }, "aws-sdk")
        }
        Cloud::Vertex => (Account::Google, "google-adc"),
        Cloud::Azure => return None,
    };
    let is_allowed = asks_metadata || auth == Some(consent) || Cloud::hosting(url) == Some(cloud);
    is_allowed.then(|| SignIn { account, asks_metadata, env: wanted.env.clone() })
}

fn first<'a>(env: &'a Env, names: &[&str]) -> Option<&'a str> {
    names.iter().find_map(|name| env.get(name)).map(str::trim)
}

/// A region becomes part of a host's name.
fn word(region: &str) -> Available<&str> {
    let is_word = !region.is_empty() && region.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    is_word.then_some(region).ok_or_else(|| format!("`{region:.60}` is not the name of a region"))
}

fn aws_region<'a>(written: Option<&'a str>, env: &'a Env) -> &'a str {
    written.or(first(env, &["AWS_REGION", "AWS_DEFAULT_REGION"])).unwrap_or("us-east-1")
}

fn google_location<'a>(written: Option<&'a str>, env: &'a Env) -> &'a str {
    written.or(first(env, &["GOOGLE_CLOUD_LOCATION", "CLOUD_ML_REGION"])).unwrap_or("global")
}

fn bedrock_region(host: &str) -> Option<&str> {
    let name = [".vpce.amazonaws.com", ".amazonaws.com", ".api.aws"].iter().find_map(|end| host.strip_suffix(end))?;
    let mut labels = name.rsplit('.');
    // Anyone can name a bucket, so `s3` must not pass for a region.
    let is_region = |label: &&str| label.split('-').count() > 2 && !label.starts_with("s3");
    let region = labels.next().filter(is_region)?;
    matches!(labels.next()?, "bedrock-runtime" | "bedrock-runtime-fips").then_some(region)
}

fn mantle_region(host: &str) -> Option<&str> {
    word(host.strip_prefix("bedrock-mantle.")?.strip_suffix(".api.aws")?).ok()
}

/// Mantle serves each model under one path only.
fn at_mantles_route(mut url: Url, api: &Api, model: &str) -> Url {
    let is_apart = ["openai.gpt-", "xai.grok", "google.gemma-4"].iter().any(|start| model.starts_with(start));
    let route = match () {
        () if !matches!(url.path(), "/" | "/v1") => return url,
        () if *api == Api::ANTHROPIC_MESSAGES => "/anthropic",
        () if is_apart && !model.contains("gpt-oss") => "/openai/v1",
        () => "/v1",
    };
    url.set_path(route);
    url
}

fn arn_region(model: &str) -> Option<&str> {
    word(model.strip_prefix("arn:")?.split(':').nth(2)?).ok()
}

/// A model that is named by its ARN is served only in its own region.
fn in_region_of_arn(mut url: Url, model: &str) -> Url {
    let host = url.host_str().unwrap_or_default();
    if let Some((own, wanted)) = bedrock_region(host).zip(arn_region(model)).filter(|_| !host.contains(".vpce.")) {
        let _ = url.set_host(Some(&host.replace(own, wanted)));
    }
    url
}

fn vertex_location(host: &str) -> Option<&str> {
    let multi_region = || host.strip_prefix("aiplatform.")?.strip_suffix(".rep.googleapis.com");
    let region = || host.strip_suffix(VERTEX_HOST)?.strip_suffix('-');
    (host == VERTEX_HOST).then_some("global").or_else(region).or_else(multi_region)
}

fn vertex_host(location: &str) -> String {
    match location {
        "global" => VERTEX_HOST.into(),
        "us" | "eu" => format!("aiplatform.{location}.rep.googleapis.com"),
        _ => format!("{location}-{VERTEX_HOST}"),
    }
}

fn names_project(path: &str) -> bool {
    path.split_once("/projects/").is_some_and(|(_, rest)| rest.split('/').nth(1) == Some("locations"))
}

fn in_project(mut url: Url, api: &Api, wanted: &Wanted<'_>) -> Available<Url> {
    let location = match url.host_str().and_then(vertex_location) {
        // OpenClaw's catalog leaves the location to be filled in.
        None | Some("{location}") => word(google_location(wanted.region, wanted.env))?.to_owned(),
        Some(location) => location.to_owned(),
    };
    let _ = url.set_host(Some(&vertex_host(&location)));
    let is_claude = *api == Api::ANTHROPIC_MESSAGES;
    // An API key belongs to a project, and needs none named.
    if names_project(url.path()) || !is_claude && wanted.env.get(VERTEX_KEY).is_some() {
        return Ok(url);
    }
    let own = first(wanted.env, &["ANTHROPIC_VERTEX_PROJECT_ID"]).filter(|_| is_claude);
    match own.or(first(wanted.env, &["GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_PROJECT_ID", "GCLOUD_PROJECT"])) {
        Some(project) => {
            let version = (url.path() == "/").then_some("v1");
            if let Ok(mut path) = url.path_segments_mut() {
                path.pop_if_empty().extend(version).extend(["projects", project, "locations", &location]);
            }
            Ok(url)
        }
        None if is_claude => Err(NO_PROJECT.into()),
        None => Ok(url),
    }
}

/// Why Vertex cannot be reached with Google's credentials at this endpoint, if it cannot.
pub(super) fn missing_project(url: &BaseUrl) -> Option<&'static str> {
    (Cloud::hosting(url) == Some(Cloud::Vertex) && !names_project(url.url().path())).then_some(NO_PROJECT)
}

const NO_PROJECT: &str =
    "Vertex needs a project: set GOOGLE_CLOUD_PROJECT, or end `baseUrl` in /v1/projects/PROJECT/locations/LOCATION";

fn at_azures_route(mut url: Url, api: &Api, deployment: &str) -> Url {
    let is_dated = url.query_pairs().any(|(name, value)| name == "api-version" && value.starts_with("20"));
    let route: &[&str] = match api.as_str() {
        _ if !matches!(url.path(), "/" | "/openai") => return url,
        "anthropic-messages" => &["anthropic"],
        "openai-completions" if is_dated => &["openai", "deployments", deployment],
        "openai-responses" | "azure-openai-responses" if is_dated => &["openai"],
        "openai-completions" | "openai-responses" | "azure-openai-responses" => &["openai", "v1"],
        _ => return url,
    };
    if let Ok(mut path) = url.path_segments_mut() {
        path.clear().extend(route);
    }
    url
}
