//! Which files reach a model as files. Text files need none of this, since they go as text.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::{config::Route, vocabulary::Media};

/// With more images than this in a request, Claude takes only small ones.
pub(super) const MANY_IMAGES: usize = 20;

/// The types that a harness says it passes on, such as `application/pdf` or `image/*`; `None` if it does not say.
#[derive(Debug, Clone, Default)]
pub(crate) struct FileTypes(Option<Arc<[String]>>);

impl FileTypes {
    pub(crate) fn only(patterns: impl Iterator<Item = String>) -> Self {
        Self(Some(patterns.map(|pattern| pattern.to_ascii_lowercase()).collect()))
    }

    /// Why this file cannot go to the route's model on this harness, if it cannot.
    pub(crate) fn refusal(&self, route: &Route, media: &Media) -> Option<&'static str> {
        let essence = media.essence();
        let matches = |pattern: &String| match pattern.split_once('*') {
            Some((prefix, _)) => essence.starts_with(prefix),
            None => *pattern == essence,
        };
        if media.base64().is_empty() {
            Some("the file is empty")
        } else if !is_listed_input(route, &essence) {
            Some("the model's `input` does not list it")
        } else if route.quirks.refuses_gif && essence == "image/gif" {
            Some("the model does not take this type")
        } else if route.quirks.longest_image_side.is_some_and(|most| longest_side(media) > Some(most)) {
            Some("the image has more pixels on a side than the model takes")
        } else if media.is_image()
            && route.quirks.most_image_bytes.is_some_and(|most| media.base64().len() / 4 * 3 > most)
        {
            Some("the image has more bytes than the model takes")
        } else if let Some(patterns) = &self.0 {
            (!patterns.iter().any(matches)).then_some("the harness does not pass this type on")
        } else {
            (!route.quirks.file_types.as_ref()?.contains(&&*essence))
                .then_some("the provider's api does not take this type")
        }
    }

    /// Why the prompt's files cannot all reach the model, if they cannot.
    pub(crate) fn first_refusal<'m>(&self, route: &Route, files: impl Iterator<Item = &'m Media>) -> Option<String> {
        let files: Vec<_> = files.filter(|media| media.text().is_none()).collect();
        let mut images = files.iter().filter(|media| media.is_image());
        if images.clone().count() > MANY_IMAGES && images.any(|image| is_large_among_many(route, image)) {
            return Some(format!("the prompt has over {MANY_IMAGES} images, and one is too large to go among so many"));
        }
        files.into_iter().find_map(|media| {
            let why = self.refusal(route, media)?;
            let why = if media.has_text_type() {
                "its bytes are not valid UTF-8, nor of a charset that it names"
            } else {
                why
            };
            Some(format!("the prompt has a file of type {:.100}, and {why}", media.essence()))
        })
    }
}

pub(super) fn is_large_among_many(route: &Route, image: &Media) -> bool {
    route.quirks.longest_side_among_many.is_some_and(|most| longest_side(image) > Some(most))
}

/// Reads an image's header. Only a JPEG can have much in front of its size.
fn longest_side(media: &Media) -> Option<usize> {
    let text = Some(media.base64()).filter(|_| media.is_image())?;
    let size = [1 << 10, 1 << 17].into_iter().find_map(|length| {
        imagesize::blob_size(&BASE64_STANDARD.decode(text.get(..length).unwrap_or(text)).ok()?).ok()
    })?;
    Some(size.width.max(size.height))
}

fn is_listed_input(route: &Route, essence: &str) -> bool {
    let Some(input) = &route.input else { return true };
    let (kind, subtype) = essence.split_once('/').unwrap_or_default();
    // OpenClaw has no word for documents, so `image` stands for them too.
    input.iter().any(|word| match word.as_str() {
        "image" => true,
        "text" => false,
        "file" | "document" => kind == "application",
        word => word == kind || word == subtype,
    })
}
