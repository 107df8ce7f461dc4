//! The table of sessions. Each is in one list, in the order in which they were put there.

use std::hash::RandomState;

use hashlink::LinkedHashMap;

use crate::vocabulary::SessionKey;

/// A list with no more room than this is not worth shrinking.
const SMALL_LIST: usize = 256;

/// Where a session stands. A lack of room takes them in this order.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum List {
    Unnamed,
    Named,
    /// Past a limit, but with a live receipt.
    Keyed,
    /// Not to be evicted: it is locked, has an open turn, or is down to its bare idempotency keys.
    Spared,
}

impl List {
    const ALL: [Self; 4] = [Self::Unnamed, Self::Named, Self::Keyed, Self::Spared];
}

/// Users choose session ids, so the hasher resists flooding.
#[derive(Default)]
pub(super) struct Lists<T>([LinkedHashMap<SessionKey, T, RandomState>; List::ALL.len()]);

impl<T> Lists<T> {
    pub(super) fn get(&self, key: &SessionKey) -> Option<&T> {
        self.0.iter().filter(|list| !list.is_empty()).find_map(|list| list.get(key))
    }

    pub(super) fn get_mut(&mut self, key: &SessionKey) -> Option<(List, &mut T)> {
        List::ALL.into_iter().zip(&mut self.0).find_map(|(name, list)| Some((name, list.get_mut(key)?)))
    }

    pub(super) fn is_in(&self, list: List, key: &SessionKey) -> bool {
        self.len(list) > 0 && self.0[list as usize].contains_key(key)
    }

    pub(super) fn len(&self, list: List) -> usize {
        self.0[list as usize].len()
    }

    pub(super) fn oldest(&self, list: List) -> Option<(&SessionKey, &T)> {
        self.0[list as usize].front()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&SessionKey, &T)> {
        self.0.iter().flatten()
    }

    pub(super) fn remove(&mut self, key: &SessionKey) -> Option<T> {
        self.0.iter_mut().filter(|list| !list.is_empty()).find_map(|list| {
            let value = list.remove(key)?;
            // A list keeps the nodes that it has lost, and the store's count of bytes does not see them.
            if list.capacity() > (8 * list.len()).max(SMALL_LIST) {
                list.shrink_to_fit();
            }
            Some(value)
        })
    }

    /// Adds a session that is in no list, as the newest of this one.
    pub(super) fn push(&mut self, list: List, key: SessionKey, value: T) {
        self.0[list as usize].insert(key, value);
    }

    pub(super) fn make_oldest(&mut self, list: List, key: &SessionKey) {
        self.0[list as usize].to_front(key);
    }
}
