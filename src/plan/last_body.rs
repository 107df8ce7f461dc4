//! Keeps the body of an attempt's last request, which its next one mostly repeats.

use std::fmt;

use bytes::Bytes;

use crate::vocabulary::Message;

/// A body that opens with what the plan fixes, and then has the messages.
#[derive(Default)]
pub(crate) struct LastBody {
    pub(crate) bytes: Bytes,
    pub(crate) layout: Layout,
}

/// Which messages a body holds, and where.
#[derive(Default)]
pub(crate) struct Layout {
    /// Stands for whatever else decided how they were written.
    pub(crate) variant: usize,
    pub(crate) messages: Vec<Message>,
    /// The points from which the body can be written on, in order.
    pub(crate) seams: Vec<Seam>,
}

/// So many bytes hold so many messages.
#[derive(Clone, Copy)]
pub(crate) struct Seam {
    pub(crate) messages: usize,
    pub(crate) bytes: usize,
}

impl LastBody {
    /// The start that a body of these messages has in common with this one, up to a seam.
    ///
    /// It takes the buffer over without a copy, unless a connection still holds it.
    pub(crate) fn common_start(self, messages: &[Message], variant: usize) -> Option<(Vec<u8>, Layout)> {
        let Self { mut bytes, mut layout } = self;
        let same = layout.messages.iter().zip(messages).take_while(|(old, new)| old.says_the_same(new)).count();
        // The message after a seam is what makes it one.
        let at = layout.seams.iter().rposition(|seam| seam.messages < same).filter(|_| layout.variant == variant)?;
        let seam = layout.seams.drain(at..).next()?;
        layout.messages.truncate(seam.messages);
        bytes.truncate(seam.bytes);
        Some((bytes.into(), layout))
    }
}

impl fmt::Debug for LastBody {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LastBody").field("bytes", &self.bytes.len()).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn messages(texts: &str) -> Vec<Message> {
        texts.chars().map(Message::user).collect()
    }

    /// What a body of `texts` takes over from one of `abcde`.
    fn kept(texts: &str, variant: usize) -> Option<String> {
        let seams = [0, 1, 3].map(|messages| Seam { messages, bytes: 1 + messages }).into();
        let last =
            LastBody { bytes: "[abcde]".into(), layout: Layout { variant: 0, messages: messages("abcde"), seams } };
        let (bytes, layout) = last.common_start(&messages(texts), variant)?;
        assert_eq!(layout.messages.len() + 1, bytes.len());
        String::from_utf8(bytes).ok()
    }

    #[test]
    fn nothing_is_kept_from_the_first_exchange_that_differs() {
        assert_eq!(kept("abcdefg", 0).as_deref(), Some("[abc"));
        assert_eq!(kept("abcXefg", 0).as_deref(), Some("[a"));
        assert_eq!(kept("abc", 0).as_deref(), Some("[a"));
        assert_eq!(kept("aXcdefg", 0).as_deref(), Some("["));
        assert_eq!(kept("Xbcdefg", 0), None);
        assert_eq!(kept("abcdefg", 1), None);
    }
}
