//! Keeps a request within the number of images among which a model takes large ones.

use crate::{
    config::Route,
    plan::files::{MANY_IMAGES, is_large_among_many},
    vocabulary::{Media, Message, Part},
};

const NOTE: &str = "[An earlier image is no longer shown.]";

/// Whether these messages hold so many images that [`thin`] may change them.
pub(super) fn are_many<'m>(messages: impl IntoIterator<Item = &'m Message>, route: &Route) -> bool {
    route.quirks.longest_side_among_many.is_some() && messages.into_iter().flat_map(of).nth(MANY_IMAGES).is_some()
}

/// Replaces the oldest images by notes. It takes many at a time, so that the prefix stays the same in between.
pub(super) fn thin(messages: &mut [Message], route: &Route) {
    if !are_many(&*messages, route) {
        return;
    }
    let (mut seen, mut through_large, mut dropped, mut changed_at) = (0, 0, 0, 0);
    for (at, message) in messages.iter().enumerate() {
        let before = seen;
        for image in of(message) {
            seen += 1;
            if is_large_among_many(route, image) {
                through_large = seen;
            }
        }
        if seen - dropped > MANY_IMAGES && through_large > dropped {
            let kept = (seen - before).clamp(MANY_IMAGES / 2, MANY_IMAGES);
            (dropped, changed_at) = (through_large.min(seen - kept), at + 1);
        }
    }
    for message in messages.iter_mut().take(changed_at) {
        // Thinking that is bound to the messages before it is void once they have changed.
        let is_kept = |part: &&Part| !(route.quirks.binds_thinking && matches!(part, Part::Reasoning(_)));
        let parts = message.parts().iter().filter(is_kept).map(|part| without_images(part.clone(), &mut dropped));
        *message = message.with_parts(Vec::from_iter(parts));
    }
}

fn of(message: &Message) -> impl Iterator<Item = &Media> {
    message.media().chain(message.results().flat_map(|result| &result.media)).filter(|media| media.is_image())
}

/// Takes out up to `count` images, and counts them off.
fn without_images(mut part: Part, count: &mut usize) -> Part {
    let mut goes = |media: &Media| {
        let goes = media.is_image() && *count > 0;
        *count -= usize::from(goes);
        goes
    };
    match &mut part {
        Part::Media(media) if goes(media) => return Part::Text(NOTE.into()),
        Part::Result(result) => {
            let files = result.media.len();
            result.media.retain(|media| !goes(media));
            if result.media.len() < files {
                result.text = format!("{}\n{NOTE}", result.text);
            }
        }
        _ => {}
    }
    part
}
