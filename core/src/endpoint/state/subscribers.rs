//! Who is subscribed to which topic.

use crate::endpoint::Target;
use crate::mcp::Topic;
use crate::util::{Map, Set};

/// What one subscription costs here, beyond two copies of its URI.
const OVERHEAD: usize = 640;

#[derive(Debug, Default)]
pub(crate) struct Subscribers {
    by_topic: Map<Topic, Set<Target>>,
    by_subscriber: Map<Target, Set<Topic>>,
}

impl Subscribers {
    /// The bytes that a subscription to `topic` is charged.
    pub(super) fn cost_of(topic: &Topic) -> usize {
        match topic {
            Topic::Resource(name) | Topic::Task(name) => Self::cost_of_name(name),
            _ => 0,
        }
    }

    pub(super) fn cost_of_name(name: &str) -> usize {
        OVERHEAD + 2 * name.len()
    }

    /// The number of topics.
    pub(crate) fn len(&self) -> usize {
        self.by_topic.len()
    }

    pub(crate) fn is_watched(&self, topic: &Topic) -> bool {
        self.by_topic.contains_key(topic)
    }

    pub(crate) fn subscribers(&self, topic: &Topic) -> impl Iterator<Item = Target> + use<'_> {
        self.by_topic.get(topic).into_iter().flat_map(Set::iter).copied()
    }

    #[cfg(feature = "bridge")]
    pub(crate) fn topics(&self) -> impl Iterator<Item = &Topic> {
        self.by_topic.keys()
    }

    #[cfg(feature = "bridge")]
    pub(crate) fn all(&self) -> impl Iterator<Item = Target> {
        self.by_subscriber.keys().copied()
    }

    pub(crate) fn topics_of(&self, subscriber: Target) -> impl Iterator<Item = &Topic> {
        self.by_subscriber.get(&subscriber).into_iter().flat_map(Set::iter)
    }

    pub(crate) fn contains(&self, subscriber: Target, topic: &Topic) -> bool {
        self.by_topic.get(topic).is_some_and(|subscribers| subscribers.contains(&subscriber))
    }

    /// False if it was there already.
    pub(crate) fn insert(&mut self, subscriber: Target, topic: Topic) -> bool {
        self.by_topic.get_or_insert_with(topic.clone(), Set::default).insert(subscriber);
        self.by_subscriber.get_or_insert_with(subscriber, Set::default).insert(topic)
    }

    /// False if it was not there.
    pub(crate) fn remove(&mut self, subscriber: Target, topic: &Topic) -> bool {
        remove_pair(&mut self.by_topic, topic, &subscriber);
        remove_pair(&mut self.by_subscriber, &subscriber, topic)
    }

    pub(crate) fn remove_all(&mut self, subscriber: Target) {
        let Some(topics) = self.by_subscriber.remove(&subscriber) else { return };
        for topic in topics.iter() {
            remove_pair(&mut self.by_topic, topic, &subscriber);
        }
    }

    pub(crate) fn check_invariants(&self, is_live: impl Fn(Target) -> bool) {
        for (&subscriber, topics) in self.by_subscriber.iter() {
            assert!(is_live(subscriber), "{subscriber:?} has ended, and is still subscribed");
            assert!(topics.iter().all(|topic| self.contains(subscriber, topic)), "{self:?}");
        }
        let pairs: usize = self.by_subscriber.values().map(Set::len).sum();
        assert_eq!(pairs, self.by_topic.values().map(Set::len).sum::<usize>(), "{self:?}");
    }
}

fn remove_pair<K: Ord, V: Ord>(map: &mut Map<K, Set<V>>, key: &K, value: &V) -> bool {
    let Some(values) = map.get_mut(key) else { return false };
    let was_there = values.remove(value);
    if values.is_empty() {
        map.remove(key);
    }
    was_there
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::endpoint::CallId;

    #[test]
    fn a_topic_is_watched_until_its_last_subscriber_leaves() {
        let [a, b] = [1, 2].map(|n| Target::Call(CallId::from_bits(n << 32).unwrap()));
        let mut index = Subscribers::default();
        for (subscriber, topic) in [(a, Topic::Tools), (a, Topic::Prompts), (b, Topic::Tools)] {
            assert!(index.insert(subscriber, topic));
        }
        index.remove_all(a);
        assert!(index.subscribers(&Topic::Tools).eq([b]) && !index.is_watched(&Topic::Prompts));
        assert_eq!([(); 2].map(|()| index.remove(b, &Topic::Tools)), [true, false]);
        assert_eq!(index.len(), 0);
    }
}
