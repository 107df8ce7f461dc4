//! Reads the prompt, its images and its schema, within the limit on a prompt's size, and a person's answers.

use std::path::Path;

use remount::Media;
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::exit::{Error, Result};

/// The argument itself, or stdin for `-`.
pub(crate) async fn prompt(argument: &str, limit: usize) -> Result<String> {
    if argument != "-" {
        return Ok(argument.into());
    }
    let bytes = read(tokio::io::stdin(), limit).await.map_err(|why| Error::usage(format!("stdin: {why}")))?;
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    if malformed {
        return Err(Error::usage("stdin: the prompt is not valid UTF-8"));
    }
    Ok(text.into_owned())
}

/// Whether the next line of stdin says yes; `None` at its end.
pub(crate) async fn consent() -> Result<Option<bool>> {
    let read = tokio::task::spawn_blocking(|| std::io::stdin().lines().next().transpose());
    let line = read.await.map_err(Error::failed)?.map_err(|error| Error::failed(format!("stdin: {error}")))?;
    Ok(line.map(|line| matches!(&*line.trim().to_lowercase(), "y" | "yes")))
}

pub(crate) async fn image(path: &Path, limit: usize) -> Result<Media> {
    let refuse = |why: String| Error::usage(format!("--image {}: {why}", path.display()));
    let file = tokio::fs::File::open(path).await.map_err(|error| refuse(error.to_string()))?;
    let bytes = read(file, limit).await.map_err(refuse)?;
    let mime_type = match bytes[..] {
        [0x89, b'P', b'N', b'G', ..] => "image/png",
        [0xff, 0xd8, 0xff, ..] => "image/jpeg",
        [b'G', b'I', b'F', b'8', ..] => "image/gif",
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => "image/webp",
        _ => return Err(refuse("not a PNG, JPEG, GIF or WebP image".into())),
    };
    Ok(Media::new(mime_type, &bytes))
}

pub(crate) async fn schema(path: &Path, limit: usize) -> Result<serde_json::Value> {
    let refuse = |why: String| Error::usage(format!("--schema {}: {why}", path.display()));
    let file = tokio::fs::File::open(path).await.map_err(|error| refuse(error.to_string()))?;
    let bytes = read(file, limit).await.map_err(refuse)?;
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    if malformed {
        return Err(refuse("this is not UTF-8 text".into()));
    }
    serde_json::from_str(&text).map_err(|error| refuse(format!("this is not JSON: {error}")))
}

async fn read(source: impl AsyncRead + Unpin, limit: usize) -> std::result::Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    source.take((limit as u64).saturating_add(1)).read_to_end(&mut bytes).await.map_err(|error| error.to_string())?;
    if bytes.len() > limit {
        return Err(format!("the prompt is over its limit of {limit} bytes (failover.limits.promptBytes)"));
    }
    Ok(bytes)
}
